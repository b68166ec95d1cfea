"""What a machine is called, how it is set up, and who is enrolled on it."""

from msgspec import Struct

from punchlog.events import facts
from punchlog.events.line import Line


class Profile(Struct):
    configured: facts.MachineConfigured | None = None
    removed: facts.MachineRemoved | None = None
    # People who have left keep their names, for the months in which they punched.
    names: dict[str, str] = {}
    # Each batch repeats these two, so they outlive damage to the line that set them.
    name: str = ""
    known_zone: str = ""

    @property
    def zone(self) -> str:
        return self.known_zone or "UTC"

    @property
    def brand(self) -> str:
        return self.configured.brand if self.configured else ""

    def on_machine_configured(self, event: facts.MachineConfigured, line: Line) -> None:
        self.configured = event
        self.removed = None
        self.name, self.known_zone = event.name, event.zone

    def on_batch_started(self, event: facts.BatchStarted, line: Line) -> None:
        self.name, self.known_zone = event.name, event.zone

    def on_machine_removed(self, event: facts.MachineRemoved, line: Line) -> None:
        self.removed = event

    def on_users_listed(self, event: facts.UsersListed, line: Line) -> None:
        self.names.update(event.names)
