"""The rules for a machine's row, and the list that each PC gets from them."""

from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from punchlog.events.failures import UsageError
from punchlog.events.fleet import PATHS, Connector, LossTold, MachinePath, MachineRow, MachineSaved
from punchlog.events.protocol import ListedMachine, MachineList
from punchlog.events.settings import Brand
from punchlog.stages.hub.fleet import Fleet

PATHS_OF_BRAND: dict[Brand, tuple[MachinePath, ...]] = {
    "zkteco": ("read", "relay", "direct"),
    "hikvision": ("read",),
    "dahua": ("read",),
    "adms": ("relay", "direct"),
    "sintech": ("relay", "direct"),
    "file": ("read",),
}
# The settings that a row and a PC's machine have alike.
TUNING = ("read_every", "set_clock", "udp", "swap_status", "https")
_BOOKKEEPING = ("since", "former", "is_path_chosen")


def spoken_brand(row: MachineRow) -> Brand:
    """A ZKTeco machine that sends its punches speaks ADMS."""
    return "adms" if row.brand == "zkteco" and row.path != "read" else row.brand


def pcs_in(fleet: Fleet, branch: str) -> list[str]:
    rows = fleet.connectors.values()
    return [row.id for row in rows if row.branch == branch and row.standing == "confirmed"]


def check_row(fleet: Fleet, row: MachineRow) -> None:
    if row.path not in PATHS_OF_BRAND[row.brand]:
        ways = " or ".join(f"{path} ({PATHS[path]})" for path in PATHS_OF_BRAND[row.brand])
        raise UsageError(f"The path of a {row.brand} machine must be {ways}.")
    pc = fleet.connectors.get(row.connector)
    if row.connector and not (pc and pc.branch == row.branch):
        raise UsageError("That PC is not in the machine's branch.")


def saved(old: MachineRow | None, row: MachineRow, by: str, now: datetime) -> list[MachineSaved]:
    """The one way in which a row changes. It keeps track of which PCs have had the machine."""
    if row.path == "direct":
        row = replace(row, connector="")
    if row.connector and not row.since:
        row = replace(row, since=now)
    if old and old.connector and old.connector != row.connector:
        row = replace(row, former=row.former | {old.connector: None})
    if row == old:
        return []
    changed = []
    if old and old.company == row.company:
        keys = [key for key in row.__struct_fields__ if getattr(row, key) != getattr(old, key)]
        changed = [key for key in keys if key not in _BOOKKEEPING] or ["path"]
    return [MachineSaved(row, changed, by=by, company=row.company)]


def handed_over(
    fleet: Fleet, branch: str, leaving: set[str], heir: str, by: str, now: datetime
) -> list[MachineSaved]:
    """Gives `heir` the branch's machines that have no PC, or one that is gone or `leaving`.

    Retired ones go too, as a PC that pairs again may still have their punches queued.
    """
    staying = set(pcs_in(fleet, branch)) - leaving
    return [
        event
        for row in fleet.machines.values()
        if row.branch == branch and row.connector not in staying
        for event in saved(row, replace(row, connector=heir), by, now)
    ]


def list_for(
    fleet: Fleet,
    pc: Connector,
    secret: Callable[[str], str],
    read_to: Callable[[MachineRow], datetime | None],
) -> MachineList:
    rows = fleet.machines_of(pc.id)
    machines = [
        ListedMachine(
            row.serial,
            spoken_brand(row),
            row.name,
            row.zone,
            row.host,
            row.port,
            row.username,
            secret(row.secret),
            since=row.since,
            read_to=read_to(row),
            **{key: getattr(row, key) for key in TUNING},
        )
        for row in rows
    ]
    serials = {row.serial for row in rows}
    dropped = [serial for serial in fleet.ever_had.get(pc.id, ()) if serial not in serials]
    return MachineList(list_version(fleet, pc), machines, dropped)


def losses_to_tell(fleet: Fleet, pc: Connector) -> list[LossTold]:
    rows = map(fleet.machines.__getitem__, fleet.ever_had.get(pc.id, ()))
    untold = [r.serial for r in rows if r.connector != pc.id and r.former.get(pc.id, True) is None]
    return [LossTold(pc.id, untold)] if untold else []


def list_version(fleet: Fleet, pc: Connector) -> str:
    return fleet.list_versions.get(pc.id, "empty")
