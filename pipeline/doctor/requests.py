"""What a person, the setup window or a platform can ask of the doctor."""

from punchlog.pipeline.actions.requests import Request


class Diagnose(Request, frozen=True):
    """Run every check. `data["checks"]` holds a `Check` for each, in the order shown."""

    # For an answer that leaves the PC: no address, path or error's own text.
    summaries_only: bool = False


class ApplyProxy(Request, frozen=True):
    """The saved proxy has changed: note its mode in the log, and send what was waiting."""
