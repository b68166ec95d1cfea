"""Takes a PC's punches into their company's logs, under the serial as the PC spells it.

An id is a hash of the serial, so another spelling on the hub would give its copies other ids.
"""

from contextlib import suppress

from msgspec.structs import replace

from punchlog.adapters.host.settings_file import parse_machine
from punchlog.events.company import UploadReceived
from punchlog.events.failures import UsageError
from punchlog.events.fleet import Connector, MachineRow, MachineSaved
from punchlog.events.punch import Punch
from punchlog.pipeline.hub.hub import Hub
from punchlog.stages.hub.machines import saved


async def receive(
    hub: Hub, pc: Connector, row: MachineRow, spelling: str, batch: str, punches: list[Punch]
) -> int:
    """Returns how many were new, after fsync. Raises `Failure`."""
    app, received = hub.companies[pc.company], UploadReceived(pc.id, batch, 0, 0)
    if app.has_punches_of(row.serial):
        return await app.receive(row, received, punches)
    # Nothing else of this PC's may write to the log while its name can still change.
    async with (await hub.pc(pc)).lock:
        if spelling != row.serial and row.connector == pc.id:
            with suppress(UsageError):
                await hub.change(lambda fleet: respelt(hub, spelling, f"the PC {pc.name}"))
        row = hub.fleet.machine(row.serial) or row
        return await app.receive(row, received, punches)


def respelt(hub: Hub, spelling: str, by: str) -> list[MachineSaved]:
    """Raises `UsageError` once ids have been made from the spelling that the hub has, or may be."""
    fleet, old = hub.fleet, hub.fleet.machine(spelling)
    assert old
    serial = parse_machine({"brand": old.brand, "serial": spelling, "host": "any"}, "it").serial
    formers = filter(None, map(fleet.connectors.get, old.former))
    may_get_punches = any(pc.standing == "confirmed" and pc.id != old.connector for pc in formers)
    if may_get_punches or any(app.has_punches_of(old.serial) for app in hub.companies.values()):
        raise UsageError(
            f"That is the serial of {old.name} itself. It stays spelt {old.serial}, as the ids of "
            "its punches are made from that."
        )
    return saved(old, replace(old, serial=serial), by, hub.now())
