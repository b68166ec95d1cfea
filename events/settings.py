"""The values of punchlog.toml, once checked."""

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


class Platform(Section, frozen=True, tag="platform", tag_field="kind"):
    """Takes the destination's place while the PC is paired. It is never in punchlog.toml."""

    url: str
    connector: str

    @property
    def label(self) -> str:
        return f"platform {urlsplit(self.url).netloc}"


# What a person can choose, on a PC or for a company on the hub.
Chosen = CsvFile | Webhook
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
