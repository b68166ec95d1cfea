"""What a person can ask about a takeover."""

from punchlog.pipeline.actions.requests import Request


class Adopt(Request, frozen=True):
    # Of local_config.py, absolute.
    path: str
    # Left empty, nothing is changed, and the result says what would be. Its `data` has the value
    # to put here, so that what is copied is what was shown.
    sha256: str = ""
    logs: str = ""
    service: str = ""
    url: str = ""
    # Labels of machines to leave out.
    without: tuple[str, ...] = ()


class CheckHandover(Request, frozen=True):
    """Do now what the service does every five minutes."""


class CancelHandover(Request, frozen=True):
    """A person would keep an adopted tool after all."""

    # Which one, where there are several: the path that was adopted.
    agent: str = ""


class FinishHandover(Request, frozen=True):
    """A person has turned the old agent off by hand."""

    # Which one, where there are several: its ID, or the path that was adopted.
    agent: str = ""
