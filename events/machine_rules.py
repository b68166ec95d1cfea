"""Rules for each machine and for work shifts, which a destination's settings may have."""

# msgspec copies an empty default for each instance.
# ruff: noqa: RUF012

from collections.abc import Iterable, Mapping
from typing import Annotated, Literal, Self

from msgspec import Meta
from msgspec.structs import replace

from punchlog.events.delivery import MappedPunch, PublicPunch
from punchlog.events.settings import AnyDestination, Section, WebDestination

Direction = Literal["in", "out", "status", "none"]
Statuses = Annotated[
    tuple[Annotated[int, Meta(ge=0, le=255)], ...],
    Meta(description="a list of numbers from 0 to 255, such as [0, 4]"),
]
Latitude = Annotated[
    float, Meta(ge=-90, le=90, description="a number from -90 to 90, such as 12.9716")
]
Longitude = Annotated[
    float, Meta(ge=-180, le=180, description="a number from -180 to 180, such as 77.5946")
]
TapSeconds = Annotated[int, Meta(ge=0, le=3600, description="a number of seconds from 0 to 3600")]


class MachineRule(Section, frozen=True, omit_defaults=True):
    """How one machine's punches are written at the destination."""

    # Where nobody presses the machine's keys, every status says "in", so "none" is the safe
    # default.
    direction: Direction = "none"
    in_statuses: Statuses = (0, 4)
    out_statuses: Statuses = (1, 5)
    # Left empty, it is the serial.
    device_id: str = ""
    latitude: Latitude | None = None
    longitude: Longitude | None = None
    staff_prefix: str = ""
    # Staff number -> the destination's id for the person. An entry here overrides `staff_prefix`.
    staff_map: dict[str, str] = {}
    # Left out, it is the site's `double_tap_seconds`.
    double_tap_seconds: TapSeconds | None = None
    # The machine was removed from the settings, so this section's unknown name is not a typing
    # mistake. The section still applies.
    removed: bool = False

    def log_type(self, status: int) -> str:
        """Returns the direction for a punch's status: "IN", "OUT" or ""."""
        if self.direction != "status":
            return "" if self.direction == "none" else self.direction.upper()
        return "OUT" if status in self.out_statuses else "IN" if status in self.in_statuses else ""

    def person(self, staff: str) -> str:
        """Returns the id under which the destination knows a staff number."""
        return self.staff_map.get(staff, self.staff_prefix + staff)

    def person_of(self, punch: PublicPunch) -> str:
        """Like `person`, for a punch that the staff list may have mapped, which needs no prefix."""
        if isinstance(punch, MappedPunch):
            return self.staff_map.get(punch.machine_staff, punch.staff)
        return self.person(punch.staff)


class SupportsMachineRules(WebDestination, frozen=True, omit_defaults=True, kw_only=True):
    """The base of the settings of a destination that has rules for machines and shifts.

    The settings editor and the hub keep these rules in step when a machine is renamed or replaced.
    """

    # False writes the machine's wall-clock digits, whatever the site's zone.
    convert_times: bool = True
    double_tap_seconds: TapSeconds = 0
    # `machines` and `shifts` both name a machine by its serial or its name.
    machines: dict[str, MachineRule] = {}
    # Shift -> every machine on which its people punch.
    shifts: dict[str, tuple[str, ...]] = {}

    def machine(self, serial: str, name: str) -> MachineRule:
        key = serial if serial in self.machines else matching_key(serial, name, self.machines)
        return self.machines[key] if key else MachineRule()

    def tap_seconds(self, serial: str, name: str) -> int:
        own = self.machine(serial, name).double_tap_seconds
        return self.double_tap_seconds if own is None else own

    def respelt(self, serials: Mapping[str, str]) -> Self:
        """Returns a copy in which machines are also found under the given spellings of serials.

        `serials` maps a serial as it was typed to the form by which it will be looked up.
        """

        def key(typed: str) -> str:
            return serials.get(matching_key(typed, "", serials) or "", typed)

        return replace(
            self,
            machines={key(typed): rule for typed, rule in self.machines.items()} | self.machines,
            shifts={shift: tuple(map(key, keys)) for shift, keys in self.shifts.items()},
        )


def shifts_of(settings: AnyDestination) -> Mapping[str, tuple[str, ...]]:
    """Returns the machines of each work shift that the destination's settings list, if any."""
    return settings.shifts if isinstance(settings, SupportsMachineRules) else {}


def matching_key(serial: str, name: str, keys: Iterable[str]) -> str | None:
    """Returns the key that matches a machine's serial or else its name, ignoring case."""
    folded = {key.casefold(): key for key in keys}
    return folded.get(serial.casefold()) or folded.get(name.casefold())
