"""Notices when machines' people need work, for the service and `sync`. It loads the rest late."""

from contextlib import suppress

import anyio

from punchlog.events.failures import Failure
from punchlog.events.settings import Machine
from punchlog.pipeline.reading.connecting import VISIT_SECONDS_MAX
from punchlog.pipeline.runtime.logs import MachineSet
from punchlog.pipeline.runtime.tasks import STALL_SECONDS, TasksByKey, loop
from punchlog.stages.features.machine_users import is_backup_due

CHECK_SECONDS = 30
RETRY_SECONDS = 600


class Upkeep:
    """Catches up each machine that has a wanted change or a due backup, and tidies the files."""

    def __init__(self, machines: MachineSet) -> None:
        self._machines = machines
        self._failed_at: dict[str, float] = {}
        # The day and the staff list's edition at the last tidying.
        self._tidied_for: object = None

    async def run(self) -> None:
        machines, now = self._machines, self._machines.time.utc()
        states = machines.logs.states()
        if not any(
            each.users.wanted or each.users.backup or each.users.backup_on_at
            for each in states.values()
        ):
            return
        from punchlog.pipeline.machine_users import writing

        async def catch_up(machine: Machine) -> None:
            try:
                await writing.catch_up(machines, machine)
            except Failure:
                # It is in the machine's log by now.
                self._failed_at[machine.serial] = anyio.current_time()

        async with anyio.create_task_group() as tasks:
            for machine in filter(self._is_due, machines.listed):
                tasks.start_soon(catch_up, machine)
        if (
            key := (now.date(), machines.system_log.state.people.edition, machines.listed)
        ) != self._tidied_for:
            with suppress(Failure):
                await writing.tidy(machines)
                self._tidied_for = key

    def _is_due(self, machine: Machine) -> bool:
        machines, state = self._machines, self._machines.state_of(machine)
        if not (state.users.wanted or is_backup_due(state.users, machines.time.utc())):
            return False
        # The loop that reads a machine finds out when it is back, and the relay when it calls.
        is_there = (
            not state.health.kind if machine.is_read else machine.serial in machines.user_stores
        )
        failed_at = self._failed_at.get(machine.serial)
        return is_there and (failed_at is None or anyio.current_time() - failed_at > RETRY_SECONDS)


def wanted_tasks(machines: MachineSet) -> TasksByKey:
    subject, stall = "the people on the machines", VISIT_SECONDS_MAX + STALL_SECONDS
    return {subject: loop(machines.logs, subject, CHECK_SECONDS, Upkeep(machines).run, stall)}
