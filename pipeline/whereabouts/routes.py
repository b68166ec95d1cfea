"""Keeps the log's picture of the PC's networks true, and takes off second addresses."""

import logging
from contextlib import suppress
from functools import partial

import anyio

from punchlog.events.failures import StorageError
from punchlog.events.settings import Machine
from punchlog.events.whereabouts import NetworksSeen, SecondAddressRemoved
from punchlog.pipeline.app import App
from punchlog.stages.decisions import addressing
from punchlog.stages.decisions.whereabouts import can_move, located

log = logging.getLogger(__name__)


def lan_lock(app: App) -> anyio.Lock:
    """One search or change of address at a time. It is taken before a machine's, never after."""
    return app.visits[""]


def on_the_lan(app: App) -> list[Machine]:
    """The machines that are read at a private address, each where it is now."""
    movable = filter(can_move, app.settings.machines)
    return [located(machine, app.journals[machine.serial].state) for machine in movable]


async def note_routes(app: App) -> None:
    """Sends no packet."""
    lan = app.world.lan
    adapters = lan.adapters()
    if not adapters and app.pc.state.whereabouts.networks is None:
        return
    routes = (
        addressing.route(machine.serial, machine.host, lan.source_for(machine.host), adapters)
        for machine in on_the_lan(app)
    )
    seen = NetworksSeen(tuple(adapters), tuple(routes))
    with suppress(StorageError):
        await app.pc.decide(lambda state, now: [] if state.whereabouts.networks == seen else [seen])


async def drop_second_addresses(app: App, *, is_patient: bool = True) -> None:
    """Those that no machine needs. The caller holds `lan_lock`.

    Patience is for a person who is adding a machine.
    """
    pc, lan = app.pc.state, app.world.lan
    if not pc.whereabouts.second_addresses:
        return
    hosts = [machine.host for machine in on_the_lan(app)]
    unwanted = addressing.unwanted(pc, lan.adapters(), hosts, app.time.now(), is_patient=is_patient)
    for added, reason in list(unwanted):
        try:
            if reason == "unneeded":
                remove = partial(lan.remove_address, added.adapter, added.address)
                await app.world.disk.offload(remove)
            await app.pc.commit(SecondAddressRemoved(added.address, reason))
        except (OSError, StorageError) as error:
            # It stays in the log, so the next pass tries again.
            log.warning("Cannot remove the second address %s: %s", added.address, error)


async def keep_watch(app: App) -> None:
    if not lan_lock(app).locked():
        async with lan_lock(app):
            await drop_second_addresses(app)
    await note_routes(app)
