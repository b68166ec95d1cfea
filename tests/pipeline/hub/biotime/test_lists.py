"""What the lists hold: filters, order, pages, directions, terminals and people."""

from datetime import datetime, timedelta
from random import Random

import pytest
from pybiotime import NotFoundError, TokenAuth

from punchlog.events import facts
from punchlog.events.punch import Punch
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub.biotime import transactions
from tests.pipeline.hub.biotime.clients import (
    TRANSACTIONS,
    Client,
    local_now,
    new_token,
    punch,
    real_client,
)
from tests.pipeline.hub.biotime.test_keeping_ones_place import two_doors
from tests.pipeline.hub.support import office, on_a_hub


@on_a_hub
async def test_any_filter_order_and_page_size_gives_what_a_plain_list_would(hub):
    random = Random(1)

    def some_time():
        time = local_now(hub) - timedelta(hours=random.randrange(100))
        return random.choice([time, time.replace(hour=0, minute=0, second=0)])

    async with hub.running():
        pc = await two_doors(hub)
        usual = Client(hub, await new_token(hub))
        strict = Client(hub, await new_token(hub, "strict", has_strict_times=True))
        for _ in range(14):
            serial, people = random.choice(["A1", "A2"]), random.choices("1234", k=5)
            await pc.upload(serial, *(punch(staff, some_time(), 0, serial) for staff in people))
            await hub.company().list_arrivals()
            hub.clock.slept += 6 * 3600
        everything, overlap = await usual.all(page_size=100), timedelta(minutes=10)
        assert len(everything) > 60
        for _ in range(60):
            start, end = sorted([some_time(), some_time() - timedelta(seconds=1)])
            choices = {"start_time": start, "end_time": end, "emp_code": "2", "terminal_sn": "A2"}
            asked = {key: value for key, value in choices.items() if random.random() < 0.5}
            client = random.choice([usual, strict])
            ordering = random.choice(["name", "punch_time", "-punch_time", "-upload_time"])
            start = asked.get("start_time", datetime(2000, 1, 1))
            end = asked.get("end_time", datetime(3000, 1, 1))
            arrivals = (str(start - overlap), str(end + overlap)) if client is usual else ("", "")
            expected = [
                row
                for row in everything
                if row["punch_time"] <= str(end)
                and (
                    row["punch_time"] >= str(start)
                    or arrivals[0] <= row["upload_time"] <= arrivals[1]
                )
                and all(row[key] == asked.get(key, row[key]) for key in ("emp_code", "terminal_sn"))
            ]
            expected.sort(key=lambda row: row.get(ordering.lstrip("-"), 0))
            found = await client.all(ordering=ordering, page_size=random.choice([9, 31]), **asked)
            assert found == (expected[::-1] if "-" in ordering else expected), (asked, ordering)


@on_a_hub
async def test_a_poll_reads_only_the_blocks_that_it_needs(hub, monkeypatch):
    async with hub.running():
        pc, client = await office(hub), Client(hub, await new_token(hub))
        for day in range(10, 20):
            await pc.upload("A1", *(punch(str(n), f"2027-02-{day} 09:00:00") for n in range(8)))
        await client.get()
    read, read_block = [], transactions.read_block
    monkeypatch.setattr(
        transactions, "read_block", lambda *given: read.append(1) or read_block(*given)
    )
    async with hub.running():
        day = {"start_time": "2027-02-14 08:00:00", "end_time": "2027-02-14 10:00:00"}
        for asked in ({}, {"page": 10}, day, {"ordering": "-punch_time"}, {"terminal_sn": "A1"}):
            read.clear()
            assert len((await client.get(page_size=8, **asked)).json()["data"]) == 8
            assert 0 < len(read) <= 2, asked


@on_a_hub
async def test_pages_and_bad_parameters_are_answered_as_biotime_answers(hub):
    async with hub.running():
        pc, client = await office(hub), Client(hub, await new_token(hub))
        empty = {"count": 0, "next": None, "previous": None, "msg": "", "code": 0, "data": []}
        assert (await client.get()).json() == empty
        await pc.upload("A1", *(punch(str(n), "2027-02-10 09:00:00") for n in range(20)))
        second = (await client.get(page=2, colour="red", emp_code="")).json()
        assert [row["id"] for row in second["data"]] == list(range(11, 21))
        assert second["next"] is None
        assert second["previous"] == f"https://hub.test{TRANSACTIONS}?colour=red&emp_code=&page=1"
        assert len((await client.get(limit=3)).json()["data"]) == 3
        for times in (
            {"start_time": "2027-02-10", "end_time": "2027-02-10"},
            {"start_time": "0001-01-01 00:00:00", "end_time": "9999-12-31 23:59:59"},
            {"start_time": "2027-02-10T09:00:00", "end_time": "2027-02-10 09:00:00.250000"},
        ):
            assert (await client.get(**times)).json()["count"] == 20
        for status, asked in (
            *((404, {"page": page}) for page in (3, 0, "x")),
            *((400, {"page_size": size}) for size in (0, 10_001, "ten")),
            *((400, {"end_time": time}) for time in ("today", "2027-02-10 09:00:00+05:30")),
        ):
            answer = await client.get(**asked)
            assert (answer.status_code, [*answer.json()]) == (status, ["detail"]), asked
        assert (await client.get("/personnel/api/resigns/")).status_code == 404
        async with hub.client(headers={"authorization": f"Token {client.token}"}) as http:
            for path in (TRANSACTIONS, "/personnel/api/employees/"):
                assert (await http.post(path, json={"emp_code": "9"})).status_code == 405
            for headers, host in (
                ({"host": "10.1.1.1:8600"}, "10.1.1.1:8600"),
                ({"host": "127.0.0.1:8600", "x-forwarded-for": "203.0.113.7"}, "hub.test"),
            ):
                page = (await http.get(TRANSACTIONS, headers=headers)).json()
                assert page["next"] == f"https://{host}{TRANSACTIONS}?page=2"


@pytest.mark.parametrize(
    ("punches", "expected"),
    [
        ("1 09:00 255, 1 18:00 255, 2 09:00 255", "in out in"),
        ("1 09:00 0, 1 13:00 0, 1 14:00 0, 1 18:00 0", "in out in out"),
        ("1 09:00 0, 1 09:01 0, 1 18:00 0, 1 18:01 0", "in in out out"),
        # A forgotten exit, and a forgotten entry, spoil no other day.
        ("1 09:00 0, 2 09:00 0, 2 18:00 0, 3 18:00 0, 4 09:00 0", "in in out in in"),
        ("1 20:00 0, 2 08:00 0, 2 20:00 0, 3 08:00 0", "in out in out"),
        # This person presses the keys, and came in twice.
        ("1 09:00 0, 1 11:00 0, 1 18:00 1", "in in out"),
        ("1 09:00 0, 1 13:00 2, 1 14:00 3, 1 18:00 4, 1 20:00 5", "in out in in out"),
        # One key that was pressed by chance does not make the others count.
        ("1 09:00 0, 1 18:00 1, 2 09:00 0, 2 18:00 0, 3 09:00 0", "in out in out in"),
    ],
)
@on_a_hub
async def test_each_punch_is_a_check_in_or_a_check_out(hub, punches, expected):
    rows = [each.split() for each in punches.split(", ")]
    async with hub.running():
        pc, client = await office(hub), Client(hub, await new_token(hub))
        await pc.upload("A1", *(punch("7", f"2027-02-0{d} {t}:00", int(s)) for d, t, s in rows))
        states = {"in": ("0", "Check In"), "out": ("1", "Check Out")}
        served = [(row["punch_state"], row["punch_state_display"]) for row in await client.all()]
        assert served == [states[word] for word in expected.split()]
        raw = Client(hub, await new_token(hub, "raw", has_raw_states=True))
        assert [row["punch_state"] for row in await raw.all()] == [row[2] for row in rows]


@on_a_hub
async def test_directions_span_machines_and_polls_and_never_change(hub):
    async with hub.running():
        pc, client = await two_doors(hub), Client(hub, await new_token(hub))
        # The history of the evening's door comes before that of the morning's.
        for serial, hour in (("A2", "18"), ("A1", "09")):
            days = (f"2027-02-{day} {hour}:00:00" for day in range(10, 25))
            await pc.upload(serial, *(punch("7", time, 0, serial) for time in days))
            await hub.company().list_arrivals()
        assert [row["punch_state"] for row in await client.all()] == ["1"] * 15 + ["0"] * 15
        for time in ("25 22:00", "26 06:00", "25 15:00"):
            await pc.upload("A1", punch("7", f"2027-02-{time}:00"))
            rows = await client.all(page_size=50)
        assert [row["punch_state"] for row in rows[30:]] == ["0", "1", "0"]


@on_a_hub
async def test_the_real_client_reads_terminals_people_and_places(hub):
    async with hub.running():
        pc, token = await two_doors(hub), await new_token(hub)
        for serial, names in (("A1", {"7": "Asha", "007": "Ravi"}), ("A2", {"7": "Asha"})):
            await pc.call("POST", "/v1/names", {"machine": serial, "names": names, "version": "1"})
        await pc.beat(machines=[{"serial": "A1", "name": "", "last_read": "2027-03-01T04:00:00Z"}])
        await pc.upload("A1", punch("7", "2027-03-01 09:00:00"), punch("8", "2027-03-01 09:01:00"))
        # A log that no machine has.
        by_hand = facts.PunchesRecorded(1, [Punch("7", "2027-03-01T18:00:00", 1, 255)])
        await hub.company().log_of("corrections").commit(by_hand)
        async with real_client(hub, TokenAuth("payroll", token), page_size=2) as client:
            front, back, other = [each async for each in client.terminals.list()]
            assert (front.sn, front.alias, front.ip_address) == ("A1", "Front", "10.0.0.1")
            assert (front.state, str(front.last_activity)) == (1, "2027-03-01 09:30:00")
            assert (back.state, other.alias, other.area.area_name) == (0, "corrections", "Acme")
            assert await client.terminals.get(back.id) == await client.terminals.get_by_sn("A2")
            assert await client.terminals.list(area=front.area.id).count() == 2
            asha, ravi = [each async for each in client.employees.list()]
            assert (asha.emp_code, asha.first_name, ravi.emp_code) == ("7", "Asha", "007")
            assert asha.attendance.enable_attendance and asha.area == (front.area,)
            assert await client.employees.get(ravi.id) == ravi
            assert await client.employees.list(emp_code="7").count() == 1
            assert await client.employees.list(department_id=asha.department.id).count() == 2
            assert [each.dept_name async for each in client.departments.list()] == ["Acme"]
            assert [each.area_name async for each in client.areas.list()] == ["Main", "Acme"]
            assert await client.positions.list().count() == 0
            rows = [each async for each in client.transactions.list()]
            assert [
                (r.first_name, r.terminal_alias, r.area_alias, r.punch_state) for r in rows
            ] == [
                ("Asha", "Front", "Main", "0"),
                ("", "Front", "Main", "0"),
                ("Asha", "corrections", "Acme", "1"),
            ]
            assert await client.transactions.get(3) == rows[2]
            with pytest.raises(NotFoundError):
                await client.transactions.get(4)


@on_a_hub
async def test_a_token_sees_nothing_of_another_company(hub):
    async with hub.running():
        ours, theirs = await office(hub), await office(hub, "Zed1", "Zed", "Zed yard", name="Zed")
        await ours.upload("A1", punch("1", "2027-03-01 09:00:00"))
        await theirs.upload(
            "Zed1", *(punch(f"Zed{n}", "2027-03-01 09:00:00", 0, "Zed1") for n in "12")
        )
        await theirs.call(
            "POST", "/v1/names", {"machine": "Zed1", "names": {"1": "Zed"}, "version": "1"}
        )
        acme, zed = Client(hub, await new_token(hub)), Client(hub, await new_token(hub, "z", "Zed"))
        [terminal] = await zed.all("/iclock/api/terminals/")
        assert [row["id"] for row in await zed.all()] == [1, 2]
        # Acme's machine moves to Zed, under a new name and address.
        await hub.do(requests.RetireMachine("A1"))
        moved = {"serial": "A1", "name": "Zed gate", "brand": "zkteco", "host": "10.9.9.9"}
        await hub.do(requests.SaveMachine(moved | {"branch": "Zed yard"}))
        lists = ["iclock/api/transactions", "iclock/api/terminals"]
        lists += [f"personnel/api/{kind}" for kind in ("employees", "departments", "areas")]
        for path in lists:
            assert "Zed" in (await zed.get(f"/{path}/")).text
            answer = await acme.get(f"/{path}/", company="Zed")
            assert answer.is_success and "Zed" not in answer.text and "10.9" not in answer.text
        assert await acme.all(terminal_sn="Zed1") == await zed.all(terminal_sn="A1") == []
        for path in (f"{TRANSACTIONS}2/", f"/iclock/api/terminals/{terminal['id']}/"):
            assert (await acme.get(path)).status_code == 404
