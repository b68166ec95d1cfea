"""Keeps the PC's copy of the machine list, and offers the platform the machines that it lacks."""

from functools import partial

from msgspec.structs import replace

from punchlog.adapters.platform.bond import save_bond
from punchlog.adapters.store.writer import storage_error
from punchlog.events.protocol import OFFERED_MAX, ListedMachine, MachineList, Offer
from punchlog.pipeline.pairing.link import Link
from punchlog.stages.decisions.pairing import unlisted


def to_offer(link: Link) -> list[ListedMachine]:
    app = link.app
    return unlisted(app.bond.listing, app.settings.machines)[:OFFERED_MAX] if app.bond else []


async def refresh_list(link: Link) -> None:
    """Raises `Failure`, and `UsageError` while punchlog.toml has a mistake."""
    app = link.app
    async with app.platform_lock:
        if offered := to_offer(link):
            listing = await link.call("POST", "/v1/machines", Offer(offered), answer=MachineList)
        else:
            listing = await link.call("GET", "/v1/machines", answer=MachineList)
        bond, disk = app.bond, app.world.disk
        if bond is None or (listing.version and listing.version == bond.listing.version):
            return
        try:
            await disk.offload(partial(save_bond, app.folder, disk, replace(bond, listing=listing)))
        except OSError as error:
            raise storage_error(error, app.folder.root) from error
        await app.load_settings(by="the platform")
