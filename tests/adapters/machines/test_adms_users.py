"""People are read from an ADMS machine and written to it, and none of its traps harms them."""

from contextlib import asynccontextmanager
from datetime import datetime
from itertools import count

import anyio
import httpx
import pytest
from fingerprint_attendance.testing import FIRMWARE, ADMSDeviceSimulator
from msgspec.structs import replace

from punchlog.adapters.machines.adms import relay, user_exchange
from punchlog.adapters.machines.adms.messages import AdmsRequest
from punchlog.adapters.machines.adms.protocol import AdmsProtocol
from punchlog.adapters.simulators import adms_people
from punchlog.adapters.simulators.adms import AdmsDevice, ServerReply, enrol, people_of
from punchlog.adapters.simulators.machine import SimulatedMachine
from punchlog.events.failures import Failure, Kind
from punchlog.events.machine_users import MachineUser, Template
from punchlog.events.settings import Machine
from tests.adapters.machines.pushing import FakeInbox, running, until
from tests.adapters.machines.test_adms_relay import DjangoStyleClient

pytestmark = pytest.mark.anyio

SERIAL = "TEST000000001"
FINGERS = (
    Template("finger", 0, b"\0left\xff\n", "zkteco-10"),
    Template("finger", 9, b"right", "zkteco-10", is_duress=True),
)
MIRA = MachineUser(staff="42", name="Mīra", pin="7391", cards=("123456789",), templates=FINGERS)


class Office:
    """A machine with one administrator. It calls without pause, on a clock of its own."""

    def __init__(self, *faults):
        self.machine = SimulatedMachine(SERIAL, faults=set(faults))
        fingers = [b"Ann 1", b"Ann 2"]
        enrol(self.machine, "7", "Ann", role="admin", pin="1234", card="900", fingers=fingers)
        self.machine.punch("7")
        self.inbox = FakeInbox(Machine("adms", SERIAL, zone="UTC"))
        self.adms, self.device = AdmsProtocol(self.inbox), AdmsDevice(self.machine)
        self.is_on, self.replies = True, b""
        self.tamper = lambda request: request

    async def keep_calling(self):
        now = 0
        while True:
            await anyio.lowlevel.checkpoint()
            if self.is_on and (request := self.device.next_request(now)):
                request = self.tamper(request)
                call = AdmsRequest(request.method, request.target, "10.0.0.9", request.body)
                reply = await self.adms.answer(call)
                self.replies += reply.body
                if self.is_on:
                    self.device.take(ServerReply(reply.status, reply.body), now)
                if not self.device.next_request(now):
                    await anyio.lowlevel.checkpoint()
            else:
                now += 10

    @asynccontextmanager
    async def store(self):
        with anyio.fail_after(20):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self.keep_calling)
                await self.polls(3)
                yield self.inbox.user_stores[SERIAL]
                tasks.cancel_scope.cancel()

    async def polls(self, number):
        for _ in range(number * 20):
            await anyio.lowlevel.checkpoint()


async def everyone(store, *needed):
    return {user.staff: user for user in (await store.read_users(None, needed)).users}


async def write(store, *users):
    await store.read_users((), [user.staff for user in users])
    fitted = [store.fitted(user).user for user in users]
    await store.write_users(fitted)
    return fitted


@pytest.mark.parametrize(
    "fault", ["none", "old_firmware", "templates", "biodata", "late_uploads", "no_listing"]
)
async def test_a_person_is_added_renamed_and_removed_and_nobody_else_changes(fault):
    office = Office(fault)
    async with office.store() as store:
        ann = (await everyone(store, "7"))["7"]
        assert (ann.role, ann.pin, ann.cards, ann.fingers) == ("admin", "1234", ("900",), 2)
        assert ann.templates[1] == Template("finger", 1, b"Ann 2", "zkteco-10")
        [mira] = await write(store, MIRA)
        assert (mira.templates, mira.cards, mira.pin) == (FINGERS, MIRA.cards, MIRA.pin)
        mira = replace(mira, faces=0)
        assert await everyone(store, "7", "42") == {"7": ann, "42": mira}
        await write(store, replace(mira, name="Mira", templates=()))
        renamed = replace(mira, name="Mira", record=mira.record.replace("ī".encode(), b"i"))
        assert await everyone(store, "7", "42") == {"7": ann, "42": renamed}
        await store.remove_user("42")
        await store.remove_user("42")
        assert await everyone(store, "7") == {"7": ann}
    assert b"CLEAR" not in office.replies
    for secret in ("1234", "7391", "123456789", "900", "Ann 1", "QW5uID"):
        assert secret not in office.inbox.everything_kept()


async def test_many_people_go_in_replies_that_the_machine_can_hold_while_punches_flow():
    def punch(request):
        if "getrequest" in request.target and len(office.machine.records) < 30:
            office.machine.punch(str(len(office.machine.records)))
        return request

    office = Office()
    finger = (Template("finger", 3, b"x" * 1200, "zkteco-10"),)
    async with office.store() as store:
        office.tamper = punch
        await write(store, *(MachineUser(staff=str(n), templates=finger) for n in range(10, 220)))
        assert len(office.inbox.punches) > 10
        assert [user.templates for user in (await everyone(store)).values()][1:] == [finger] * 210
        some = (await store.read_users(["10"])).users
    assert [user.staff for user in some if user.templates] == ["10"]
    assert {user.fingers for user in some[1:]} == {1}


async def test_an_empty_machine_is_told_from_one_that_ignores_the_query():
    office = Office("ignores_queries")
    async with office.store() as store:
        assert not (await store.read_users(None)).is_whole
        assert store.fitted(MIRA).user is None
        for call in (store.read_users((), ["7"]), store.remove_user("7")):
            with pytest.raises(Failure) as caught:
                await call
            assert caught.value.kind == Kind.UNSUPPORTED_FIRMWARE
        office.machine.users.clear()
        table = await store.read_users(None)
    assert (table.users, table.is_whole) == ([], True)


async def test_a_machine_that_cannot_list_everyone_gives_those_who_are_needed():
    office = Office("no_listing")
    enrol(office.machine, "8", "Bo")
    enrol(office.machine, "9", "Cy")
    people_of(office.machine).faces = 1
    async with office.store() as store:
        table = await store.read_users((), ["8", "42"])
        assert store.fitted(MIRA).user
        assert store.fitted(MachineUser(staff="9")).user is None
    assert ({user.staff for user in table.users}, table.is_whole) == ({"7", "8"}, False)
    assert table.not_given == ("faces",)


@pytest.mark.parametrize("line", [b"USER PIN=8", b"FP PIN=7\tFID=1"])
async def test_a_list_that_comes_short_is_a_failure(line):
    office = Office()
    enrol(office.machine, "8", "Bo")
    office.tamper = lambda request: request._replace(body=request.body.replace(line, b"X"))
    async with office.store() as store:
        with pytest.raises(Failure, match=r"counts 2 \w+, and sent 1"):
            await store.read_users(None)


async def test_a_cut_at_each_request_harms_nobody_and_nothing_is_handed_out_later(monkeypatch):
    def cut(request):
        office.is_on = next(steps_left) > 0
        return request

    for step in count():
        office, steps_left = Office(), count(step, -1)
        async with office.store() as store:
            ann, mira = (await everyone(store))["7"], store.fitted(MIRA).user
            office.tamper = cut
            monkeypatch.setattr(user_exchange, "PATIENCE_SECONDS", 0.03)
            try:
                await store.write_users([mira])
            except Failure as failure:
                kind = failure.kind
            else:
                kind = None
            monkeypatch.undo()
            office.device.restart()
            office.tamper, office.is_on, office.replies = lambda request: request, True, b""
            await office.polls(5)
            assert b"DATA" not in office.replies
            assert (await everyone(store))["7"] == ann
            await store.write_users([mira])
            assert await everyone(store) == {"7": ann, "42": replace(mira, faces=0)}
        if kind is None:
            break
        assert kind == Kind.CONNECT_TIMEOUT
    assert step >= 4


async def test_a_cancelled_attempt_leaves_no_command_and_a_closed_relay_fails_the_next():
    office = Office()
    async with office.store() as store:
        await store.read_users(())
        office.is_on = False
        with anyio.move_on_after(0.01):
            await store.write_users([store.fitted(MIRA).user])
        office.is_on = True
        await office.polls(5)
        assert list(office.machine.users) == ["7"]
        office.adms.close()
        assert office.inbox.user_stores == {}
        with pytest.raises(Failure, match="no longer"):
            await store.read_users(())


async def test_no_text_can_add_a_field_or_a_command_or_name_everyone():
    office = Office()
    name = "A\tPri=14\nC:1:DATA DELETE USERINFO"
    odd = MachineUser(staff="8", name=name, pin="1\tPri=14", cards=("1\n",))
    async with office.store() as store:
        for staff in ("", " ", "\t", "7\nC:1:CLEAR LOG"):
            with pytest.raises(ValueError, match="staff number"):
                await store.remove_user(staff)
        with pytest.raises(ValueError, match="staff number"):
            await store.write_users([])
        await write(store, odd)
        assert len(store.fitted(odd).losses) == 3
        assert store.fitted(MachineUser(staff="7\tPri=0")).user is None
    assert office.machine.users == {"7": "Ann", "8": "A Pri=14 C:1:DATA DELET"}
    details = people_of(office.machine).details["8"]
    assert details == {"Pri": "0", "Passwd": "", "Card": "", "Grp": "1"}
    adms_people.run(office.machine, "DATA DELETE USERINFO PIN=")
    assert office.machine.users == {}


async def test_007_is_never_taken_for_7():
    office = Office("numbers_only")
    async with office.store() as store:
        await store.remove_user("007")
        await store.read_users(())
        assert store.fitted(MachineUser(staff="007")).user is None
        with pytest.raises(Failure, match="may take this staff number for 8"):
            await write(store, MachineUser(staff="08", name="Al"), MachineUser(staff="8", name="B"))
    assert office.machine.users == {"7": "Ann", "8": "B"}


async def test_a_change_keeps_the_group_a_disabled_flag_and_the_bytes_of_a_name():
    office = Office()
    enrol(office.machine, "8", "\udce3\udccd")
    details = people_of(office.machine).details
    kept = details["8"] = details["8"] | {"Pri": "1", "Grp": "100", "TZ": "0001"}
    async with office.store() as store:
        blocked = (await everyone(store))["8"]
        await write(store, replace(blocked, pin="5", record=b"", record_form=""))
    assert (blocked.role, office.machine.users["8"]) == ("user", "\udce3\udccd")
    assert details["8"] == kept | {"Passwd": "5"}
    # On old firmware the same privilege would make an administrator.
    old = Office("old_firmware")
    async with old.store() as store:
        await write(store, blocked, replace(MIRA, role="admin"))
        assert "the role of admin" in store.fitted(replace(MIRA, role="admin")).losses[0]
    assert [each["Pri"] for each in people_of(old.machine).details.values()] == ["1", "0", "0"]


@pytest.mark.parametrize(("role", "privilege"), [("admin", 1), ("user", 0)])
async def test_old_firmware_is_understood_when_the_relay_missed_its_handshake(role, privilege):
    office = Office("old_firmware")
    people_of(office.machine).details["7"]["Pri"] = str(privilege)
    async with office.store():
        office.adms, office.inbox.time = AdmsProtocol(office.inbox), None
        await office.polls(3)
        store = office.inbox.user_stores[SERIAL]
        await write(store, MIRA)
        users = await everyone(store)
    assert (users["7"].role, users["42"].templates) == (role, FINGERS)


async def test_what_does_not_fit_or_is_refused_is_named():
    office = Office()
    people_of(office.machine).users_max = 2
    foreign = (Template("finger", 0, b"older", "zkteco-9"), Template("face", 0, b"face", "any"))
    damaged = replace(MIRA, templates=(Template("finger", 0, b"x", "zkteco-10"),))
    async with office.store() as store:
        with pytest.raises(Failure, match=r"43 \(code -1\), finger 1 of 42 \(code -11\)"):
            await write(store, damaged, MachineUser(staff="43", templates=FINGERS))
        fitted = store.fitted(replace(MIRA, cards=("900", "05", "6", "7"), templates=foreign))
    assert (fitted.user.cards, fitted.user.templates) == (("6",), ())
    lost = [loss.partition(",")[0] for loss in fitted.losses]
    assert lost == ["a card", "a card", "a card", "1 finger", "1 face"]


async def test_an_access_controller_is_refused_by_name():
    async with Office("access").store() as store:
        with pytest.raises(Failure, match="access controller"):
            await store.read_users(None)


@pytest.mark.parametrize("firmware", sorted(FIRMWARE))
async def test_the_simulator_of_django_fingerprint_attendance_applies_what_we_send(firmware):
    async def while_it_polls(work):
        async def run():
            await work
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run)
            while True:
                await anyio.to_thread.run_sync(poll)

    def poll():
        # It ignores queries for users, so its own upload of a user stands in for the answer.
        if "DATA QUERY USERINFO" in device.run_commands(max_rounds=1):
            for staff, user in list(device.users.items()):
                device.push_user(staff, **user)

    inbox = FakeInbox(Machine("adms", SERIAL, zone="UTC"))
    async with running(relay.serve, inbox) as port:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, verify=False) as c:
            device = ADMSDeviceSimulator(DjangoStyleClient(c), serial=SERIAL, firmware=firmware)
            device.users["7"] = {"name": "Ann", "privilege": 14}
            await anyio.to_thread.run_sync(device.handshake)
            await anyio.to_thread.run_sync(device.punch, "7", datetime(2026, 1, 5, 8))
            await anyio.to_thread.run_sync(poll)
            await until(lambda: inbox.user_stores)
            store = inbox.user_stores[SERIAL]
            await while_it_polls(write(store, replace(MIRA, role="manager")))
            assert device.users["42"] == {"name": "Mīra", "privilege": 6}
            assert device.templates == {("42", each.index): each.data for each in FINGERS}
            await while_it_polls(store.remove_user("42"))
    assert (list(device.users), device.templates, len(device.log)) == (["7"], {}, 1)
    assert inbox.user_stores == {}
