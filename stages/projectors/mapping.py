"""The numbers under which one machine's punches were sent, where the staff list mapped them."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import astuple

from punchlog.events.delivery import MappedPunch, PublicPunch
from punchlog.events.line import Line
from punchlog.events.people import StaffMapped


class StaffMapping(Struct):
    """Projects `StaffMapped`, so that a retry or a read-back expects just what was sent."""

    # A staff number -> punch numbers in rising order, each with the person's number from there on.
    onwards: dict[str, list[tuple[int, str]]] = {}
    # A punch's number -> the person's number. This overrides `onwards`.
    single: dict[int, str] = {}

    @property
    def is_used(self) -> bool:
        return bool(self.onwards or self.single)

    def of(self, number: int, staff: str) -> str:
        """Returns the person's number for a punch, or "" if it goes as the machine has it."""
        if number in self.single:
            return self.single[number]
        return next((to for at, to in reversed(self.onwards.get(staff, ())) if at <= number), "")

    def applied(self, numbers: Iterable[int], punches: list[PublicPunch]) -> list[PublicPunch]:
        """Returns the punches that have these numbers as the destination gets them."""
        if not self.is_used:
            return punches
        numbered = zip(numbers, punches, strict=True)
        return [as_mapped(punch, self.of(number, punch.staff)) for number, punch in numbered]

    def on_staff_mapped(self, event: StaffMapped, line: Line) -> None:
        for staff, number, to in event.onwards:
            earlier = [each for each in self.onwards.get(staff, ()) if each[0] < number]
            self.onwards[staff] = [*earlier, (number, to)]
        self.single |= {number: to for _, number, to in event.single}


def as_mapped(punch: PublicPunch, to: str) -> PublicPunch:
    """Returns the punch under the person's number `to`, or as it is if that is empty."""
    if not to:
        return punch
    return MappedPunch(punch.id, to, *astuple(punch)[2:], machine_staff=punch.staff)
