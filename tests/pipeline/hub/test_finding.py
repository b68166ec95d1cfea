"""Finding punches on the hub by name, number and day."""

from collections import Counter
from random import Random

import anyio
import pytest

from punchlog.events import facts
from punchlog.events.punch import Punch
from punchlog.pipeline.hub import punches, requests
from punchlog.pipeline.queries.finding import PunchSearch, total_per_day
from punchlog.stages.ingest.waiting import Selection
from tests.pipeline.hub.support import office, on_a_hub, punch
from tests.support.hub import OWNER

NAMES = {"0042": "José Núñez", "7": "Asha Rao", "421": "Guard 42"} | {
    str(n): f"Worker {n}" for n in range(100, 110)
}
DAYS = {"first_day": "2027-02-26", "last_day": "2027-03-04"}


def search(hub, person="", branch="", **days):
    query = punches.query_of(hub.hub, OWNER, "Acme", Selection(**days), branch, person)
    return PunchSearch(punches.searched_logs(hub.hub, query), query.days, query.staff)


def plain(found):
    return [(row[1].time, log.replica.serial, row[1].staff) for log, row in found]


async def all_of(found):
    return [(log, row) async for log, rows in found.by_month() for row in rows]


async def hold(log, staff, time):
    """Records a held punch, as a machine that sends by itself can have. Returns its number."""
    number = log.state.ledger.next_number
    held = [Punch(staff, time, 0, 1)]
    await log.commit(
        facts.PunchesRecorded(first=number, punches=held, path="push", hold=facts.Hold("clock"))
    )
    return number


async def fill(hub):
    """Fills A1, which moves from Main to Far on 3 March, and A2, which is in Far and has no names.

    Returns the time, serial and staff number of each punch that counts, with its branch.
    """
    main, far = await office(hub), await office(hub, "A2", branch="Far")
    await main.call("POST", "/v1/names", {"machine": "A1", "names": NAMES})
    await anyio.sleep(2 * 86400)
    await hub.do(requests.SaveMachine({"branch": "Far"}, "A1"))
    random, made = Random(1), []
    days = ["2027-02-25", "2027-02-26", "2027-02-28", *(f"2027-03-0{n}" for n in range(1, 6))]
    for second, (serial, day) in enumerate((s, d) for s in ("A1", "A2") for d in days):
        for minute, staff in enumerate(["0042", *random.sample(sorted(NAMES), 6)]):
            made.append(
                (f"{day}T{random.choice(['05', '18'])}:0{minute}:{second:02}", serial, staff)
            )
    for time, serial, staff in random.sample(made, len(made)):
        await far.upload(serial, punch(serial, staff, time))
    # One punch was corrected on the PC, and one on the hub.
    made += [("2027-03-02T12:00:00", "A2", "7"), ("2027-03-04T12:00:00", "A1", "7")]
    await far.upload("A2", punch("A2", "7", made[-2][0], "2027-02-27T00:03:00"))
    log = hub.company().journals["A1"]
    number = await hold(log, "7", "2027-02-27T00:05:00")
    moved = Punch("7", made[-1][0], 0, 1, original_time="2027-02-27T00:05:00")
    await log.commit(facts.PunchesShifted(first=number, punches=[moved], shift=474900, by="owner"))
    for each in hub.company().journals.values():
        await hold(each, "0042", "2027-03-01T13:00:00")
        number = await hold(each, "7", "2027-03-04T13:00:00")
        await each.commit(facts.PunchesDismissed([(number, number)], "person", "owner"))
    return {
        each: "Main" if each[1] == "A1" and each[0] < "2027-03-03T09" else "Far" for each in made
    }


@on_a_hub
async def test_a_person_is_found_by_name_or_number_also_on_a_machine_with_no_names(hub):
    async with hub.running():
        made = await fill(hub)
        for typed in ("42", "0042", "00042", "jose", "NÚÑEZ josé"):
            found = plain(await all_of(search(hub, typed)))
            assert sorted(found) == sorted(each for each in made if each[2] == "0042")
            assert {serial for _, serial, _ in found} == {"A1", "A2"}
        assert await all_of(search(hub, "Nobody")) == []


@pytest.mark.parametrize("branch", ["", "Main", "Far"])
@on_a_hub
async def test_pages_and_counts_agree_with_the_whole_list(hub, branch):
    people = {"": set(NAMES), "asha": {"7"}, "worker": set(map(str, range(100, 110)))}
    async with hub.running():
        made = await fill(hub)
        for person, numbers in people.items():
            expected = [
                each
                for each, place in sorted(made.items(), reverse=True)
                if branch in ("", place) and each[2] in numbers
                if Selection(**DAYS).has_day(each[0][:10])
            ]
            found = search(hub, person, branch, **DAYS)
            counts, whole = await found.counts(), await all_of(found)
            assert expected and sorted(plain(whole), reverse=True) == expected
            branches = [log.branch_at(row[1].time, row[1].offset) for log, row in whole]
            assert branches == [made[each] for each in plain(whole)]
            assert total_per_day(counts) == Counter(time[:10] for time, *_ in expected)
            for size in (1, 5, 200):
                for skip in range(0, len(expected) + size, size):
                    page = await found.latest(counts, skip, size)
                    assert plain(page) == expected[skip : skip + size]


@on_a_hub
async def test_held_and_dismissed_punches_are_listed_apart_in_their_own_branch(hub):
    async def left_out(*asked):
        found = await search(hub, *asked, **DAYS).left_out()
        return [(log.replica.serial, row[2]) for log, row in found]

    async with hub.running():
        await fill(hub)
        assert await left_out("", "Main") == [("A1", "held")]
        assert await left_out("", "Far") == [
            ("A2", "dismissed"),
            ("A1", "dismissed"),
            ("A2", "held"),
        ]
        assert await left_out("42") == [("A2", "held"), ("A1", "held")]
