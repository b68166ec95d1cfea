"""Joining a platform, and leaving one."""

from punchlog.pipeline.actions.requests import Request


class Pair(Request, frozen=True):
    url: str
    code: str
    # What the platform shows. Empty means the PC's own name.
    name: str = ""


class Unpair(Request, frozen=True):
    pass


class CheckIn(Request, frozen=True):
    """Ask the platform now, rather than at the next turn, whether and what this PC may read."""
