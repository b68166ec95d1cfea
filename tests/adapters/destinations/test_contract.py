"""What every kind of destination must do. Each is driven through a whole PC, or a hub.

To add a kind, give it a payroll in tests/support/payrolls.py.
"""

import errno

import anyio
import pytest

from punchlog.adapters.destinations.registry import all_kinds, parse_destination
from punchlog.pipeline.hub import requests
from punchlog.pipeline.pages.screens.destination import DestinationName
from punchlog.pipeline.runtime.requests import Reconcile
from punchlog.stages.hub.access import Actor
from punchlog.stages.ingest.waiting import Selection
from tests.support.delivering import FIX, RESEND, RETRY, delivering
from tests.support.hub import VirtualHub
from tests.support.payrolls import PAYROLLS
from tests.support.virtual import on_a_pc, problems


def each_kind(has=""):
    kinds = [kind for kind, payroll in PAYROLLS.items() if not has or getattr(payroll, has)]
    return pytest.mark.parametrize("kind", kinds)


def files_in(disk, root):
    paths = (f / name for f in disk.folders if f.is_relative_to(root) for name in disk.names(f))
    return {path: disk.read(path) for path in paths if disk.file(path)}


def test_every_kind_is_held_to_this():
    assert PAYROLLS.keys() == all_kinds().keys()


@each_kind()
@on_a_pc
async def test_each_punch_arrives_once_with_its_time_and_its_text(pc, kind):
    staff = ["0042", "O'Neil\") --", "%s %(a)s :b", "=1+1", "a&b={c}\\", "Zoë"]
    async with delivering(pc, kind) as office:
        await office.sync(*staff)
        await office.sync()
        arrived = [(row["staff"], row["time"][:19]) for row in office.payroll.rows()]
        assert arrived == [(each.staff, each.time.isoformat()) for each in office.machine.records]
        assert await office.states() == dict.fromkeys(staff, "delivered")
        assert await problems(pc) == []


@each_kind()
@on_a_pc
async def test_a_check_of_access_delivers_nothing(pc, kind):
    async def check(app):
        async with app.sender.separate_connection() as destination:
            await destination.check_access()
        return True

    async with delivering(pc, kind) as office:
        assert await pc.process(check)
        assert office.people() == []


@each_kind()
@on_a_pc
async def test_an_outage_is_reported_without_a_secret_and_loses_nothing(pc, kind):
    async with delivering(pc, kind) as office:
        office.payroll.is_up = lambda: False
        result = await office.sync("1", "2")
        assert result.problems
        assert set((await office.states()).values()) == {"queued"}
        settings = parse_destination(office.payroll.table)
        files = files_in(pc.disk, pc.folder.root)
        del files[pc.folder.settings]
        shown = repr([result, await pc.status(), files, settings, DestinationName.of(settings)])
        assert not [secret for secret in office.payroll.secrets if secret in shown]
        office.payroll.is_up = lambda: True
        await office.sync()
        assert office.people() == ["1", "2"]


@each_kind()
@on_a_pc
async def test_a_lost_answer_doubles_nothing(pc, kind):
    async with delivering(pc, kind) as office:
        await office.sync("1")
        office.payroll.loses_answer = lambda: True
        await office.sync("2", "3")
        office.payroll.loses_answer = lambda: False
        await office.sync()
        assert office.people() == ["1", "2", "3"]
        assert set((await office.states()).values()) == {"delivered"}


@each_kind()
@on_a_pc
async def test_a_power_cut_at_any_step_loses_and_doubles_nothing(pc, kind):
    def cut_at_step(step, path):
        nonlocal steps_left
        if (steps_left := steps_left - 1) == -1:
            office.payroll.take()
            pc.cut_power()
            raise OSError(errno.EIO, "the power is off")

    async with delivering(pc, kind) as office:
        made, steps_left, pc.disk.fault = [], -1, cut_at_step
        while steps_left < 0:
            steps_left = len(made)
            made.append(f"{len(made):03}")
            await office.sync(made[-1])
            was_cut, steps_left = steps_left < 0, -1
            office.payroll.take()
            await office.sync()
            assert office.people() == made
            steps_left = -1 if was_cut else 0
        assert len(made) > 5


@each_kind()
@on_a_pc
async def test_a_restored_backup_doubles_nothing(pc, kind):
    async with delivering(pc, kind) as office:
        backup = files_in(pc.disk, pc.folder.root)
        await office.sync("1", "2")
        office.payroll.take()
        pc.disk.remove(pc.folder.root)
        for path, data in backup.items():
            pc.disk.put(path, data)
        await office.sync("3")
        assert office.people() == ["1", "2", "3"]


@each_kind("can_refuse")
@on_a_pc
async def test_a_refused_punch_is_parked_alone_until_it_is_retried(pc, kind):
    async with delivering(pc, kind) as office:
        office.payroll.refuses = lambda staff: staff == "3"
        await office.sync(*"12345")
        assert (office.people(), list(await office.parked())) == (list("1245"), ["3"])
        office.payroll.refuses = lambda staff: False
        await pc.ask(RETRY)
        await office.sync()
        assert office.people() == list("12345")


@each_kind("is_read_back")
@on_a_pc
async def test_a_deleted_row_is_found_and_put_back_and_a_resend_doubles_nothing(pc, kind):
    async with delivering(pc, kind) as office:
        await office.sync(*"123")
        office.payroll.delete("2")
        [found] = (await pc.ask(Reconcile(Selection()))).data["differences"]
        assert (found["kind"], found["staff"]) == ("missing_at_destination", "2")
        await pc.ask(FIX)
        assert office.people() == list("123")
        await pc.ask(RESEND)
        await office.sync()
        assert office.people() == list("123")


@each_kind()
@on_a_pc
async def test_a_hub_delivers_there_if_its_operator_says_so(pc, kind):
    hub = VirtualHub()
    payroll, machine = PAYROLLS[kind](hub), pc.install()
    payroll.expect("7")
    with payroll.connected():
        async with hub.running():
            await hub.join(pc)
            [company] = hub.hub.fleet.companies
            for request in (requests.SetDestination, requests.CheckDestination):
                with pytest.raises(Exception, match="whole hub"):
                    await hub.do(request("Acme", payroll.table), Actor("client", company))
            await hub.do(requests.SetDestination("Acme", payroll.table))
            async with pc.running():
                await anyio.sleep(70)
                machine.punch("7")
                await anyio.sleep(100)
            assert not (await hub.do(requests.CheckDestination("Acme"))).problems
    assert [row["staff"] for row in payroll.rows()] == ["7"]
    kept = repr(files_in(hub.disk, hub.folder.root))
    assert not [secret for secret in payroll.secrets if secret in kept]
