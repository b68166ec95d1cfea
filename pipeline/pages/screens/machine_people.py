"""Who is on which machine, and the page of one machine's backup, waiting changes and log."""

from starlette.responses import Response

from punchlog.events.people import Person
from punchlog.pipeline.machine_users import requests
from punchlog.pipeline.pages.lists import page_of
from punchlog.pipeline.pages.screens.machine_source import PeopleMachine
from punchlog.pipeline.pages.screens.plan import ask_for_plan
from punchlog.pipeline.pages.screens.staff_source import StaffSource
from punchlog.pipeline.runtime.requests import ClearLog
from punchlog.stages.hub.access import NotFound
from punchlog.stages.people.finding import person_filter

_BIOMETRIC = (
    "Fingers and faces are biometric data, and the law may need each person's consent before you "
    "keep them. They are kept encrypted on the office's PC, with cards and PINs. They never go in "
    "an export or to a hub, and are destroyed when the person is removed."
)


async def show_everyone(source: StaffSource) -> Response:
    visit, records = source.visit, await source.records()
    machines = [each for each in await source.machine_source().machines() if each.is_active]
    chosen = [each for each in machines if visit.asked("serial") in ("", each.serial)]
    fits, only_admins = person_filter(visit.asked("q")), visit.asked("admins")

    def search() -> list[tuple[str, PeopleMachine, str, object]]:
        rows = [
            (name, machine, staff, has)
            for machine in chosen
            for staff, has in machine.users.items()
            if not only_admins or (has and has.role != "user")
            if fits(Person("", staff, name := machine.state.profile.names.get(staff, "")))
        ]
        return sorted(rows, key=lambda row: (not row[0], row[0].casefold(), row[1].name))

    rows = await source.run(search)
    return visit.show(
        "people_on_machines",
        source=source,
        person_named=records.staff.person_named,
        machine_choices=[(each.serial, each.name) for each in machines],
        can_read=any(not each.why_not for each in chosen),
        uncounted=[e.name for e in chosen if not (e.why_not or e.state.users.counted_at)],
        left_out=[each.why_not for each in chosen if each.why_not],
        shown=page_of(visit, rows, len(rows)),
    )


async def read_now(source: StaffSource) -> None:
    serial = source.visit.asked("serial")
    await source.machine_source().do(requests.CountUsers((serial,) if serial else ()))


def _named(source: StaffSource, machines: list[PeopleMachine]) -> PeopleMachine:
    for each in machines:
        if each.serial == source.visit.asked("serial"):
            return each
    raise NotFound("There is no such machine.")


async def _machine(source: StaffSource) -> PeopleMachine:
    return _named(source, await source.machine_source().machines())


async def show_machine(source: StaffSource) -> Response:
    machines = await source.machine_source().machines()
    machine = _named(source, machines)
    others = (
        e
        for e in machines
        if e is not machine and e.pc in (machine.pc, "") and e.state.profile.names
    )
    return source.visit.show(
        "machine_people",
        source=source,
        machine=machine,
        biometric=_BIOMETRIC,
        sources=[(e.serial, f"{e.name} ({e.serial})") for e in (machine, *others)],
    )


async def back_up(source: StaffSource) -> None:
    machine = await _machine(source)
    if not (machine.status and machine.status.is_backup_on):
        title = f"Back up the people on {machine.name} each day?"
        source.visit.confirm(title, _BIOMETRIC, "Turn it on")
    await source.machine_source().do(requests.BackUpMachine(machine.serial))


async def forget_lost(source: StaffSource) -> None:
    machine = await _machine(source)
    source.visit.confirm(
        "Let the lost people go?",
        f"What the backup has of those whom {machine.name} has lost will be destroyed. They would "
        "have to enrol again.",
        "Let them go",
    )
    await source.machine_source().do(requests.BackUpMachine(machine.serial, forgets_lost=True))


async def stop_backup(source: StaffSource) -> None:
    machine = await _machine(source)
    source.visit.confirm(
        f"Destroy the backup of {machine.name}?",
        "It is no longer made, and all the fingers, faces, cards and PINs in it are destroyed. The "
        "machine keeps its own.",
        "Destroy the backup",
    )
    await source.machine_source().do(requests.StopMachineBackup(machine.serial))


async def cancel_changes(source: StaffSource) -> None:
    machine = await _machine(source)
    source.visit.confirm(
        f"Cancel the changes that wait for {machine.name}?",
        "None of them will be made. Anyone who was to be removed can still use the machine.",
        "Cancel the changes",
    )
    await source.machine_source().do(requests.CancelUserChanges(machine.serial))


async def restore(source: StaffSource) -> str:
    serial, whose = (await _machine(source)).serial, source.visit.form["source"]
    return await ask_for_plan(source, requests.RestoreMachine(serial, whose))


async def clear_log(source: StaffSource) -> str:
    return await ask_for_plan(source, ClearLog((await _machine(source)).serial))
