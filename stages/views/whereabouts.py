"""What is shown of whereabouts."""

from punchlog.stages.views.finding import Finding
from punchlog.stages.views.office import Office


def findings(office: Office) -> list[Finding]:
    return []


def networks(office: Office) -> dict[str, object]:
    """For the heartbeat, so it holds no address."""
    return {}
