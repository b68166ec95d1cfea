"""Tries a destination that a person has typed, before it is saved."""

from collections.abc import Sequence

import anyio

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.destinations.registry import open_destination
from punchlog.events.delivery import Destination, SupportsShifts
from punchlog.events.failures import Failure, Kind
from punchlog.events.settings import DestinationConfig, Machine
from punchlog.pipeline.runtime.logs import World
from punchlog.pipeline.runtime.timekeeper import Timekeeper

# The usual remedies say that punches wait and will be tried again, which is not yet so.
_BEFORE_SAVING = {
    "tried_again": "Try again.",
    "fix_file": "{fix}.",
    "create_folder": "Create its folder, or choose another file.",
    "move_file_away": "Choose another name.",
}


async def try_destination(
    chosen: DestinationConfig, folder: DataFolder, world: World, machines: Sequence[Machine] = ()
) -> list[str]:
    """Checks access to a destination, and returns any warnings. Raises `Failure` if it fails.

    It sends no punch, and writes no file.
    """
    time = Timekeeper(world.clock)
    destination = open_destination(chosen, folder, world.disk, world.network, time)
    try:
        await destination.check_access()
        return await shift_warnings(destination, machines)
    except Failure as failure:
        # A receiver may know only its own machines, and the trial names none.
        if chosen.kind == "webhook" and failure.kind == Kind.REFUSED:
            return [str(failure)]
        raise Failure(failure.kind, failure.problem.reworded(_BEFORE_SAVING)) from None
    finally:
        with anyio.CancelScope(shield=True):
            await destination.close()


async def shift_warnings(destination: Destination, machines: Sequence[Machine] = ()) -> list[str]:
    """Returns a warning for each work shift whose attendance would come out wrong."""
    if not isinstance(destination, SupportsShifts):
        return []
    return [f"{risk.summary}. {risk.fix}" for risk in await destination.shift_risks(machines)]
