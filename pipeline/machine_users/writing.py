"""Makes the changes that wait for a machine, and its daily backup.

A change is logged before it is tried, and ends only once it has been read back. So a machine that
is off gets it later, and after a crash it is planned again from what the machine then has.
"""

from collections.abc import Collection
from datetime import timedelta

from msgspec.structs import replace

from punchlog.events.facts import Event
from punchlog.events.failures import Failure, Kind, StorageError
from punchlog.events.machine_users import MachineUser, UserTable
from punchlog.events.settings import Machine
from punchlog.events.user_changes import UserAccessFailed, UserChangeEnded, UserChangeWanted
from punchlog.pipeline.machine_users.access import OpenMachine, leaver_test, open_machine
from punchlog.pipeline.machine_users.files import UserFiles
from punchlog.pipeline.reading.collecting import collect_punches
from punchlog.pipeline.runtime.logs import MachineSet
from punchlog.stages.features.machine_users import is_backup_due
from punchlog.stages.machine_users import planning
from punchlog.stages.machine_users.planning import Step, WantedChange
from punchlog.stages.state import State

# A machine that sends by itself has no punch left if it said so this lately.
_CAUGHT_UP_WITHIN = timedelta(minutes=10)


async def want(machines: MachineSet, machine: Machine, change: WantedChange, by: str) -> str:
    """Records a wanted change, and returns its id. Raises `Failure`."""
    logs, journal = machines.logs, await machines.journal_of(machine)
    change_id = logs.new_id()
    async with machines.user_files_lock:
        await UserFiles(logs).save_change(change_id, change)
        await journal.commit(UserChangeWanted(change_id, change.kind, change.staff, by))
    return change_id


async def plan_now(machines: MachineSet, machine: Machine, change: WantedChange) -> list[Step]:
    """Returns what a change would do to the machine as it is now. Raises `Failure`."""
    async with machines.user_visits[machine.serial], open_machine(machines, machine) as opened:
        table = await opened.read(change.with_templates, change.staff)
        return planning.plan(change, table, opened.store.fitted)


async def catch_up(machines: MachineSet, machine: Machine, awaited: str = "") -> list[Step]:
    """Makes the changes that wait, in order, and any backup that is due. Raises `Failure`.

    Returns the steps of the change with the id `awaited`, for which a person is waiting.
    """
    journal, steps = machines.logs.journals[machine.serial], list[Step]()
    async with machines.user_visits[machine.serial]:
        try:
            while journal.state.users.wanted:
                change_id = journal.state.users.wanted[0][1].id
                made = await _make(machines, machine, change_id, is_late=change_id != awaited)
                steps = made if change_id == awaited else steps
            if is_backup_due(journal.state.users, machines.time.utc()) and not awaited:
                async with open_machine(machines, machine) as opened:
                    await opened.back_up(await opened.read_all(), None)
        except StorageError:
            raise
        except Failure as failure:
            event = UserAccessFailed(failure.kind, str(failure))

            def note(state: State, now: object) -> list[Event]:
                return [] if state.users.failure == event else [event]

            await journal.decide(note)
            raise
    return steps


async def _make(
    machines: MachineSet, machine: Machine, change_id: str, *, is_late: bool
) -> list[Step]:
    """Makes one change, logs how it ended, and returns its steps as they turned out."""
    files, journal = UserFiles(machines.logs), machines.logs.journals[machine.serial]
    if change := await files.change(change_id):
        if change.kind != "remove":
            has_left = leaver_test(machines.logs, machine.serial)
            change = replace(
                change, users=[e for e in change.users if not (is_late and has_left(e.user))]
            )
        try:
            steps = await _write(machines, machine, change) if change.users else []
        except Failure as failure:
            # Trying again would not help, and would hold up the changes after it.
            if failure.kind != Kind.UNSUPPORTED_FIRMWARE:
                raise
            why = (f"the machine does not offer this ({str(failure).rstrip('.')})",)
            steps = [Step("refuse", e.user.staff, e.user.name, why) for e in change.users]
    else:
        why = ("the file with its details is gone",)
        steps = [Step("refuse", staff, "", why) for staff in journal.state.users.wanted[0][1].staff]
    refused = {each.staff: "; ".join(each.notes) for each in steps if each.action == "refuse"}
    await journal.commit(UserChangeEnded(change_id, len(steps) - len(refused), refused, is_late))
    await files.save_change(change_id, None)
    return steps


async def _write(machines: MachineSet, machine: Machine, change: WantedChange) -> list[Step]:
    if change.kind == "remove":
        await _collect(machines, machine)
    async with open_machine(machines, machine) as opened:
        fetched = change.with_templates
        table = await opened.read(fetched, change.staff)
        # An earlier try may have removed them, and stopped before it could say so.
        present = {user.staff for user in table.users}
        if gone := [
            each for each in change.staff if change.kind == "remove" and each not in present
        ]:
            await forget(machines, machine.serial, gone)
        await opened.back_up(table, fetched)
        steps = planning.plan(change, table, opened.store.fitted)
        first = [planning.before_promotion(each) for each in steps if each.user]
        removed = [each.staff for each in steps if each.action == "remove"]
        faults = await _apply(opened, change, first, removed)
        promoted = [
            replace(each.user, templates=())
            for each in steps
            if each.user and planning.is_promotion(each) and each.staff not in faults
        ]
        faults |= await _apply(opened, change, promoted, ())
    return [
        replace(each, action="refuse", notes=(faults[each.staff],))
        if each.staff in faults
        else each
        for each in steps
    ]


async def _apply(
    opened: OpenMachine, change: WantedChange, users: list[MachineUser], removed: Collection[str]
) -> dict[str, str]:
    """Writes and removes people, reads the machine back, and returns what it did not do."""
    if not (users or removed):
        return {}
    refusal = ""
    try:
        if users:
            await opened.store.write_users(users)
    except Failure as failure:
        # The machine has taken what it will, and would refuse the rest again. The read says whose.
        if failure.kind != Kind.REFUSED:
            raise
        refusal = f" ({str(failure).rstrip('.')})"
    for staff in removed:
        await opened.store.remove_user(staff)
    fetched = [user.staff for user in users if user.templates]
    table = await opened.read(fetched, [*change.staff, *removed], removed)
    faults = {staff: why + refusal for staff, why in planning.not_kept(users, table)}
    faults |= _still_there(removed, table)
    await opened.back_up(table, fetched, removed=[each for each in removed if each not in faults])
    return faults


def _still_there(removed: Collection[str], table: UserTable) -> dict[str, str]:
    why = "the machine accepted the removal, and still has them"
    return {user.staff: why for user in table.users if user.staff in removed}


async def _collect(machines: MachineSet, machine: Machine) -> None:
    """Makes sure that the log has the machine's punches, as a removal may erase a person's."""
    if machine.is_read:
        await collect_punches(machines, machine)
        return
    marks = machines.state_of(machine).watermarks
    is_recent = marks.caught_up and abs(machines.time.utc() - marks.caught_up) <= _CAUGHT_UP_WITHIN
    if not is_recent or marks.older_due or marks.rewound:
        raise Failure(Kind.SILENT, "It may still have punches to send, which must come first.")


async def forget(machines: MachineSet, serial: str, staff: Collection[str] = ()) -> None:
    """Destroys what a machine's backup has of these numbers, and of anybody who has left."""
    files, has_left = UserFiles(machines.logs), leaver_test(machines.logs, serial)
    if backup := await files.backup(serial):
        rest = backup.without(lambda user: user.staff in staff or has_left(user))
        if rest != backup:
            await files.save_backup(serial, rest)
            await machines.logs.journals[serial].commit(rest.summary(is_full=False))


async def tidy(machines: MachineSet) -> None:
    """Destroys leavers' entries in every backup, and the details of changes that no longer wait."""
    journals, files = machines.logs.journals, UserFiles(machines.logs)
    for serial, journal in list(journals.items()):
        users = journal.state.users
        if users.backup:
            async with machines.user_visits[serial]:
                await forget(machines, serial)
        if users.wanted and journal.state.profile.removed:
            # A removal that never reached the machine must not be undone by a restore.
            leaving = [s for _, each in users.wanted if each.kind == "remove" for s in each.staff]
            await forget(machines, serial, leaving)
            await journal.commit(*(UserChangeEnded(each.id, 0) for _, each in users.wanted))
    if all(journal.is_open for journal in journals.values()):
        async with machines.user_files_lock:
            waiting = {each.id for j in journals.values() for _, each in j.state.users.wanted}
            for change_id in set(await files.change_ids()) - waiting:
                await files.save_change(change_id, None)
