"""Actions that back up a machine's people, and restore them to it or to its replacement."""

from msgspec.structs import replace

from punchlog.events.failures import UsageError
from punchlog.events.machine_users import MachineUser
from punchlog.events.problems import advise
from punchlog.events.user_changes import MachineBackupSet
from punchlog.events.words import count, people_count
from punchlog.pipeline.machine_users import requests
from punchlog.pipeline.machine_users.access import leaver_test, open_machine
from punchlog.pipeline.machine_users.changing import carry_out, chosen_machines
from punchlog.pipeline.machine_users.files import UserFiles
from punchlog.pipeline.people.workplace import Workplace
from punchlog.pipeline.runtime.logs import Logs, MachineSet
from punchlog.pipeline.runtime.requests import Result
from punchlog.stages.features.machine_users import listed_since_count, people_on
from punchlog.stages.machine_users.backups import MachineBackup
from punchlog.stages.machine_users.planning import WantedChange, WantedUser
from punchlog.stages.state import State


async def back_up(
    place: Workplace, machines: MachineSet, request: requests.BackUpMachine
) -> Result:
    result = Result()
    [machine] = chosen_machines(place, machines, [request.machine], result)
    async with machines.user_visits[machine.serial], open_machine(machines, machine) as opened:
        table = await opened.read_all()
        if not opened.journal.state.users.backup_on_at:
            await opened.journal.commit(MachineBackupSet(True, request.by))
        backup = await opened.back_up(table, None, forgets_lost=request.forgets_lost)
    counts = backup.summary(is_full=True)
    result.lines += [
        f"Backed up {people_count(counts.people)} of {machine.name}, with "
        f"{count(counts.fingers, 'finger')} and {count(counts.faces, 'face')}.",
        "The backup is encrypted, and is made again each day.",
    ]
    result.warnings += (
        f"It lacks {what}, which the machine does not give." for what in backup.not_given
    )
    if not table.is_whole:
        result.add_warning(
            "The machine cannot list its people, so it has only those who are known."
        )
    if backup.lost:
        text = f"The machine has lost {people_count(counts.lost)}, or their fingers or faces."
        result.add_problem(advise(text, "restore_or_forget", serial=machine.serial))
    result.data = {key: getattr(counts, key) for key in ("people", "fingers", "faces", "lost")}
    return result


async def stop_backup(
    place: Workplace, machines: MachineSet, request: requests.StopMachineBackup
) -> Result:
    journal = place.logs.journals[place.serial_of(request.machine)]
    async with machines.user_visits[journal.serial]:
        # The file goes first, so that a crash cannot leave templates that nothing knows of.
        await UserFiles(place.logs).save_backup(journal.serial, None)
        await journal.commit(MachineBackupSet(False, request.by))
    return Result([f"Destroyed the backup of {journal.state.profile.name}, and turned it off."])


async def restore(
    place: Workplace, machines: MachineSet, request: requests.RestoreMachine
) -> Result:
    logs, result = place.logs, Result()
    [machine] = chosen_machines(place, machines, [request.machine], result)
    source = (
        place.serial_of(request.source, "source")
        if request.source
        else _usual_source(logs, machine.serial)
    )
    state, backup = logs.journals[source].state, await UserFiles(logs).backup(source)
    if not (backup and state.users.backup_on_at):
        kept = "Its people's names, cards and PINs are" if backup else "Only its people's names are"
        result.add_warning(
            f"The backup of {source} was not turned on. {kept} known, and fingers and faces must "
            "be enrolled again."
        )
    joiners = _not_in(backup, state)
    if backup and joiners:
        result.add_warning(
            f"The backup lacks {people_count(len(joiners))}, who came after it was made. Only "
            "their numbers and names are written."
        )
    backup = backup or MachineBackup([])
    backup = replace(backup, users=backup.users + joiners)
    result.warnings += (
        f"The backup lacks {what}, which must be enrolled again." for what in backup.not_given
    )
    users = backup.without(leaver_test(logs, source)).users
    leaving = _being_removed(logs, source)
    users = [user for user in users if user.staff not in leaving]
    if not users:
        raise UsageError(
            f"Nobody is known to have been on {source}, so there is nothing to restore."
        )
    if not request.dry_run and state.users.backup_on_at:
        journal = await machines.journal_of(machine)
        if not journal.state.users.backup_on_at:
            await journal.commit(MachineBackupSet(True, request.by))
    change = WantedChange("restore", [WantedUser(user) for user in users])
    result.lines.append(f"From the people of {state.profile.name} ({source}):")
    return await carry_out(machines, {machine: change}, request.by, result, dry_run=request.dry_run)


def _not_in(backup: MachineBackup | None, state: State) -> list[MachineUser]:
    """Returns, by name only, the people on a machine whom its backup does not know of."""
    profile, listed = state.profile, listed_since_count(state) if backup else people_on(state)
    known = {user.staff for user in backup.users} if backup else ()
    return [
        MachineUser(staff=each, name=profile.names.get(each, ""))
        for each in listed
        if each not in known
    ]


def _usual_source(logs: Logs, serial: str) -> str:
    """Returns the machine that this one replaced, unless this one has lost people of its own."""
    own = logs.journals[serial].state.users.backup
    for other, state in logs.states().items():
        if (
            state.profile.removed
            and state.profile.removed.replaced_by == serial
            and not (own and own.lost)
        ):
            return other
    return serial


def _being_removed(logs: Logs, serial: str) -> set[str]:
    wanted = logs.journals[serial].state.users.wanted
    return {staff for _, each in wanted if each.kind == "remove" for staff in each.staff}
