"""A key that would do harm is found, and its cause named, before anything is written."""

import anyio
import pytest

from punchlog.pipeline.runtime.requests import Sync
from tests.support.frappe import backlog, counts, people, posts
from tests.support.virtual import on_a_pc


@pytest.mark.parametrize("punches", [1, 10])
@on_a_pc
async def test_a_key_that_may_not_set_the_time_writes_nothing_until_it_may(pc, punches):
    site, _, staff = await backlog(pc, punches)
    site.has_hr_role = False
    assert "may not set a check-in's time" in (await pc.ask(Sync())).problems[0]
    async with pc.running():
        await anyio.sleep(3600)
        assert not posts(site)
        site.has_hr_role = True
        await anyio.sleep(330)
    assert people(site) == staff


@on_a_pc
async def test_a_user_permission_is_named_and_its_removal_soon_noticed(pc):
    site, _, staff = await backlog(pc, 10)
    site.limited_to = ("0",)
    told = (await pc.ask(Sync())).problems[0]
    assert "User Permission" in told and "role" not in told
    assert await counts(pc) == {"delivered": 1, "queued": 9}
    async with pc.running():
        await anyio.sleep(600)
        site.limited_to = ()
        await anyio.sleep(330)
    assert people(site) == staff
