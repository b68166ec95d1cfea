"""Writing people to a ZKTeco, against each trap that its simulator models."""

from contextlib import asynccontextmanager
from datetime import timedelta
from itertools import count

import anyio
import pytest
from msgspec.structs import replace

from punchlog.adapters.machines.zkteco.locking import LOCK_SECONDS
from punchlog.adapters.simulators.zkteco import terminal
from punchlog.adapters.simulators.zkteco.users import DURESS, INVALID, VALID, sample_finger
from punchlog.events.failures import Failure, Kind
from punchlog.events.machine_users import MachineUser, Template
from tests.adapters.machines.zkteco_office import NOW, ZktecoOffice

pytestmark = pytest.mark.anyio
SIZES = pytest.mark.parametrize("size", [(), ("users_28",)], ids=["72", "28"])
LINKS = pytest.mark.parametrize("udp", [False, True], ids=["tcp", "udp"])


@pytest.fixture(autouse=True)
def no_pause_before_reconnecting(monkeypatch):
    monkeypatch.setattr("punchlog.adapters.machines.zkteco.reader.PAUSE_SHARE", 0)


def person(staff, name="New", fingers=2, duress=(), **fields):
    templates = tuple(
        Template("finger", index, sample_finger(staff, index), "zkteco-10", index in duress)
        for index in range(fingers)
    )
    return MachineUser(staff=staff, name=name, templates=templates, **fields)


def staffed(*faults, **settings):
    office = empty(*faults, **settings)
    office.terminal.enrol("1", "Boss", role="admin", pin="4321", card="900", fingers=2, duress=[1])
    office.terminal.enrol("2", "Clerk", role="manager", fingers=1)
    return office


def empty(*faults, **settings):
    office = ZktecoOffice(*faults, **settings)
    office.machine.users.clear()
    return office


@asynccontextmanager
async def store_of(office):
    async with office.reader() as reader:
        await reader.serial()
        yield reader.user_store()


async def read(office):
    async with store_of(office) as store:
        return {user.staff: user for user in (await store.read_users(None)).users}


async def write(office, *users):
    """Writes people as a caller does, and returns what `fitted` said that a read would give."""
    async with store_of(office) as store:
        await store.read_users(None)
        fitted = [store.fitted(user).user for user in users]
        await store.write_users(fitted)
    return {user.staff: user for user in fitted}


async def remove(office, staff):
    async with store_of(office) as store:
        await store.remove_user(staff)


async def fit(office, user):
    async with store_of(office) as store:
        await store.read_users(None)
        return store.fitted(user)


@SIZES
@LINKS
async def test_people_read_back_as_fitted_and_nobody_else_changes(size, udp):
    office = staffed(*size, udp=udp)
    with office.on_sockets():
        before = await read(office)
        people = [person(str(n), fingers=n % 4, duress=[n % 7]) for n in range(10, 100)]
        written = await write(
            office, *people, person("7", role="enroller", pin="007", cards=("5",))
        )
        assert await read(office) == before | written
    boss, seven = before["1"], written["7"]
    assert (boss.role, boss.pin, boss.cards, boss.fingers) == ("admin", "4321", ("900",), 2)
    assert (seven.name, seven.role, seven.pin, seven.cards) == ("New", "enroller", "007", ("5",))
    assert office.terminal.users.fingers_of("14") == {
        0: (DURESS, sample_finger("14", 0)),
        1: (VALID, sample_finger("14", 1)),
    }
    assert office.terminal.commands[terminal.WRITE_UPLOAD] == 3
    assert not (office.terminal.is_locked or office.terminal.needs_refresh)


@pytest.mark.parametrize("fault", ["udp_loss", "udp_repeat", "udp_reorder", "udp_late"])
async def test_a_bad_network_spoils_no_template(fault):
    office = staffed(fault, udp=True)
    written = await write(office, *(person(str(n), fingers=10, duress=[3]) for n in range(10, 15)))
    await remove(office, "2")
    after = await read(office)
    assert after == {"1": after["1"]} | written


@pytest.mark.parametrize("exact", [(), ("exact_record_size",)])
@SIZES
@LINKS
async def test_an_empty_machine_shows_its_record_size(size, udp, exact):
    old, new = await read(staffed()), empty(*size, *exact, udp=udp)
    await write(new, *old.values())
    blank = {"record": b"", "record_form": ""}
    restored = await read(new)
    assert [replace(u, **blank) for u in restored.values()] == [
        replace(u, **blank) for u in old.values()
    ]


async def test_an_empty_machine_that_keeps_less_than_was_planned_stops_the_write():
    office, people = empty("users_28"), [person("A7"), person("8", "A rather long name")]
    with pytest.raises(Failure, match="keep less than was planned"):
        await write(office, *people)
    assert office.machine.users == {"8": ""}
    assert (await fit(office, people[0])).user is None
    assert await write(office, people[1]) == await read(office)


async def test_finding_the_record_size_leaves_no_stray_user():
    office = empty("users_28")
    with pytest.raises(Failure, match="only digits"):
        await write(office, person("A7"))
    assert office.machine.users == {}


async def test_a_change_keeps_the_group_schedules_disabled_flag_name_bytes_and_fingers():
    office = staffed()
    users = office.terminal.users
    users.enrol("3", "张伟".encode("gbk"), role="manager", fingers=2, duress=[0])
    record = bytearray(users.record("3"))
    record[2] |= 1
    record[39:48] = bytes(range(5, 14))
    users.write_user(bytes(record))
    fingers = dict(users.fingers_of("3"))
    await write(office, replace((await read(office))["3"], pin="12", role="admin"))
    record[2:5] = b"\x0f12"
    assert users.record("3") == record
    await write(office, MachineUser(staff="3", name="Wei", role="admin", pin="12"))
    record[11:15] = b"Wei\0"
    assert (users.record("3"), users.fingers_of("3")) == (record, fingers)


async def test_a_newcomer_gets_no_slot_that_has_a_user_or_fingers():
    office = staffed()
    users = office.terminal.users
    users.slots["9"] = 0xFFFE
    users.enrol("9", "Last slot")
    users.fingers[3], users.fingers[4] = {0: (VALID, b"left")}, {0: (INVALID, b"left")}
    await write(office, person("50", fingers=0))
    assert (users.slot("50"), users.fingers_of("50")) == (5, {})
    await remove(office, "9")
    assert list(office.machine.users) == ["1", "2", "50"]


async def test_someone_enrolled_at_the_menu_during_a_write_is_not_replaced():
    office = staffed("lock_ignored")

    def enrol_after_the_first_upload(command):
        if command == terminal.WRITE_UPLOAD and "999" not in office.machine.users:
            office.terminal.enrol("999", "Walk-in", fingers=1)

    office.terminal.after_command = enrol_after_the_first_upload
    written = await write(office, *(person(str(n)) for n in range(100, 190)))
    assert set(await read(office)) == {"1", "2", "999", *written}


@pytest.mark.parametrize(
    ("faults", "user", "kept", "loss"),
    [
        ((), person("5", "م" * 12), {"name": "م" * 11}, "end of the name"),
        ((), person("5", "Al\ufffd\0i"), {"name": "Ali"}, "letters of the name"),
        ((), person("5", pin="123456789"), {"pin": ""}, "the PIN"),
        (("users_28",), person("5", pin="123456"), {"pin": ""}, "the PIN"),
        ((), person("5", cards=("4294967296", "07", "8", "9")), {"cards": ("8",)}, "3 cards"),
        (("finger_algorithm_9",), person("5"), {"fingers": 0}, "2 fingers, as the machine has an"),
        (("refuse_optional",), person("5"), {"fingers": 0}, "does not name its algorithm"),
        (
            (),
            MachineUser(staff="5", templates=(Template("face", 0, b"x", "zkteco-10"),)),
            {"templates": ()},
            "1 face",
        ),
        (("users_28",), person("007"), None, "leading zero"),
        ((), person("x" * 24), None, "23 bytes"),
    ],
)
async def test_what_does_not_fit_is_named_and_never_altered(faults, user, kept, loss):
    office = staffed(*faults)
    fitted = await fit(office, user)
    assert [loss in each for each in fitted.losses] == [True]
    if kept is None:
        assert fitted.user is None
        return
    await write(office, user)
    stored = (await read(office))["5"]
    assert stored == fitted.user
    assert {field: getattr(stored, field) for field in kept} == kept


@pytest.mark.parametrize("fault", ["short_users", "short_fingers"])
async def test_a_short_table_is_a_failure_and_nothing_is_written(fault):
    office = staffed(fault)
    async with store_of(office) as store:
        with pytest.raises(Failure) as caught:
            await store.write_users([person("5")])
    assert caught.value.kind == Kind.BAD_REPLY
    assert list(office.machine.users) == ["1", "2"] and not office.terminal.is_locked


@pytest.mark.parametrize("fault", ["zero_user_counters", "short_counter"])
async def test_counters_of_zero_do_not_make_a_machine_look_empty(fault):
    office = staffed(fault)
    await write(office, person("5"))
    assert [user.fingers for user in (await read(office)).values()] == [2, 1, 2]


async def test_what_a_machine_does_not_give_is_named():
    office = staffed("refuse_fingers")
    office.terminal.users.faces, office.terminal.users.users_max = 1, 10
    async with store_of(office) as store:
        table = await store.read_users(None)
        assert (table.not_given, table.free_users) == (("fingers", "faces"), 8)
        assert (table.users[0].fingers, table.users[0].faces) == (None, None)
        await store.write_users([replace(table.users[0], name="Chief")])
        with pytest.raises(Failure, match="does not give its fingers"):
            await store.write_users([person("5", fingers=0)])
    assert office.machine.users == {"1": "Chief", "2": "Clerk"}


async def test_templates_are_given_only_for_those_asked():
    async with store_of(staffed()) as store:
        users = (await store.read_users(["2"])).users
    assert [(user.fingers, len(user.templates)) for user in users] == [(2, 0), (1, 1)]


async def test_removing_takes_the_fingers_and_only_the_exact_number():
    office = staffed("delete_keeps_fingers")
    office.terminal.enrol("02", "Other", fingers=1)
    for staff in ("2", "2", "002"):
        await remove(office, staff)
    assert list(office.machine.users) == ["1", "02"]
    assert office.terminal.users.finger_count() == 3


async def test_a_number_that_is_there_twice_is_left_alone():
    office = staffed()
    record = office.terminal.users.record("2")
    office.terminal.raw_users = [record, b"\7\0" + record[2:]]
    assert (await fit(office, person("2"))).user is None
    with pytest.raises(Failure, match="more than once"):
        await remove(office, "2")


async def test_empty_numbers_and_lists_are_refused_before_anything_is_sent():
    office = staffed()
    async with store_of(office) as store:
        sent = office.terminal.commands.total()
        for call in (store.write_users([]), store.write_users([person("")]), store.remove_user("")):
            with pytest.raises(ValueError, match="staff number"):
                await call
        assert office.terminal.commands.total() == sent


@pytest.mark.parametrize("make", [staffed, empty])
async def test_a_refused_write_is_a_failure_and_unlocks(make):
    office = make("refuse_writes")
    with pytest.raises(Failure, match="code 2001"):
        await write(office, person("5"))
    assert not office.terminal.is_locked


async def test_a_cancelled_write_unlocks():
    office = staffed()
    with anyio.CancelScope() as scope:
        run = office.network.offload

        async def offload(work):
            if office.terminal.is_locked:
                scope.cancel()
            await anyio.lowlevel.checkpoint()
            return await run(work)

        office.network.offload = offload
        await write(office, person("5"))
    assert scope.cancelled_caught and not office.terminal.is_locked


async def change(office):
    await write(office, person("2", "Renamed", 3), person("5", duress=[0]), person("6", fingers=0))
    await remove(office, "6")


@pytest.mark.parametrize("when", ["before_command", "after_command"])
@pytest.mark.parametrize("lock", [(), ("lock_never_ends",)], ids=["timed", "endless"])
@pytest.mark.parametrize("make", [staffed, empty])
@LINKS
async def test_a_cut_at_each_packet_loses_nobody_and_leaves_no_lock(udp, make, lock, when):
    whole = make(udp=udp)
    await change(whole)
    packets, wanted = whole.terminal.commands.total(), await read(whole)
    for cut_at in range(packets):
        office = make(*lock, udp=udp)
        before, sent = await read(office), count()
        # Nothing gets through from here on, as when the PC is killed or the cable is pulled.
        office.terminal.before_command = lambda _, n=cut_at, sent=sent: (
            next(sent) >= n + (when == "after_command")
        )
        if when == "after_command":
            obeyed = count()
            office.terminal.after_command = lambda _, n=cut_at, obeyed=obeyed: next(obeyed) == n
        try:
            await change(office)
        except Failure:
            assert before.keys() <= office.machine.users.keys()
        office.terminal.before_command = office.terminal.after_command = lambda _: False
        if not lock:
            office.machine.office_time = lambda: NOW + timedelta(seconds=LOCK_SECONDS)
            assert not office.terminal.is_locked
        assert (await read(office)).get("1") == before.get("1")
        assert not office.terminal.is_locked
        await change(office)
        assert await read(office) == wanted


async def test_after_one_cut_the_same_visit_unlocks():
    office = staffed("lock_never_ends")
    office.terminal.after_command = lambda command: command == terminal.DATA
    with pytest.raises(Failure):
        await write(office, person("5"))
    assert not office.terminal.is_locked


async def test_a_read_shows_that_an_accepted_write_did_nothing():
    async with store_of(staffed("ignore_writes")) as store:
        before = await store.read_users(None)
        await store.write_users([store.fitted(person("5")).user])
        await store.remove_user("2")
        assert await store.read_users(None) == before
