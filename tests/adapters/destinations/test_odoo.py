"""The `odoo` destination against the simulator. tests/system/test_odoo.py has a real one."""

import subprocess
import sys
from contextlib import contextmanager
from random import Random

import anyio
import pytest

from punchlog.adapters.destinations.registry import parse_destination
from punchlog.events.failures import Failure, Kind, UsageError
from punchlog.events.people import MachineNumber
from punchlog.pipeline.hub import requests
from punchlog.pipeline.people.requests import SavePerson, SetAttendance
from punchlog.pipeline.sending.trial import try_destination
from punchlog.stages.people.changes import PersonChange
from tests.adapters.destinations.test_contract import files_in
from tests.simulation.virtual import Site
from tests.simulators.odoo import OdooError, OdooSite
from tests.support.delivering import RETRY
from tests.support.hub import VirtualHub
from tests.support.odoo.stories import STORIES, OdooOffice, at
from tests.support.virtual import on_a_pc, problems


def run(test, version=19, **options):
    odoo = OdooSite(version)
    OdooOffice.run(test, odoo, odoo.table(), **options)


def in_an_office(test):
    return lambda: run(test)


@contextmanager
def restored_afterwards(pc):
    backup = files_in(pc.disk, pc.folder.root)
    yield
    pc.disk.remove(pc.folder.root)
    for path, data in backup.items():
        pc.disk.put(path, data)


@pytest.mark.parametrize("story", STORIES)
def test_story(story):
    run(story)


def test_the_older_api_makes_changes_and_deletes():
    run(STORIES[-1], version=14)


def test_a_night_on_which_the_clocks_change_has_its_true_length():
    async def test(office):
        await office.sync("27 21:00", "28 05:00")
        assert [each.time.hour for each in office.door.records] == [22, 7]
        assert office.has() == ["27 21:00 - 28 05:00"]

    run(test, zone="Europe/Berlin")


@pytest.mark.parametrize("seed", range(2))
def test_the_order_in_which_punches_come_changes_nothing(seed):
    random, results = Random(seed), []
    times = [f"{1 + n // 24} {n % 24:02}:{n % 5}0" for n in random.sample(range(5, 120), 14)]
    rules = {"hours": ("first_to_last", "paired")[seed % 2]}

    async def one_by_one(office):
        office.set_rules(**rules)
        await office.until("9 09:00")
        office.door.punch("1")
        await office.sync()
        for punch_id in [await office.add(time) for time in times][:4]:
            await office.void(punch_id)
        results.append((office.has(), await office.parked()))

    async def all_at_once(office):
        office.set_rules(**rules)
        await office.punch(*sorted(times[4:], key=at), "9 09:00")
        await office.sync()
        results.append((office.has(), {}))

    run(one_by_one)
    run(all_at_once)
    assert results[0] == results[1] and len(results[0][0]) > 3


@in_an_office
async def test_a_request_that_is_still_running_is_waited_for(office):
    async with anyio.create_task_group() as office.odoo.tasks:
        office.odoo.slow_create = 100
        await office.sync("1 09:00")
        await office.sync()
    assert (office.has(), await problems(office.pc)) == (["1 09:00 -"], [])


@in_an_office
async def test_a_restored_backup_goes_on_with_records_that_were_written_after_it(office):
    await office.sync("1 09:00")
    with restored_afterwards(office.pc):
        await office.sync("1 13:00", "2 09:00", "2 13:00")
    await office.sync("2 18:00")
    await office.add("1 18:00")
    assert office.has() == ["1 09:00 - 1 18:00", "2 09:00 - 2 18:00"]


@in_an_office
async def test_a_restored_backup_knows_a_record_that_gave_its_exit_to_another(office):
    await office.sync("1 22:30", "2 10:30")
    assert office.has() == ["1 22:30 - 2 10:30"]
    with restored_afterwards(office.pc):
        await office.punch("2 13:00")
        await office.until("3 09:00")
        await office.sync()
        assert office.has() == ["1 22:30 - 1 22:30", "2 10:30 - 2 13:00"]
    await office.sync()
    await office.add("2 06:00")
    assert (office.has()[0], await office.parked()) == ("1 22:30 - 2 06:00", {})


@in_an_office
async def test_an_edit_between_reading_and_writing_is_not_overwritten(office):
    def edit_at_the_last_moment(method, named):
        if ["id", "=", its_id] in named.get("domain", ()):
            office.odoo.edit(its_id, check_in=str(at("1 08:00")))

    await office.sync("1 09:00")
    [its_id], office.odoo.before = office.ids(), edit_at_the_last_moment
    await office.sync("1 18:00")
    assert (office.has(), list(await office.parked())) == (["1 08:00 -"], ["18:00"])


@in_an_office
async def test_the_staff_list_says_whose_badge_a_number_is(office):
    office.odoo.hire("E5")
    numbers = (MachineNumber("7", office.door.serial), MachineNumber("8", office.gate.serial))
    await office.pc.ask(SavePerson(PersonChange(number="E5", name="Asha", numbers=numbers)))
    await office.sync("1 09:00", staff="7")
    await office.sync("1 18:00", staff="8", machine=office.gate)
    assert (office.has("E5"), await office.differences()) == (["1 09:00 - 1 18:00"], [])


@in_an_office
async def test_a_badge_that_changes_hands_takes_no_earlier_day_with_it(office):
    await office.sync("1 09:00", "1 13:00")
    added = await office.add("1 08:00")
    leaver, joiner = office.odoo.employee("1"), office.odoo.employee("2")
    leaver |= {"barcode": "left", "active": False}
    await office.void(added)
    joiner["barcode"] = "1"
    await office.sync("2 09:00")
    assert (office.has("left"), office.has()) == (["1 09:00 - 1 13:00"], ["2 09:00 -"])
    assert await office.differences() == []


@in_an_office
async def test_punches_that_went_to_an_earlier_destination_stay_out(office):
    odoo = office.pc.settings.pop("destination")
    office.pc.save_settings()
    await office.sync("1 09:00", "1 18:00")
    office.pc.settings["destination"] = odoo
    office.pc.save_settings()
    await office.sync("2 09:00")
    assert office.has() == ["2 09:00 -"]


@pytest.mark.parametrize("version", [14, 19])
def test_a_refusal_parks_only_its_own_punches_and_a_fault_parks_none(version):
    async def test(office):
        def fail(method, named):
            if any(each["employee_id"] == second for each in named.get("vals_list", ())):
                raise OdooError(error)

        second, error, office.odoo.before = office.odoo.employee("2")["id"], "KeyError", fail
        await office.punch("1 09:00", staff="2")
        await office.sync("1 09:05")
        assert (office.has(), await problems(office.pc)) == ([], ["server_error"])
        error = "UserError"
        await office.sync()
        assert await office.parked() == {"09:00": "attendance_refused"}
        office.odoo.before = lambda method, named: None
        await office.send(RETRY)
        assert (office.has(), office.has("2")) == (["1 09:05 -"], ["1 09:00 -"])
        files = files_in(office.pc.disk, office.pc.folder.root)
        del files[office.pc.folder.settings]
        assert office.odoo.api_key not in repr(files)

    run(test, version)


@pytest.mark.parametrize("version", [14, 19])
def test_a_trial_names_what_is_wrong(version):
    async def test(office):
        async def failure_of(app, **typed):
            with pytest.raises(Failure) as raised:
                await try_destination(
                    parse_destination(odoo.table() | typed), app.folder, app.world
                )
            return raised.value

        async def try_each(app):
            assert (await failure_of(app, api_key="wrong")).kind == Kind.DENIED
            assert "database's name" in str(await failure_of(app, database="other"))
            assert "user's login" in str(await failure_of(app, database="other", user=""))
            fixes = {"may_manage": "Officer", "may_read_badges": "Officer", "has_app": "nstall"}
            for lacked, fix in fixes.items():
                setattr(odoo, lacked, False)
                assert fix in str(await failure_of(app))
                setattr(odoo, lacked, True)
            return True

        odoo = office.odoo
        assert await office.pc.process(try_each)

    run(test, version)


@on_a_pc
async def test_a_hub_pairs_under_the_companys_rules(pc):
    hub, odoo, machine = VirtualHub(), OdooSite(), pc.install()
    hub.network.sites["odoo.test"] = Site(odoo)
    odoo.hire("7")
    async with hub.running():
        await hub.join(pc)
        await hub.do(requests.SetDestination("Acme", odoo.table()))
        await hub.do(requests.ForCompany("Acme", SetAttendance({"hours": "paired"})))
        async with pc.running():
            for seconds in (70, 300, 3400):
                await anyio.sleep(seconds)
                machine.punch("7")
            await anyio.sleep(100)
    assert [bool(check_out) for _, check_out in odoo.attendances("7").values()] == [True, False]


def test_settings_take_a_pasted_address_and_refuse_half_a_login():
    table = OdooSite().table() | {"url": "https://acme.odoo.test/odoo/attendances?debug=1#x"}
    assert parse_destination(table).url == "https://acme.odoo.test"
    with pytest.raises(UsageError, match="database"):
        parse_destination(table | {"user": "punchlog"})


def test_only_its_settings_are_loaded_by_a_pc_that_sends_elsewhere():
    code = """
import sys, punchlog.pipeline.service.service, punchlog.adapters.destinations.registry as registry
registry.all_kinds()
print(*(name.split(".", 3)[3] for name in sys.modules if "odoo" in name or "ce_records." in name))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert sorted(done.stdout.split()) == ["odoo", "odoo.settings"]
