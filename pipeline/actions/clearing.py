"""The action that empties a ZKTeco's own log, and its plan."""

from punchlog.events.failures import Failure, UsageError
from punchlog.events.machines import SupportsLogFill
from punchlog.events.problems import advise
from punchlog.events.settings import Machine
from punchlog.events.words import count
from punchlog.pipeline.actions.syncing import read_problem
from punchlog.pipeline.app import App
from punchlog.pipeline.reading.clearing import ClearOutcome, clear_machine_log
from punchlog.pipeline.reading.connecting import visit
from punchlog.pipeline.runtime.requests import ClearLog, Progress, Result
from punchlog.pipeline.runtime.settings import find_machine
from punchlog.stages.state import State

_WHY_NOT = {
    "adms": "an ADMS machine would obey later, perhaps over punches that it had not sent",
    "file": "its punches come only from files",
}


async def clear_log(app: App, request: ClearLog, progress: Progress) -> Result:
    machine = find_machine(request.serial, app.settings)
    if machine.brand != "zkteco":
        why = _WHY_NOT.get(machine.brand, f"no safe way is known for the brand {machine.brand}")
        raise UsageError(f"punchlog cannot clear the log of {machine.name}: {why}. Use its menu.")
    journal = await app.machines.journal_of(machine)
    progress(f"Reading {machine.name}", 0, 0)
    try:
        if request.dry_run:
            return await _plan(app, machine)
        await app.sender.ask_time()
        outcome = await clear_machine_log(app.machines, machine, request.by)
    except Failure as failure:
        result = Result(data={"cleared": None})
        result.add_problem(read_problem(machine, failure))
        if journal.state.watermarks.is_clearing:
            doubt = f"{machine.name} may be locked for up to 15 minutes, and may have been cleared."
            result.add_problem(advise(f"{doubt} No recorded punch is lost.", "finish_clearing"))
        return result
    return _report(machine.name, outcome, journal.state)


async def _plan(app: App, machine: Machine) -> Result:
    async with visit(app.machines, machine) as (journal, reader):
        assert isinstance(reader, SupportsLogFill)
        fill = await reader.fill()
    name, older = machine.name, journal.state.watermarks.older_left
    records, capacity = (fill.records, fill.capacity) if fill else (0, 0)
    room = f", and has room for {capacity:,}" if capacity else ""
    lines = [
        f"{name} holds {count(records, 'record')}{room}."
        if records
        else f"{name} counts no records.",
        "punchlog will lock it, copy every record into its own log, erase them all on the machine, "
        "and unlock it. People and their fingers stay.",
    ]
    if older:
        lines.append(
            f"{count(older, 'older punch')} from before it was added will be kept, unsent."
        )
    warnings = [
        "Do this out of hours. Some machines let people punch while locked, and a punch in the "
        "instant before the erasing would be lost without a trace.",
        "Any other program that reads this machine will not get the erased records.",
    ]
    data = {"records": records, "capacity": capacity, "older": older}
    return Result(lines, warnings=warnings, data=data)


def _report(name: str, outcome: ClearOutcome, state: State) -> Result:
    result = Result(data={"cleared": outcome.kind == "cleared", "records": outcome.records})
    safe = f"punchlog has a copy of its {count(outcome.records, 'record')}"
    match outcome.kind:
        case "cleared":
            result.add_line(f"Cleared the log of {name}. {safe}.")
        case "empty":
            result.add_line(f"The log of {name} is empty already.")
        case "changed":
            cause = f"Someone punched on {name} although it was locked, so nothing was erased"
            result.add_problem(f"{cause}. Try again when nobody is there.")
        case "ignored":
            cause = f"{name} answered that it had cleared its log, but still has it"
            result.add_problem(f"{cause}. {safe}, so you may delete them in its menu.")
    if outcome.is_lock_ignored:
        cause = f"Someone punched on {name} although it was locked, just after it was cleared"
        result.add_warning(advise(f"{cause}. A punch just before would be lost.", "see_gaps"))
    if history := state.ledger.history_count():
        result.add_line(
            advise(f"Kept, and not sent: {count(history, 'older punch')}.", "backfill_held")
        )
    return result
