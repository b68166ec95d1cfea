"""What is shown of pairing."""

from punchlog.stages.views.finding import Finding
from punchlog.stages.views.office import Office


def findings(office: Office) -> list[Finding]:
    return []
