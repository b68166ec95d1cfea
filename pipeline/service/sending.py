"""The loop that sends, on a PC and for each company on the hub."""

from functools import partial

import anyio

from punchlog.pipeline.app import App
from punchlog.pipeline.service.loops import STALL_SECONDS, guarded, jittered, report

SEND_SECONDS = 15


async def keep_sending(app: App) -> None:
    sender = app.sender
    next_tick = anyio.current_time() + app.world.random.uniform(0, SEND_SECONDS)
    while True:
        with anyio.CancelScope(deadline=next_tick) as waiting:
            await sender.wait_until_woken()
        is_new_tick = waiting.cancelled_caught or anyio.current_time() >= next_tick
        await guarded(app, "sending", partial(sender.tick, is_new_tick=is_new_tick), STALL_SECONDS)
        # With punches waiting, a failure is in their machine's own log.
        is_idle = not any(journal.state.ledger.queued.count for journal in app.journals.values())
        await report(app, "the destination", sender.failure if is_idle else None)
        if is_new_tick:
            next_tick = anyio.current_time() + jittered(app, SEND_SECONDS)
