"""The validated values of punchlog.toml.

Each type's `description` is what an error message tells the user to enter.
"""

from datetime import date
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, to_builtins

from punchlog.events.brands import BRANDS, PULLED_BRANDS, stable_serial

BACKSTOP_SECONDS = 1800
BATCH_PUNCHES = 200
IMPORT_BYTES_MAX = 1024 * 2**20
DAY_MINUTES = 24 * 60
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
WEEKS = ("1st", "2nd", "3rd", "4th", "5th")

if TYPE_CHECKING:
    Brand = str
else:
    Brand = Literal[*BRANDS]
Port = Annotated[int, Meta(ge=1, le=65535, description="a number from 1 to 65535")]
Interval = Annotated[float, Meta(ge=1, le=86400, description="a number of seconds from 1 to 86400")]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of every table in the settings. It refuses unknown keys."""

    def __repr__(self) -> str:
        # Settings hold secrets, and a repr finds its way into diagnostics.
        return f"<{type(self).__name__}>"


class Machine(Section, frozen=True):
    """The settings of one machine."""

    brand: Brand
    serial: str
    name: str = ""
    host: str = ""
    port: Port | None = None
    zone: str = ""
    username: str = ""
    password: str = ""
    read_every: Interval = 60
    set_clock: bool = True
    # zkteco
    udp: bool = False
    # None leaves it to what the machine's records show.
    swap_status: bool | None = None
    # hikvision, dahua
    https: bool = False

    def has_serial(self, serial: str) -> bool:
        return stable_serial(self.brand, self.serial) == stable_serial(self.brand, serial)

    @property
    def is_read(self) -> bool:
        """Whether punchlog connects to the machine, normally or as a fallback to its pushes."""
        return self.brand in PULLED_BRANDS or bool(BRANDS[self.brand].reader and self.host)

    @property
    def read_seconds(self) -> float:
        return self.read_every if self.brand in PULLED_BRANDS else BACKSTOP_SECONDS


class AnyDestination(Section, frozen=True, tag_field="kind"):
    """The base of every destination's settings."""

    # The most that one batch holds while a person waits.
    hurried_batch_punches: ClassVar[int] = BATCH_PUNCHES
    # Whether the destination is a `SupportsSinglePunches`. That needs `SupportsMachineRules` too.
    takes_single_punches: ClassVar[bool] = False
    # Whether it takes records from a check-in to a check-out, as `SupportsAttendanceRecords` has.
    takes_attendance_records: ClassVar[bool] = False
    # Whether an old agent may write to it too, so that nothing is sent until that is ruled out.
    may_be_shared_with_old_agent: ClassVar[bool] = False
    # What a person must do about doubled or wrong rows, if punchlog cannot remove them itself.
    advice_on_wrong_rows: ClassVar[str] = ""
    # Whether its reader may delete the rows that it has taken, so that only a person can say that a
    # missing one is to be sent again.
    may_consume_rows: ClassVar[bool] = False
    # Whether it takes one staff number for one person, whatever machine the punch is from.
    knows_people_by_number: ClassVar[bool] = True

    def may_keep_repeats(self, *, has_old_outbox: bool) -> bool:
        """Whether it may store twice a punch that was sent between a backup and its restore."""
        return False

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def label(self) -> str:
        """The destination's name in the log, which must hold no secret.

        A different label means a different destination.
        """
        raise NotImplementedError

    @property
    def place(self) -> str:
        """Where the punches go, as a page shows it. It holds no secret, and so no URL's path."""
        url = getattr(self, "url", "")
        return str(urlsplit(url).netloc if url else getattr(self, "path", ""))

    @property
    def request_punches(self) -> int | None:
        """The most that a batch may hold, if the destination limits its requests' size or rate."""
        return None


class DestinationConfig(AnyDestination, frozen=True):
    """The base of the destinations that a person can choose, on a PC or for a hub's company."""


class WebDestination(DestinationConfig, frozen=True, kw_only=True):
    """The base of the settings of a destination whose `url` is a web address."""

    # Permits http:// to a server at a private address, which may have no certificate.
    allow_http: bool = False


class CsvFile(DestinationConfig, frozen=True, tag="csv"):
    """The settings of a CSV file as a destination."""

    # A batch costs two fsyncs, which on an old disk would allow under 5,000 punches a second.
    hurried_batch_punches: ClassVar[int] = 10 * BATCH_PUNCHES
    knows_people_by_number: ClassVar[bool] = False

    path: str = "punches.csv"

    @property
    def label(self) -> str:
        return f"csv {self.path}"


class Platform(AnyDestination, frozen=True, tag="platform"):
    """The platform as the destination, while the PC is paired. It is never in punchlog.toml."""

    # A batch waits for an fsync on each side, and both disks may be old. It is no larger because
    # the halves of a refused one must suit any destination that comes after.
    hurried_batch_punches: ClassVar[int] = 2 * BATCH_PUNCHES
    knows_people_by_number: ClassVar[bool] = False

    url: str
    connector: str

    @property
    def label(self) -> str:
        return f"platform {urlsplit(self.url).netloc}"


class Relays(Section, frozen=True):
    bind: str = "0.0.0.0"
    adms_port: Port = 8085
    sintech_port: Port = 5055

    def address_of(self, brand: str) -> tuple[str, int]:
        return self.bind, getattr(self, f"{brand}_port")


class Heartbeat(Section, frozen=True):
    url: str
    # Called in place of `url` while something needs a person.
    failure_url: str = ""
    secret: str = ""
    every: Interval = 60


class HandoverSettings(Section, frozen=True):
    """Where an old agent's settings and service are. Empty values mean its installer's defaults."""

    file: str = ""
    service: str = ""


class UpdateSettings(Section, frozen=True):
    enabled: bool = False


Minutes = Annotated[int, Meta(ge=0, le=DAY_MINUTES, description="minutes, from 0 to 1440")]
Holidays = Annotated[tuple[date, ...], Meta(description="a list of dates, such as [2026-12-25]")]
WeeklyOff = Annotated[tuple[str, ...], Meta(description='a list such as ["Sun", "2nd Sat"]')]


class WorkShift(Section, frozen=True, omit_defaults=True):
    """One shift. Times are like "22:00", and an end that is not after the start is next day's."""

    name: str
    start: str
    end: str
    grace_minutes: Minutes = 0
    # An unpaid break, which is taken to be in the middle of the shift.
    break_minutes: Minutes = 0
    # Or an unpaid break at fixed times. A long one makes a split shift.
    break_start: str = ""
    break_end: str = ""


class Attendance(Section, frozen=True, omit_defaults=True, kw_only=True):
    """The whole of [attendance]."""

    weekly_off: WeeklyOff = ()
    holidays: Holidays = ()
    hours: Literal["first_to_last", "paired"] = "first_to_last"
    # 0 turns a threshold off.
    absent_under_minutes: Minutes = 0
    half_day_under_minutes: Minutes = 0
    # A day's overtime that is shorter than this is not counted.
    overtime_min_minutes: Minutes = 30
    overtime_before_shift: bool = True
    # The zone of the shifts' times. Empty means that of each punch's machine.
    zone: str = ""
    shift: tuple[WorkShift, ...] = ()

    def is_weekly_off(self, day: date) -> bool:
        weekday = WEEKDAYS[day.weekday()][:3]
        return bool({weekday, f"{WEEKS[(day.day - 1) // 7]} {weekday}"} & set(self.weekly_off))

    def as_table(self) -> dict[str, Any]:
        """Returns the table from which `parse_attendance` gives these rules again."""
        table: dict[str, Any] = to_builtins(self)
        return {k: list(v) if isinstance(v, tuple) else v for k, v in table.items()}


class Settings(Section, frozen=True, rename={"machines": "machine"}):
    """The whole of punchlog.toml."""

    destination: AnyDestination = CsvFile()
    relays: Relays = Relays()
    heartbeat: Heartbeat | None = None
    machines: tuple[Machine, ...] = ()
    handover: HandoverSettings = HandoverSettings()
    updates: UpdateSettings = UpdateSettings()
    attendance: Attendance | None = None

    def machine(self, serial: str) -> Machine | None:
        return next((machine for machine in self.machines if machine.serial == serial), None)
