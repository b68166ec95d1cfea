"""Has a company's PCs read and write the people on their machines.

The hub says who the person is. PINs, cards and templates stay on the PC.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from msgspec import to_builtins
from msgspec.structs import replace

from punchlog.events.failures import UsageError
from punchlog.events.fleet import CommandIssued, MachineRow
from punchlog.events.people import Person
from punchlog.events.problems import at_field, combine
from punchlog.events.protocol import SHORT_LENGTH_MAX, Command, CommandPerson
from punchlog.events.settings import Machine
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub.actions.people import workplace_of
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.machine_users import requests as on_machines
from punchlog.pipeline.machine_users.access import why_not_written
from punchlog.pipeline.machine_users.changing import before_and_after, names_of, number_on
from punchlog.pipeline.runtime.requests import ClearLog, Result
from punchlog.stages.hub import connectors, people_commands
from punchlog.stages.hub.access import Actor, resolve_company, resolve_machine
from punchlog.stages.hub.fleet import Fleet
from punchlog.stages.people.staff_list import StaffList

# By PC. Each is given its id, its group and its asker when it is issued.
Commands = dict[str, Command]


def why_not_from_hub(hub: Hub, row: MachineRow) -> str:
    """Returns why the hub cannot have a machine's people read or written, or "" if it can."""
    pc = hub.fleet.connectors.get(row.connector)
    of_brand = why_not_written(Machine(row.brand, row.serial, name=row.name))
    return of_brand or people_commands.why_not_through_pc(row, hub.view_of(pc) if pc else None)


async def through_pcs(hub: Hub, actor: Actor, request: requests.ThroughPcs) -> Result:
    asked, company = request.request, request.company
    if not company and (named := _first_machine(asked)):
        company = resolve_machine(hub.fleet, actor, named).company
    actor = replace(actor, company=resolve_company(hub.fleet, actor, company).id)
    maker = _CommandMaker(hub, actor)
    commands, group = await maker.commands_for(asked), hub.new_id("grp")
    maker.result.data["company"] = actor.company
    return await _issue(hub, actor, group, lambda: commands, maker.result)


async def go_ahead(hub: Hub, actor: Actor, request: requests.GoAhead) -> Result:
    def writes() -> Commands:
        commands = people_commands.writes(hub.overview(actor), request.group, request.shown)
        for pc, command in commands.items():
            for serial in command.person.numbers if command.person else [command.machine]:
                row = resolve_machine(hub.fleet, actor, serial)
                if row.connector != pc:
                    raise UsageError(f"{row.name} has left that PC since the plan was made.")
        return commands

    return await _issue(hub, actor, request.group, writes, Result())


async def show_group(hub: Hub, actor: Actor, request: requests.ShowGroup) -> Result:
    parts = people_commands.resolve_group(hub.overview(actor), request.group)
    return Result(data={"parts": to_builtins(parts)})


async def _issue(
    hub: Hub, actor: Actor, group: str, commands: Callable[[], Commands], result: Result
) -> Result:
    """Gives PCs their commands, all or none. `commands` is called under the fleet's lock."""

    def decide(fleet: Fleet) -> list[CommandIssued]:
        events = []
        for key, command in commands().items():
            pc = fleet.connectors[key]
            command = replace(command, id=hub.new_id("cmd"), group=group, by=actor.name)
            events.append(connectors.issue(fleet, pc, hub.view_of(pc).reports, command, hub.now()))
        return events

    issued = await hub.change(decide)
    result.data |= {"group": group, "commands": [[e.connector, e.command.id] for e in issued]}
    return result


def _first_machine(request: on_machines.MachinesRequest) -> str:
    if isinstance(request, on_machines.CopyPerson):
        return request.source
    if isinstance(request, on_machines.ChangeOnMachines | on_machines.CountUsers):
        return next(iter(request.machines), "")
    return request.serial if isinstance(request, ClearLog) else request.machine


@dataclass
class _CommandMaker:
    """Turns a request into commands for one company's PCs. Its methods raise `UsageError`."""

    hub: Hub
    # Sees only that company.
    actor: Actor
    # Names the machines that "all" leaves out.
    result: Result = field(default_factory=Result)

    async def commands_for(self, request: on_machines.MachinesRequest) -> Commands:
        if isinstance(request, on_machines.ChangeOnMachines):
            return await self._change(request)
        if isinstance(request, on_machines.CopyPerson):
            return await self._copy(request)
        if isinstance(request, on_machines.CountUsers):
            by_pc = _by_pc(self._chosen(request.machines))
            # A command names one machine, or else means all of its PC's.
            return {
                pc: Command("new", "count_users", machine="" if rows[1:] else rows[0].serial)
                for pc, rows in by_pc.items()
            }
        if isinstance(request, on_machines.StopMachineBackup):
            return self._stop_backup(request.machine)
        [row] = self._chosen([_first_machine(request)])
        match request:
            case on_machines.BackUpMachine():
                command = Command("new", "back_up_machine", forget_lost=request.forgets_lost)
            case on_machines.CancelUserChanges():
                command = Command("new", "cancel_changes")
            case on_machines.RestoreMachine():
                source = self._backup_for(row, request.source)
                command = Command("new", "restore_machine", source=source, dry_run=True)
            case ClearLog():
                command = Command("new", "clear_log", dry_run=True)
        return {row.connector: replace(command, machine=row.serial)}

    def _chosen(self, typed: Iterable[str], among: str = "") -> list[MachineRow]:
        """Returns the named machines, or else all that can be written to, of the PC `among`."""
        hub = self.hub
        rows = {(row := resolve_machine(hub.fleet, self.actor, e)).serial: row for e in typed}
        for row in rows.values():
            if why_not := why_not_from_hub(hub, row):
                raise UsageError(at_field("machine", why_not))
        if not rows:
            for row in hub.fleet.machines_in(self.actor.company):
                if row.is_active and among in ("", row.connector):
                    if why_not := why_not_from_hub(hub, row):
                        self.result.warnings.append(why_not)
                    else:
                        rows[row.serial] = row
        if not rows:
            text = "No machine's people can be written to."
            raise UsageError(combine(text, *self.result.warnings))
        return list(rows.values())

    def _stop_backup(self, typed: str) -> Commands:
        """A retired machine's backup is still on its last PC, and can be destroyed too."""
        row = resolve_machine(self.hub.fleet, self.actor, typed)
        if row.is_active:
            self._chosen([row.serial])
        pcs = [pc for pc in self._pcs_that_had({row.serial}) if self._can_take(pc, row.name)]
        if not pcs:
            text = f"No PC that has had {row.name} can be asked."
            raise UsageError(combine(text, *self.result.warnings))
        return {pc: Command("new", "stop_backup", machine=row.serial) for pc in pcs}

    def _pcs_that_had(self, serials: set[str]) -> list[str]:
        fleet = self.hub.fleet
        return [
            pc.id
            for pc in fleet.connectors.values()
            if pc.company == self.actor.company and pc.standing == "confirmed"
            if not serials.isdisjoint(fleet.ever_had.get(pc.id, ()))
        ]

    def _can_take(self, pc: str, machine: str) -> bool:
        view = self.hub.view_of(self.hub.fleet.connectors[pc])
        why_not = people_commands.why_not_by_pc(view, machine)
        if why_not and why_not not in self.result.warnings:
            self.result.warnings.append(why_not)
        return not why_not

    def _backup_for(self, row: MachineRow, typed: str) -> str:
        """Returns whose backup to restore: its predecessor's, unless it has lost people itself."""
        fleet = self.hub.fleet
        had = [e for e in fleet.machines_ever_of(row.connector) if e.company == row.company]
        if typed:
            source = resolve_machine(fleet, self.actor, typed)
            if source not in had:
                text = f"The backup of {source.name} is on another PC, and never leaves it."
                raise UsageError(at_field("source", text))
            return source.serial
        health = self.hub.view_of(fleet.connectors[row.connector]).health_of(row)
        if health and health.people and health.people.backup and health.people.backup.lost:
            return row.serial
        return next((each.serial for each in had if each.replaced_by == row.serial), "")

    async def _change(self, request: on_machines.ChangeOnMachines) -> Commands:
        if request.pin is not None or request.card is not None:
            raise UsageError("No PIN or card passes through the hub. Give it on the office's PC.")
        place, kind = workplace_of(self.hub.companies[self.actor.company]), request.kind
        (before, person), staff = await before_and_after(place, request), place.logs.staff_list()
        known = before or person
        sets_name = bool(kind == "change" and request.change and request.change.name)
        if kind == "change" and not (sets_name or request.role):
            raise UsageError("From the hub, only a name and a role can be changed. Give one.")
        rows = self._chosen(request.machines)
        if kind != "add" and not request.machines:
            rows = [row for row in rows if self._may_have(row, staff, known, kind)]
        by_pc, forget = _by_pc(rows), []
        if kind == "remove" and not request.machines:
            enrolments = staff.enrolments_of(known)
            given = (each.staff for each in known.numbers)
            forget = sorted({known.number, *given, *(each.staff for each in enrolments)})
            # A PC keeps the backups of machines that it no longer has.
            for pc in self._pcs_that_had({each.serial for each in enrolments}):
                if pc not in by_pc and self._can_take(pc, "a machine that had them"):
                    by_pc[pc] = []
        if not by_pc:
            raise UsageError(f"{known.title} is on no machine that can be written to.")
        details = {"role": request.role or "", "sets_name": sets_name, "forget": forget}
        return {
            pc: Command(
                "new",
                f"{kind}_person",
                person=replace(_command_person(staff, known, person.name, its), **details),
                dry_run=True,
            )
            for pc, its in by_pc.items()
        }

    def _may_have(self, row: MachineRow, staff: StaffList, person: Person, kind: str) -> bool:
        """Whether "all machines" is to include this one, for a change or a removal."""
        number, is_on_it = number_on(staff, person, row.serial)
        if is_on_it or not staff.has_users_on(row.serial):
            return True
        # A leaver may have been enrolled since the last list, unless the number is another's there.
        return kind == "remove" and number not in self.hub.machine_log(row).state.profile.names

    async def _copy(self, request: on_machines.CopyPerson) -> Commands:
        place = workplace_of(self.hub.companies[self.actor.company])
        person, [source] = await place.find(request.person), self._chosen([request.source])
        targets = [e for e in self._chosen(request.machines, source.connector) if e != source]
        for row in targets:
            if row.connector != source.connector:
                text = (
                    f"{row.name} has another PC than {source.name}. Fingers, cards and PINs never "
                    "pass through the hub, so a person is copied only between one PC's machines."
                )
                raise UsageError(at_field("machine", text))
        if not targets:
            text = f"Choose another machine of the PC that has {source.name}."
            raise UsageError(at_field("machine", text))
        whom = _command_person(place.logs.staff_list(), person, person.name, [source, *targets])
        command = Command("new", "copy_person", person=whom, source=source.serial, dry_run=True)
        return {source.connector: command}


def _by_pc(rows: Iterable[MachineRow]) -> dict[str, list[MachineRow]]:
    found = defaultdict(list)
    for row in rows:
        found[row.connector].append(row)
    return found


def _command_person(
    staff: StaffList, person: Person, name: str, rows: list[MachineRow]
) -> CommandPerson:
    return CommandPerson(
        {row.serial: number_on(staff, person, row.serial)[0] for row in rows},
        name[:SHORT_LENGTH_MAX],
        [each[:SHORT_LENGTH_MAX] for each in names_of(staff, person)],
    )
