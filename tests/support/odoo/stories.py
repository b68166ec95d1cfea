"""What an office's days do to Odoo's attendances. Each story runs on the simulator and a real one.

The PC is a virtual one in UTC, and a time like "2 09:00" is of that day of March 2027.
"""

from datetime import UTC, datetime

import anyio
import httpx

from punchlog.pipeline.people.requests import AddPunch, VoidPunch
from punchlog.pipeline.runtime.requests import Reconcile, Sync
from punchlog.stages.ingest.waiting import Selection
from tests.simulation.pc import Pc
from tests.simulation.virtual import Site, run_virtually
from tests.support.delivering import RESEND, RETRY
from tests.support.virtual import problems

STORIES = []


def story(test):
    STORIES.append(test)
    return test


def at(text):
    return datetime.strptime(f"2027-03-{text}", "%Y-%m-%d %H:%M")


class OdooOffice:
    """It has two machines, a door and a gate, and the employees 1 and 2."""

    def __init__(self, odoo, table, zone="UTC"):
        self.odoo, self.pc, self.loses_answer_to = odoo, Pc(zone=zone), ""
        self.pc.network.sites["odoo.test"] = Site(self)
        self.pc.settings["destination"] = table | {"url": "https://odoo.test"}
        self.door, self.gate = self.pc.install(), self.pc.install()
        odoo.hire("1", "2")

    @classmethod
    def run(cls, test, odoo, table, **options):
        async def main():
            office = cls(odoo, table, **options)
            await office.sync()
            await test(office)

        run_virtually(main)

    async def respond(self, request):
        response = await self.odoo.respond(request)
        method = self.loses_answer_to
        if method and (
            request.url.path.endswith(method) or f'"{method}"' in request.content.decode()
        ):
            self.loses_answer_to = ""
            raise httpx.ReadError("reset")
        return response

    def set_rules(self, **rules):
        self.pc.settings["attendance"] = rules
        self.pc.save_settings()

    async def until(self, time):
        await anyio.sleep((at(time).replace(tzinfo=UTC) - self.pc.clock.true_utc()).total_seconds())

    async def punch(self, *times, staff="1", machine=None):
        for time in times:
            await self.until(time)
            (machine or self.door).punch(
                staff, (machine or self.door).clock().replace(second=0, microsecond=0)
            )

    async def sync(self, *times, **options):
        """Syncs after each punch, or once if there is none."""
        for time in times:
            await self.until(time)
            await self.punch(time, **options)
            await self.pc.ask(Sync())
        return None if times else await self.pc.ask(Sync())

    async def send(self, request):
        await self.pc.ask(request)
        await self.sync()

    async def add(self, time, staff="1"):
        added = await self.pc.ask(AddPunch(staff, f"{at(time):%Y-%m-%d %H:%M}", "forgot"))
        await self.sync()
        return added.data["id"]

    async def void(self, punch_id):
        result = await self.pc.ask(VoidPunch(punch_id, "a mistake"))
        await self.sync()
        return result

    def has(self, badge="1"):
        """Each record, like "2 09:00 - 2 18:00". An open one ends with the dash."""
        short = (
            [each[8:16].removeprefix("0") for each in times]
            for times in self.odoo.attendances(badge).values()
        )
        return [" - ".join(times).strip() for times in short]

    def ids(self):
        return list(self.odoo.attendances("1"))

    async def parked(self):
        """Each parked punch's time of day -> its code."""

        async def look(app):
            runs = (run for j in app.journals.values() for run in j.state.ledger.parked.unpacked())
            return {run.punches[0].time[11:16]: run.refusal.code for run in runs}

        return await self.pc.process(look)

    async def differences(self):
        found = (await self.pc.ask(Reconcile(Selection()))).data["differences"]
        return [(each["kind"].split("_")[0], each["time"][11:16]) for each in found]


@story
async def a_day_is_one_record_that_follows_the_punches_of_every_machine(office):
    await office.sync("1 09:00", "1 09:01")
    assert office.has() == ["1 09:00 -"]
    ids = office.ids()
    await office.sync("1 13:00", "1 14:00")
    await office.sync("1 18:00", machine=office.gate)
    assert (office.has(), office.ids()) == (["1 09:00 - 1 18:00"], ids)
    assert (await office.differences(), await problems(office.pc)) == ([], [])


@story
async def the_offices_rules_pair_a_night_shift_and_its_break(office):
    office.set_rules(hours="paired", shift=[{"name": "Night", "start": "22:00", "end": "06:00"}])
    await office.sync("1 21:58", "2 01:00")
    assert office.has() == ["1 21:58 - 2 01:00"]
    await office.sync("2 01:30", "2 06:02", "2 21:58")
    assert office.has() == ["1 21:58 - 2 01:00", "2 01:30 - 2 06:02", "2 21:58 -"]


@story
async def a_forgotten_exit_pays_nothing_and_blocks_no_later_day(office):
    await office.sync("1 09:00")
    await office.until("2 01:00")
    await office.sync()
    assert office.has() == ["1 09:00 - 1 09:00"]
    await office.sync("2 09:00", "2 18:00", "3 09:00", "20 09:00")
    later = ["2 09:00 - 2 18:00", "3 09:00 - 3 09:00", "20 09:00 -"]
    assert office.has() == ["1 09:00 - 1 09:00", *later]
    added = await office.add("1 18:00")
    assert office.has() == ["1 09:00 - 1 18:00", *later]
    assert not (await office.void(added)).warnings
    assert office.has() == ["1 09:00 - 1 09:00", *later]
    assert await problems(office.pc) == []


@story
async def a_machine_that_is_read_days_late_corrects_the_earlier_records(office):
    office.pc.host(office.gate).is_up = False
    for day in "123":
        await office.punch(f"{day} 09:00", machine=office.gate)
        await office.sync(f"{day} 13:00", f"{day} 18:00")
    ids, office.pc.host(office.gate).is_up = office.ids(), True
    await office.sync()
    assert (office.has(), office.ids()) == ([f"{d} 09:00 - {d} 18:00" for d in "123"], ids)


@story
async def an_edited_record_stays_and_the_punch_that_it_leaves_out_is_parked(office):
    await office.sync("1 09:00")
    office.odoo.edit(office.ids()[0], check_out=str(at("1 17:00")))
    await office.sync("1 18:00", "2 09:00", "2 18:00")
    assert office.has() == ["1 09:00 - 1 17:00", "2 09:00 - 2 18:00"]
    assert await office.parked() == {"18:00": "attendance_edited"}
    assert await problems(office.pc) == ["parked"]
    office.odoo.edit(office.ids()[0], check_out=str(at("1 18:00")))
    await office.send(RETRY)
    assert await problems(office.pc) == []
    # It has the punches' own times now, and is still HR's.
    await office.add("1 19:00")
    assert office.has()[0] == "1 09:00 - 1 18:00"


@story
async def a_void_that_an_edit_keeps_from_taking_effect_is_a_problem(office):
    await office.sync("1 09:00")
    await office.until("1 20:00")
    added = await office.add("1 19:00")
    office.odoo.edit(office.ids()[0], check_in=str(at("1 08:00")))
    await office.void(added)
    [problem] = (await office.pc.status())["problems"]
    assert "staff number 1 at 2027-03-01 19:00" in problem["message"]
    assert office.has() == ["1 08:00 - 1 19:00"]
    office.odoo.edit(office.ids()[0], check_out=str(at("1 17:00")))
    await office.until("1 20:10")
    await office.sync()
    assert await problems(office.pc) == []


@story
async def a_deleted_record_stays_deleted_until_a_person_sends_it_again(office):
    await office.sync("1 09:00", "1 13:00")
    office.odoo.delete(office.ids()[0])
    await office.sync("1 18:00", "2 09:00", "2 18:00")
    await office.send(RETRY)
    assert office.has() == ["2 09:00 - 2 18:00"]
    assert await office.parked() == {"18:00": "attendance_deleted"}
    assert await problems(office.pc) == ["parked", "destination_differs"]
    await office.send(RESEND)
    await office.send(RETRY)
    assert office.has() == ["1 09:00 - 1 18:00", "2 09:00 - 2 18:00"]
    assert (await office.differences(), await problems(office.pc)) == ([], [])


@story
async def only_an_edit_that_leaves_a_punch_out_is_a_difference(office):
    await office.sync("1 09:10", "1 18:00")
    office.odoo.edit(office.ids()[0], check_in=str(at("1 09:00")))
    assert await office.differences() == []
    office.odoo.edit(office.ids()[0], check_out=str(at("1 17:00")))
    assert await office.differences() == [("changed", "18:00")]
    assert await problems(office.pc) == ["destination_differs"]
    await office.pc.ask(Reconcile(Selection(), accept=True))
    assert (office.has(), await problems(office.pc)) == (["1 09:00 - 1 17:00"], [])


@story
async def records_that_others_made_are_left_and_block_only_their_own_time(office):
    office.odoo.enter("1", "2027-02-01 09:00:00")
    office.odoo.enter("1", str(at("1 15:00")), str(at("1 17:00")))
    await office.sync("1 09:00", "1 13:00", "1 18:00", "2 09:00", "2 18:00")
    assert office.has()[1:] == ["1 09:00 - 1 13:00", "1 15:00 - 1 17:00", "2 09:00 - 2 18:00"]
    assert await office.parked() == {"18:00": "attendance_overlaps"}


@story
async def an_unknown_badge_is_parked_until_someone_has_it(office):
    await office.punch("1 09:00", staff="404")
    await office.sync("1 09:05")
    assert (office.has(), await office.parked()) == (["1 09:05 -"], {"09:00": "unknown_staff"})
    office.odoo.hire("404")
    await office.send(RETRY)
    assert (office.has("404"), await office.parked()) == (["1 09:00 -"], {})


@story
async def a_lost_answer_to_any_request_doubles_nothing_and_is_no_edit(office):
    for method, time in (("create", "1 09:00"), ("write", "1 13:00")):
        office.loses_answer_to = method
        await office.sync(time)
        assert not office.loses_answer_to
    await office.sync("1 18:00", "3 09:00")
    stray, office.loses_answer_to = await office.add("2 12:00"), "unlink"
    await office.void(stray)
    assert not office.loses_answer_to
    await office.add("2 12:00")
    assert office.has() == ["1 09:00 - 1 18:00", "2 12:00 - 2 12:00", "3 09:00 -"]
    assert await problems(office.pc) == []
