"""The values of punchlog.toml, once checked."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

Brand = Literal["zkteco", "hikvision", "dahua", "adms", "sintech", "file"]
PULLED_BRANDS = ("zkteco", "hikvision", "dahua")
PUSHING_BRANDS = ("adms", "sintech")
BACKSTOP_SECONDS = 1800

Port = Annotated[int, Meta(ge=1, le=65535)]
Interval = Annotated[float, Meta(ge=1, le=86400)]
Statuses = tuple[Annotated[int, Meta(ge=0, le=255)], ...]
Direction = Literal["in", "out", "status", "none"]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    def __repr__(self) -> str:
        # Settings hold secrets, and a repr finds its way into diagnostics.
        return f"<{type(self).__name__}>"


class Machine(Section, frozen=True):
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
    swap_status: bool = False
    # hikvision, dahua
    https: bool = False

    def has_serial(self, serial: str) -> bool:
        # Hikvision's long form holds the firmware's version, so an upgrade changes all but its end.
        ending = slice(-9 if self.brand == "hikvision" else None, None)
        return self.serial[ending] == serial[ending]

    @property
    def is_read(self) -> bool:
        """Whether we connect to it: as the normal read, or as the backstop of an ADMS push."""
        return self.brand in PULLED_BRANDS or (self.brand == "adms" and bool(self.host))

    @property
    def read_seconds(self) -> float:
        return self.read_every if self.brand in PULLED_BRANDS else BACKSTOP_SECONDS


class CsvFile(Section, frozen=True, tag="csv", tag_field="kind"):
    path: str = "punches.csv"

    @property
    def label(self) -> str:
        return f"csv {self.path}"


class Webhook(Section, frozen=True, tag="webhook", tag_field="kind"):
    url: str
    secret: str

    @property
    def label(self) -> str:
        """Names it in the log. The URL's path may hold a token, so only a hash of it is shown."""
        return f"webhook {urlsplit(self.url).netloc} #{sha256(self.url.encode()).hexdigest()[:6]}"


class FrappeMachine(Section, frozen=True, omit_defaults=True):
    """How one machine's punches become check-ins."""

    # Where nobody presses the machine's keys, every status says "in". So none is the safe default.
    direction: Direction = "none"
    in_statuses: Statuses = (0, 4)
    out_statuses: Statuses = (1, 5)
    # Left empty, it is the serial.
    device_id: str = ""
    latitude: Annotated[float, Meta(ge=-90, le=90)] | None = None
    longitude: Annotated[float, Meta(ge=-180, le=180)] | None = None
    staff_prefix: str = ""
    # Staff number -> Attendance Device ID. It outranks the prefix.
    staff_map: dict[str, str] = {}
    # Left out, it is the site's.
    double_tap_seconds: Annotated[int, Meta(ge=0, le=3600)] | None = None
    # Its machine has left the settings, so the heading is no slip. It applies all the same.
    removed: bool = False

    def log_type(self, status: int) -> str:
        if self.direction != "status":
            return "" if self.direction == "none" else self.direction.upper()
        return "OUT" if status in self.out_statuses else "IN" if status in self.in_statuses else ""

    def person(self, staff: str) -> str:
        return self.staff_map.get(staff, self.staff_prefix + staff)


class Frappe(Section, frozen=True, omit_defaults=True, tag="frappe", tag_field="kind"):
    url: str
    api_key: str
    api_secret: str
    # Up to 13, check-ins are ERPNext's and have another route.
    version: Annotated[int, Meta(ge=12, le=999)] = 15
    # False writes the machine's wall-clock digits, whatever the site's zone.
    convert_times: bool = True
    double_tap_seconds: Annotated[int, Meta(ge=0, le=3600)] = 0
    # Both know a machine by its serial or its name.
    machines: dict[str, FrappeMachine] = {}
    # Shift Type -> every machine on which its people punch.
    shifts: dict[str, tuple[str, ...]] = {}

    @property
    def label(self) -> str:
        return f"frappe {urlsplit(self.url).netloc.lower()}"

    def machine(self, serial: str, name: str) -> FrappeMachine:
        key = serial if serial in self.machines else key_for(serial, name, self.machines)
        return self.machines[key] if key else FrappeMachine()

    def tap_seconds(self, serial: str, name: str) -> int:
        own = self.machine(serial, name).double_tap_seconds
        return self.double_tap_seconds if own is None else own


def key_for(serial: str, name: str, keys: Iterable[str]) -> str | None:
    """Which of the keys that a person typed means this machine."""
    folded = {key.casefold(): key for key in keys}
    return folded.get(serial.casefold()) or folded.get(name.casefold())


class Platform(Section, frozen=True, tag="platform", tag_field="kind"):
    """Takes the destination's place while the PC is paired. It is never in punchlog.toml."""

    url: str
    connector: str

    @property
    def label(self) -> str:
        return f"platform {urlsplit(self.url).netloc}"


# What a person can choose, on a PC or for a company on the hub.
Chosen = CsvFile | Webhook | Frappe
AnyDestination = Chosen | Platform


class Relays(Section, frozen=True):
    bind: str = "0.0.0.0"
    adms_port: Port = 8085
    sintech_port: Port = 5055


class Heartbeat(Section, frozen=True):
    url: str
    # Called in place of `url` while something needs a person.
    failure_url: str = ""
    secret: str = ""
    every: Interval = 60


class Handover(Section, frozen=True):
    """Where an old agent is. Left empty, each is as its installer makes it."""

    file: str = ""
    service: str = ""


class Updates(Section, frozen=True):
    enabled: bool = False


class Settings(Section, frozen=True, rename={"machines": "machine"}):
    destination: AnyDestination = CsvFile()
    relays: Relays = Relays()
    heartbeat: Heartbeat | None = None
    machines: tuple[Machine, ...] = ()
    handover: Handover = Handover()
    updates: Updates = Updates()

    def machine(self, serial: str) -> Machine | None:
        return next((machine for machine in self.machines if machine.serial == serial), None)
