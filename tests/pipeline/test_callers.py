"""What is reported of machines that call."""

from datetime import timedelta

import anyio

from punchlog.events.facts import CallerNoticed
from tests.support.virtual import on_a_pc, problems


@on_a_pc
async def test_a_complaint_that_a_wrong_clock_dated_ahead_does_not_come_back_on_that_date(pc):
    pc.save_settings()
    pc.clock.error = timedelta(days=3)
    async with pc.running() as app:
        await app.pc.commit(CallerNoticed("adms", "10.0.0.99", "A1", "It did not answer."))
        assert await problems(pc) == ["caller"]
    pc.clock.error = timedelta()
    async with pc.running():
        await anyio.sleep(1)
    await anyio.sleep(3 * 86400)
    assert await problems(pc) == []
