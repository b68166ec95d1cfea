"""The hub's commands on the people on machines, with a PC and simulated machines."""

from functools import partial

import anyio
import pytest
from msgspec import convert

from punchlog.adapters.simulators.zkteco.terminal import ERASE_PUNCHES, terminal_of
from punchlog.events.failures import UsageError
from punchlog.events.protocol import Command
from punchlog.pipeline.hub import requests
from punchlog.pipeline.machine_users import requests as on_machines
from punchlog.pipeline.machine_users.files import UserFiles
from punchlog.pipeline.machine_users.requests import ChangeOnMachines, CopyPerson, CountUsers
from punchlog.pipeline.people.requests import SavePerson
from punchlog.pipeline.runtime.requests import ClearLog
from punchlog.stages.hub.people_commands import GroupPart
from punchlog.stages.people.changes import PersonChange
from tests.pipeline.hub.support import new_pc, office, on_a_hub
from tests.pipeline.hub.test_published import check_all, tap

PIN, CARD = "97531", "86420864"


def pc_with_two_doors():
    pc = new_pc()
    front, back = pc.install(), pc.install()
    front.users, back.users = {}, {}
    terminal_of(front).enrol("0042", "Asha Rao", pin=PIN, card=CARD, fingers=2)
    for door in (front, back):
        terminal_of(door).enrol("1", "Bala Iyer", role="admin", fingers=1)
    return pc, front, back


async def join(hub, pc):
    await hub.join(pc)
    await anyio.sleep(200)


async def answers(hub, group):
    await anyio.sleep(45)
    return convert((await hub.do(requests.ShowGroup(group))).data["parts"], list[GroupPart])


async def ask(hub, request):
    """Returns the one PC's answer, which for a write is its plan."""
    [part] = await answers(hub, (await hub.do(requests.ThroughPcs("", request))).data["group"])
    return part


async def go_ahead(hub, plan):
    await hub.do(requests.GoAhead(plan.command.group, [plan.command.id]))
    [part] = await answers(hub, plan.command.group)
    return part


async def write(hub, request):
    done = await go_ahead(hub, await ask(hub, request))
    assert done.state == "done", done.outcome


def counts(hub, machine):
    found = hub.company().journals[machine.serial].state.users.credentials
    return {staff: (each.role, each.fingers, each.cards) for staff, each in found.items()}


@on_a_hub
async def test_a_person_is_planned_written_and_counted_and_no_secret_reaches_the_hub(hub):
    (pc, front, back), seen = pc_with_two_doors(), tap(hub)
    async with hub.running(), pc.running():
        await join(hub, pc)
        await ask(hub, CountUsers())
        assert counts(hub, front) == {"0042": ("user", 2, 1), "1": ("admin", 1, 0)}

        plan = await ask(hub, CopyPerson("Asha", "Door 1", ()))
        assert "Door 2: add Asha Rao (0042)" in plan.outcome.lines[0] and "0042" not in back.users
        assert (await go_ahead(hub, plan)).state == "done"
        assert counts(hub, back)["0042"] == ("user", 2, 1)
        with pytest.raises(UsageError, match="carried out already"):
            await go_ahead(hub, plan)

        await hub.do(requests.ForCompany("", SavePerson(PersonChange(number="9", name="Mira"))))
        await write(hub, ChangeOnMachines(kind="add", person="9", machines=("Door 2",)))
        assert (back.users["9"], "9" in front.users) == ("Mira", False)
        renamed = PersonChange(name="Asha Sen")
        change = partial(ChangeOnMachines, person="42", machines=())
        await write(hub, change(kind="change", change=renamed, role="admin"))
        assert front.users["0042"] == back.users["0042"] == "Asha Sen"
        assert counts(hub, front)["0042"] == ("admin", 2, 1)
        await write(hub, ChangeOnMachines(kind="remove", person="9", machines=()))
        assert "9" not in back.users and "9" not in counts(hub, back)
        assert not pc.app.system_log.state.people.saved

        audit = [each["text"] for each in (await hub.do(requests.Show("audit"))).data["audit"]]
        assert f"Asked the PC Desk: Add a person to machines (Mira, 9 on {back.serial})" in audit
    check_all(seen)
    sent = b"".join(each[2] + each[4] for each in seen)
    assert CARD.encode() not in sent and f'"{PIN}"'.encode() not in sent


@on_a_hub
async def test_a_replaced_machine_is_restored_and_a_leaver_is_destroyed_in_every_backup(hub):
    async def backed_up(machine):
        backup = await UserFiles(pc.app.logs).backup(machine.serial)
        return sorted(each.staff for each in backup.users)

    (pc, front, _), seen = pc_with_two_doors(), tap(hub)
    async with hub.running(), pc.running():
        await join(hub, pc)
        assert (await ask(hub, on_machines.BackUpMachine("Door 1"))).state == "done"
        new = pc.install()
        new.users, table = {}, pc.settings["machine"].pop()
        pc.save_settings()
        del table["name"]
        replaced = await hub.do(requests.ReplaceMachine("Door 1", table))
        assert f"hub machine restore {new.serial}" in " ".join(replaced.lines)
        await anyio.sleep(150)
        await write(hub, on_machines.RestoreMachine(new.serial))
        assert counts(hub, new)["0042"] == ("user", 2, 1)
        assert await backed_up(front) == await backed_up(new) == ["0042", "1"]

        plan = await ask(hub, ChangeOnMachines(kind="remove", person="Asha", machines=()))
        assert await backed_up(front) == ["0042", "1"]
        pc.host(new).is_up = False
        await go_ahead(hub, plan)
        await anyio.sleep(120)
        assert await backed_up(front) == await backed_up(new) == ["1"]
        [desk] = hub.hub.fleet.connectors.values()
        people = hub.hub.view_of(desk).health_of(hub.hub.fleet.machine(new.serial)).people
        assert people.is_backup_on and [(e.kind, e.staff) for e in people.changes] == [
            ("remove", "0042")
        ]
        cancelled = await ask(hub, on_machines.CancelUserChanges(new.serial))
        assert "Cancelled 1 change" in cancelled.outcome.lines[0]
        await ask(hub, on_machines.StopMachineBackup(front.serial))
        assert await UserFiles(pc.app.logs).backup(front.serial) is None
    check_all(seen)


@on_a_hub
async def test_a_log_is_cleared_once_and_neither_late_nor_again_after_a_crash(hub):
    pc, front, _ = pc_with_two_doors()
    erased = []

    def kill_at_the_second(command):
        if command == ERASE_PUNCHES:
            erased.append(command)
            if len(erased) == 2:
                pc.kill()

    terminal_of(front).after_command = kill_at_the_second
    async with hub.running():
        async with pc.running():
            await join(hub, pc)
            front.punch("1")
            await write(hub, ClearLog("Door 1"))
            assert (len(erased), len(front.records)) == (1, 0)
            front.punch("0042")
            late, crashing = await ask(hub, ClearLog("Door 1")), await ask(hub, ClearLog("Door 1"))
            await go_ahead(hub, crashing)
        front.punch("1")
        async with pc.running():
            await anyio.sleep(120)
            [interrupted] = await answers(hub, crashing.command.group)
        await go_ahead(hub, late)
        await anyio.sleep(15 * 60)
        async with pc.running():
            await anyio.sleep(120)
            [expired] = await answers(hub, late.command.group)
        assert "has not done it again" in interrupted.outcome.lines[0]
        assert (expired.state, len(erased), len(front.records)) == ("expired", 2, 1)
        assert await hub.staff() == ["0042", "1", "1"]


@on_a_hub
async def test_what_cannot_be_done_is_refused_by_name(hub):
    async def refusal(request):
        with pytest.raises(UsageError) as refused:
            await hub.do(requests.ThroughPcs("", request))
        return str(refused.value)

    async with hub.running():
        new, far, old = [await office(hub, f"{e}1", branch=e) for e in ("New", "Far", "Old")]
        direct = {"serial": "D1", "brand": "adms", "path": "direct", "branch": "New"}
        await hub.do(requests.SaveMachine(direct))
        await hub.do(requests.ForCompany("", SavePerson(PersonChange(number="9", name="Mira"))))
        for each in (new, far):
            await each.beat(can_write_people=True)
        await old.beat(version="0.0.9")
        add = partial(ChangeOnMachines, kind="add", person="9")
        assert "D1 sends straight to the hub" in await refusal(add(machines=("D1",)))
        assert "Old desk, the PC of Old1, runs punchlog 0.0.9" in await refusal(ClearLog("Old1"))
        assert "No PIN or card" in await refusal(add(machines=(), pin="1234"))
        assert "Far1 has another PC" in await refusal(CopyPerson("9", "New1", ("Far1",)))
        assert "on another PC" in await refusal(on_machines.RestoreMachine("New1", "Far1"))
        with pytest.raises(UsageError, match="no such command"):
            await hub.do(requests.GiveCommand(new.id, Command("x", "clear_log", machine="New1")))
        assert not hub.hub.fleet.commands

        asked = await hub.do(requests.ThroughPcs("", add(machines=())))
        ids = dict(asked.data["commands"])
        assert len(asked.warnings) == 2 and ids.keys() == {new.id, far.id}
        with pytest.raises(UsageError):
            await hub.do(requests.GoAhead(asked.data["group"], list(ids.values())))
        for each in (new, far):
            await each.call("POST", f"/v1/commands/{ids[each.id]}/result", {"ok": True})
        written = await hub.do(requests.GoAhead(asked.data["group"], [ids[new.id]]))
        assert [pc for pc, _ in written.data["commands"]] == [new.id]


@on_a_hub
async def test_a_leaver_who_is_still_on_a_machine_needs_attention(hub):
    def leavers():
        return hub.attention().count("leavers_on_machine")

    pc, *_ = pc_with_two_doors()
    async with hub.running(), pc.running():
        await join(hub, pc)
        await ask(hub, CountUsers())
        assert leavers() == 0
        leaving = SavePerson(PersonChange(left=f"{pc.ago(days=2):%F}"), "0042")
        await hub.do(requests.ForCompany("", leaving))
        assert leavers() == 1
        await write(hub, ChangeOnMachines(kind="remove", person="0042", machines=()))
        await anyio.sleep(120)
        assert leavers() == 0
