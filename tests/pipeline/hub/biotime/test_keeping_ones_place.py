"""Each kind of client gets every punch once, and an id keeps its punch whatever the hub loses."""

from datetime import timedelta

import anyio
import pytest

from punchlog.pipeline.hub import requests
from tests.pipeline.hub.biotime.clients import (
    CLIENTS,
    Client,
    RealReader,
    SinceLastSync,
    local_now,
    new_token,
    punch,
)
from tests.pipeline.hub.support import office, on_a_hub
from tests.pipeline.hub.test_receiving import disk_full


def files(hub, folder):
    names = hub.disk.names(folder)
    paths = [folder / name for name in names]
    return [each for path in paths for each in (files(hub, path) or [path])] if names else []


def drop_caches(hub, company):
    found = files(hub, company.folder.cache)
    assert found
    for path in found:
        hub.disk.remove(path)


async def two_doors(hub):
    pc = await office(hub, name="Front")
    table = {"serial": "A2", "name": "Back", "brand": "zkteco", "host": "10.0.0.2"}
    await hub.do(requests.SaveMachine(table | {"branch": "Main"}))
    return pc


@on_a_hub
async def test_every_kind_of_client_gets_each_punch_once_and_late_ones_too(hub):
    made = []

    async def upload(serial, count, ago=timedelta()):
        time, people = local_now(hub) - ago, range(len(made), len(made) + count)
        rows = [punch(str(n), time, (0, 255, 2)[n % 3], serial) for n in people]
        assert (await pc.upload(serial, *rows)).is_success
        made.extend((str(n), str(time)) for n in people)

    async def poll_later():
        await anyio.sleep(15)
        hub.clock.slept += 3600
        for client in clients:
            await client.poll()
            assert sorted(client.taken) == sorted(made), type(client).__name__
        hub.clock.slept += 3600

    async with hub.running():
        pc, token = await two_doors(hub), await new_token(hub)
        clients = [kind(hub, token) for kind in CLIENTS]
        await poll_later()
        await upload("A1", 13)
        await upload("A2", 7)
        await poll_later()
        await upload("A2", 4, ago=timedelta(days=40))
        await upload("A1", 2)
        await poll_later()
        await upload("A2", 1, ago=timedelta(hours=3))
        hub.kill()
    hub.disk.lose_power(hub.random)
    async with hub.running():
        await poll_later()
        await poll_later()


@on_a_hub
async def test_a_token_with_strict_times_misses_a_late_punch_as_biotime_does(hub):
    async with hub.running():
        pc = await office(hub)
        usual = SinceLastSync(hub, await new_token(hub))
        strict = SinceLastSync(hub, await new_token(hub, "strict", has_strict_times=True))
        await pc.upload("A1", punch("1", local_now(hub)), punch("2", "2027-02-27 09:00:00"))
        await usual.poll()
        await strict.poll()
        assert [len(usual.taken), len(strict.taken)] == [2, 1]
        # What arrived long after a window is not in it.
        day = {"start_time": "2027-02-28 00:00:00", "end_time": "2027-02-28 23:59:59"}
        assert await usual.all(**day) == []


@on_a_hub
async def test_arrival_times_never_go_back_for_winter(hub):
    # London's clocks go back from 02:00 to 01:00 at 01:00 UTC.
    hub.clock.epoch = hub.clock.epoch.replace(month=10, day=31, hour=0, minute=55)
    async with hub.running():
        await hub.add_branch("Yard", zone="Europe/London")
        pc = await office(hub)
        main = next(key for key, row in hub.hub.fleet.branches.items() if row.name == "Main")
        await hub.do(requests.SaveBranch("Main", "Europe/London", "Acme", main))
        client = RealReader(hub, await new_token(hub))
        for staff in "123":
            await pc.upload("A1", punch(staff, "2027-10-01 09:00:00"))
            await client.poll()
            hub.clock.slept += 600
        assert [staff for staff, _ in client.taken] == ["1", "2", "3"]
        assert {row["upload_time"][:16] for row in await client.all()} == {"2027-10-31 01:55"}


async def numbered_in_steps(hub):
    """Returns the PC, a client, the uploads, and the 24 records that the client has read."""
    pc, client, uploads = await two_doors(hub), Client(hub, await new_token(hub)), []
    for step in range(6):
        serial = ("A1", "A2")[step % 2]
        rows = [punch(str(n), f"2027-02-2{7 - step} 09:00:00", 0, serial) for n in range(4)]
        uploads.append((serial, *rows))
        await pc.upload(serial, *rows)
        served = await client.all()
    assert [row["id"] for row in served] == list(range(1, 25))
    return pc, client, uploads, served


async def assert_goes_on_from(served, pc, client):
    assert await client.all() == served
    await pc.upload("A1", punch("new", "2027-01-01 09:00:00"))
    *same, new = await client.all()
    assert (same, new["id"], new["emp_code"]) == (served, 25, "new")


@on_a_hub
async def test_ids_outlive_a_restart_with_no_cache(hub):
    async with hub.running():
        pc, client, _, served = await numbered_in_steps(hub)
        company = hub.company()
    drop_caches(hub, company)
    async with hub.running():
        await assert_goes_on_from(served, pc, client)


@on_a_hub
async def test_ids_outlive_a_machines_log_and_its_punches_are_not_numbered_again(hub):
    async with hub.running():
        pc, client, uploads, served = await numbered_in_steps(hub)
        company = hub.company()
    for path in files(hub, company.folder.log_of("A1")):
        hub.disk.remove(path)
    async with hub.running():
        assert await client.all() == served
        assert "A1" in hub.company().system_log.state.feed.restarted_at
        for upload in reversed(uploads):
            await pc.upload(*upload)
        await assert_goes_on_from(served, pc, client)


@pytest.mark.parametrize("is_running", [False, True])
@pytest.mark.parametrize("mark", [b'"first":1,', b'"first":13,', b'"first":21,', b'"A2",['])
@on_a_hub
async def test_a_damaged_line_of_the_companys_log_changes_no_id(hub, mark, is_running):
    def damage():
        [path] = [p for p in files(hub, company.folder.log_of(None)) if mark in hub.disk.read(p)][
            :1
        ]
        hub.disk.put(path, hub.disk.read(path).replace(mark, b"#" * len(mark), 1))

    async with hub.running():
        pc, client, _, served = await numbered_in_steps(hub)
        company = hub.company()
        # This adds a line, so that no numbered line is the log's last.
        await hub.do(requests.SetDestination("Acme", {"kind": "csv"}))
        if is_running:
            damage()
            first = await client.get(page_size=100)
            assert first.status_code == 503 or first.json()["data"] == served
            await assert_goes_on_from(served, pc, client)
            return
    damage()
    async with hub.running():
        await assert_goes_on_from(served, pc, client)


@on_a_hub
async def test_no_id_is_served_before_it_is_on_disk(hub):
    async with hub.running():
        pc, client = await office(hub), Client(hub, await new_token(hub))
        await pc.upload("A1", punch("1", "2027-03-01 09:00:00"))
        await hub.company().list_arrivals()
        hub.disk.fault = disk_full
        assert (await client.get()).status_code == 503
        hub.disk.fault = lambda step, path: None
        assert [row["id"] for row in await client.all()] == [1]


@on_a_hub
async def test_clients_that_ask_at_once_get_the_same_ids(hub):
    async with hub.running():
        pc, token = await office(hub), await new_token(hub)
        for day in range(10, 16):
            await pc.upload("A1", *(punch(str(n), f"2027-02-{day} 09:00:00") for n in range(5)))
        hub.disk.seconds, answers = 0.05, []

        async def ask():
            answers.append(await Client(hub, token).all(page_size=100))

        async with anyio.create_task_group() as tasks:
            for _ in range(3):
                tasks.start_soon(ask)
        assert answers[0] == answers[1] == answers[2]
        assert [row["id"] for row in answers[0]] == list(range(1, 31))
