"""Opens the way to a machine's people, and records and backs up what each read of them shows."""

from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass

from punchlog.events.brands import BRANDS
from punchlog.events.clock import wall_text
from punchlog.events.facts import Event
from punchlog.events.failures import Failure, Kind
from punchlog.events.machine_users import MachineUser, SupportsUsers, UserStore, UserTable
from punchlog.events.machines import User
from punchlog.events.settings import Machine
from punchlog.pipeline.machine_users.files import UserFiles
from punchlog.pipeline.reading.connecting import visit
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.logs import Logs, MachineSet
from punchlog.stages.machine_users import backups
from punchlog.stages.machine_users.backups import MachineBackup
from punchlog.stages.reads import note_users
from punchlog.stages.state import State


def why_not_written(machine: Machine) -> str:
    """Returns why punchlog does not manage a machine's people, or "" if it does."""
    brand = BRANDS[machine.brand]
    if brand.takes_users:
        return ""
    if machine.brand == "file":
        return (
            f"{machine.name} is only imported from files, so its people cannot be read or written."
        )
    return (
        f"{machine.name} is a {brand.title} machine, and no way to write its people is known to be "
        "safe. Use its own menu."
    )


def leaver_test(logs: Logs, serial: str) -> Callable[[MachineUser], bool]:
    """Returns a test for a machine's users whose saved leaving date has passed."""
    today = wall_text(logs.time.utc(), logs.journals[serial].state.profile.zone)[:10]
    if not any("" < each.left < today for each in logs.system_log.state.people.saved.values()):
        return lambda user: False
    staff = logs.staff_list()

    def has_left(user: MachineUser) -> bool:
        person = staff.person_named(serial, user.staff, user.name)
        return person is not None and person.id in staff.saved and "" < person.left < today

    return has_left


@dataclass
class OpenMachine:
    """A machine whose people can be read and written now."""

    logs: Logs
    journal: Journal
    store: UserStore

    async def read(
        self,
        templates_of: Collection[str] | None,
        needed: Collection[str] = (),
        removed: Collection[str] = (),
    ) -> UserTable:
        """Reads the people, and logs their names and counts. `removed` are those just removed."""
        table = await self.store.read_users(templates_of, needed)
        names = [User(each.staff, each.name) for each in table.users]

        def note(state: State, now: object) -> list[Event]:
            return [
                *note_users(state, names),
                *backups.note_credentials(table, removed, state.users),
            ]

        await self.journal.decide(note)
        return table

    async def read_all(self) -> UserTable:
        """Reads everyone with their templates. A machine that lists nobody is asked by number."""
        return await self.read(None, list(self.journal.state.profile.names))

    async def back_up(
        self,
        table: UserTable,
        templates_of: Collection[str] | None,
        *,
        removed: Collection[str] | None = None,
        forgets_lost: bool = False,
    ) -> MachineBackup:
        """Saves a table in the backup, with templates only if a person has turned that on.

        `removed` is given straight after a write, with those whom it removed.
        """
        files, serial, known = UserFiles(self.logs), self.journal.serial, self.journal.state.users
        old = (None if forgets_lost else await files.backup(serial)) or MachineBackup([])
        new = backups.updated(
            old.without(lambda user: user.staff in (removed or ())),
            table,
            templates_of,
            keeps_templates=bool(known.backup_on_at),
            is_after_write=removed is not None,
        ).without(leaver_test(self.logs, serial))
        if new != old or forgets_lost or not known.backup:
            await files.save_backup(serial, new)
        summary = new.summary(is_full=templates_of is None)
        if summary.is_full or summary != known.backup:
            await self.journal.commit(summary)
        return new


@asynccontextmanager
async def open_machine(machines: MachineSet, machine: Machine) -> AsyncIterator[OpenMachine]:
    """Connects to a machine, or uses its calls to the relay. Raises `Failure`."""
    if not machine.is_read:
        if not (store := machines.user_stores.get(machine.serial)):
            text = "It sends by itself, and has not called the running service yet."
            raise Failure(Kind.SILENT, text)
        yield OpenMachine(machines.logs, await machines.journal_of(machine), store)
        return
    failure = None
    async with visit(machines, machine) as (journal, reader):
        assert isinstance(reader, SupportsUsers)
        try:
            yield OpenMachine(machines.logs, journal, reader.user_store())
        except Failure as error:
            # A machine that will not give or take people may still be read, so only a fault that
            # bears on its password counts against the visit.
            if error.wait_seconds:
                raise
            failure = error
    if failure:
        raise failure
