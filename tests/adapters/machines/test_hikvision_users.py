"""People are read from a Hikvision terminal and written to it, and none of its traps harms them."""

import json
from contextlib import asynccontextmanager
from itertools import count

import httpx
import pytest
from msgspec.structs import replace

from punchlog.adapters.machines.hikvision import user_store
from punchlog.adapters.simulators import hikvision_people
from punchlog.adapters.simulators.hikvision import enrol, people_of
from punchlog.events.failures import Failure, Kind
from punchlog.events.machine_users import MachineUser, SupportsUsers, Template
from tests.adapters.machines.web_machines import Office

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("no_waits")]

FINGERS = (
    Template("finger", 0, b"\0left\xff", "hikvision"),
    Template("finger", 9, b"right", "hikvision", is_duress=True),
)
FACE = Template("face", 0, b"a face", "hikvision-DS-SIMULATED")
MIRA = MachineUser(
    staff="007", name="Mīra", role="admin", pin="7391", cards=("5551",), templates=(*FINGERS, FACE)
)


@pytest.fixture(autouse=True)
def quick_progress(monkeypatch):
    monkeypatch.setattr(user_store, "PROGRESS_SECONDS", (0, 0, 0))


def staffed(*faults):
    office = Office("hikvision", *faults)
    details = {"role": "admin", "pin": "1234", "card": "900", "face": b"Ann's face"}
    enrol(office.machine, "7", "Ann", fingers=[b"Ann 1", b"Ann 2"], **details)
    return office


@asynccontextmanager
async def store_of(office):
    async with office.reader() as reader:
        assert isinstance(reader, SupportsUsers)
        yield reader.user_store()


async def everyone(store):
    return {user.staff: user for user in (await store.read_users(None)).users}


async def write(store, *users):
    await store.read_users(())
    fitted = [store.fitted(user).user for user in users]
    await store.write_users(fitted)
    return fitted


QUIRKS = ["setup_only", "no_setup", "slow_fingers", "one_finger_a_reply", "short_pages"]


@pytest.mark.parametrize("fault", [*QUIRKS, "old_firmware", "single_use_nonce"])
async def test_a_person_is_added_renamed_and_removed_and_nobody_else_changes(fault):
    office = staffed(fault)
    for staff in range(20, 31):
        enrol(office.machine, str(staff), "Other", card=f"1{staff}", face=b"%d" % staff)
    async with store_of(office) as store:
        before = await everyone(store)
        assert [len(user.templates) for user in before.values()] == [3, *[1] * 11]
        [mira] = await write(store, MIRA)
        assert (mira.templates, mira.cards, mira.pin) == (MIRA.templates, MIRA.cards, MIRA.pin)
        assert await everyone(store) == before | {"007": mira}
        await write(store, replace(mira, name="Mira", templates=()))
        assert await everyone(store) == before | {"007": replace(mira, name="Mira")}
        await store.remove_user("007")
        await store.remove_user("007")
        assert await everyone(store) == before


async def test_a_machine_is_restored_to_another_over_sockets():
    old, new = staffed(), Office("hikvision")
    people_of(old.machine).details["7"] |= {"userType": "blackList", "belongGroup": "3"}
    people_of(old.machine).cards["900"]["cardType"] = "hijackCard"
    async with store_of(old) as store:
        saved = await everyone(store)
    with new.on_sockets():
        async with store_of(new) as store:
            await write(store, *saved.values())
            assert await everyone(store) == saved
    assert people_of(new.machine).details == people_of(old.machine).details
    assert people_of(new.machine).cards == people_of(old.machine).cards
    async with store_of(Office("hikvision", "no_block_list")) as store:
        await store.read_users(())
        assert store.fitted(saved["7"]).user is None


@pytest.mark.parametrize("is_applied", [True, False])
async def test_a_cut_at_each_request_harms_nobody_and_another_try_finishes(is_applied, monkeypatch):
    real = Office.machine_transport

    def transport(office):
        inner = real(office)

        async def handle(request):
            office.left -= 1
            if office.left < 0:
                if is_applied and office.left == -1:
                    await inner.handle_async_request(request)
                raise httpx.ReadError("cut")
            return await inner.handle_async_request(request)

        return httpx.MockTransport(handle)

    monkeypatch.setattr(Office, "machine_transport", transport)
    for step in count():
        office = staffed("slow_fingers")
        office.left = 999
        async with store_of(office) as store:
            ann, mira = (await everyone(store))["7"], store.fitted(MIRA).user
            office.left = step
            try:
                await store.write_users([mira])
                break
            except Failure:
                office.left = 999
            assert (await everyone(store))["7"] == ann
            await store.write_users([mira])
            assert await everyone(store) == {"7": ann, "007": mira}
    assert step == 12


@pytest.mark.parametrize(
    ("fault", "reason"), [("refuses_fingers", "status 5"), ("slow_fingers", "7 has that finger")]
)
async def test_a_finger_refused_inside_a_200_fails_once_the_rest_is_written(fault, reason):
    office = staffed(fault)
    mira = replace(MIRA, templates=(Template("finger", 0, b"Ann 1", "hikvision"), FACE))
    async with store_of(office) as store:
        with pytest.raises(Failure, match=f"finger 1 of 007 .*{reason}"):
            await write(store, mira, MachineUser(staff="8"))
    assert list(office.machine.users) == ["7", "007", "8"]
    assert "007" in people_of(office.machine).faces


@pytest.mark.parametrize("fault", ["setup_only", "no_setup"])
async def test_a_full_machine_names_who_was_left_out(fault):
    office = staffed(fault)
    people_of(office.machine).users_max = 1
    async with store_of(office) as store:
        with pytest.raises(Failure, match=r"007 .*full"):
            await write(store, MIRA)


async def test_the_request_that_erases_everyone_is_never_sent():
    office = staffed("no_user_delete")
    async with store_of(office) as store:
        with pytest.raises(Failure) as caught:
            await store.remove_user("7")
    assert (caught.value.kind, office.machine.users) == (Kind.UNSUPPORTED_FIRMWARE, {"7": "Ann"})
    hikvision_people.answer(office.machine, "PUT", "AccessControl/UserInfoDetail/Delete", {}, None)
    assert office.machine.users == {}


async def test_nothing_is_sent_for_an_empty_staff_number_or_list():
    office = staffed()
    office.tamper = lambda request, response: pytest.fail("A request was sent.")
    async with store_of(office) as store:
        for call in (
            store.remove_user(""),
            store.remove_user(" "),
            store.write_users([]),
            store.write_users([MachineUser(staff="")]),
        ):
            with pytest.raises(ValueError, match="staff number"):
                await call


@pytest.mark.parametrize("key", ["UserInfo", "CardInfo", "MatchList", "FingerPrintList"])
async def test_a_list_that_comes_short_is_a_failure(key):
    def drop_last(request, response):
        if response.headers["content-type"] != "application/json":
            return response
        document = json.loads(response.read())
        for page in (document, *document.values()):
            if isinstance(page, dict) and isinstance(page.get(key), list):
                page[key].pop()
        return httpx.Response(response.status_code, stream=httpx.ByteStream(dumps(document)))

    def dumps(document):
        return json.dumps(document).encode()

    office = staffed()
    office.tamper = drop_last
    async with store_of(office) as store:
        with pytest.raises(Failure, match=r"came short|fewer"):
            await store.read_users(None)


async def test_what_does_not_fit_is_named_and_never_changed():
    office = staffed("no_fingers")
    people_of(office.machine).model = "DS-OTHER"
    awkward = replace(MIRA, name="م" * 17, role="manager", pin="123456789", cards=("900", "1" * 21))
    async with store_of(office) as store:
        assert (await store.read_users(None)).not_given == ("fingers",)
        fitted = store.fitted(awkward)
        assert store.fitted(MachineUser(staff="1" * 17)).user is None
        without_card = store.fitted(MachineUser(staff="7"))
    user = fitted.user
    assert (user.name, user.role, user.pin) == ("م" * 16, "user", "")
    assert user.cards == user.templates == ()
    assert [loss.partition(",")[0] for loss in fitted.losses] == [
        *("the end of the name", "the role of manager", "the PIN", "a card", "a card"),
        *("2 fingers", "1 face"),
    ]
    assert "123456789" not in repr(fitted)
    assert without_card.user.cards == ("900",)
    assert "removal of 1 card" in without_card.losses[0]


async def test_a_pin_that_the_machine_hides_survives_a_change():
    office = staffed("hides_pins")
    async with store_of(office) as store:
        table = await store.read_users(())
        await write(store, replace(table.users[0], name="Anna"))
    assert (table.not_given, table.users[0].templates, table.users[0].fingers) == (("PINs",), (), 2)
    details = people_of(office.machine).details["7"]
    assert (office.machine.users["7"], details["password"]) == ("Anna", "1234")
    assert details["localUIRight"]


async def test_a_newcomer_never_inherits_a_face_that_was_left_behind():
    office = staffed()
    people_of(office.machine).faces["8"] = b"a leaver"
    async with store_of(office) as store:
        with pytest.raises(Failure, match="left at that number"):
            await write(store, MachineUser(staff="8"))
    assert "8" not in office.machine.users
