"""What a person can ask of updates."""

from punchlog.pipeline.actions.requests import Request


class Update(Request, frozen=True):
    check_only: bool = False
    # Take it although this office is not in its share yet.
    early: bool = False
