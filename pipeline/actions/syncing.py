"""`sync` and `backfill`: read, and then send all that is queued.

A PC may never run the service, so `sync` also checks the destination when that is due.
"""

from contextlib import suppress
from functools import partial

import anyio

from punchlog.events.brands import BRANDS
from punchlog.events.clock import wall_text
from punchlog.events.failures import Failure, StorageError, UsageError
from punchlog.events.problems import Message, advise, combine, remedy
from punchlog.events.settings import Machine
from punchlog.events.spans import size
from punchlog.events.words import count, roughly
from punchlog.pipeline.app import App
from punchlog.pipeline.handover.steps import advance
from punchlog.pipeline.machine_users.upkeep import Upkeep
from punchlog.pipeline.pairing.actions import platform_contact
from punchlog.pipeline.readback.checking import check_if_due
from punchlog.pipeline.reading.read import BetweenChunks, read_machine
from punchlog.pipeline.runtime.logs import Logs, MachineSet
from punchlog.pipeline.runtime.requests import Backfill, Progress, Result, Sync
from punchlog.pipeline.runtime.settings import find_machine
from punchlog.pipeline.sending.sender import Sender
from punchlog.stages.ingest.history import ask_for_older
from punchlog.stages.status.findings import findings

# These findings are shown after every command that sends, as the person may never run `status`.
_WORTH_A_WARNING = (
    "held",
    "parked",
    "shared_number",
    "people_not_written",
    "people_refused",
    "people_lost",
    "gap",
    "log_damaged",
    "log_full",
    "clearing",
    "pc_clock",
    "time_disputed",
    "wrong_zone",
    "wrong_clock",
    "unreadable",
    "not_received",
    "handover",
    "shift",
    "destination_differs",
    "not_checked",
    "not_kept",
)


async def sync(app: App, request: Sync, progress: Progress) -> Result:
    result = Result()
    if request.leaves_sending:
        await _read_all(app, result, progress)
        app.sender.wake()
        return result
    before = totals(app.logs)
    async with platform_contact(app, result):
        await _read_all(app, result, progress)
        # A PC that only ever runs `sync` must finish a handover too.
        with suppress(StorageError):
            await advance(app)
        await _send(app.sender, before, progress, 0)
        await Upkeep(app.machines).run()
        progress("Checking the destination", 0, 0)
        if queued := await check_if_due(app.sender):
            result.lines.append(f"The destination had lost {count(queued)}, which go again.")
            await _send(app.sender, before, progress, 0)
        return _report(app, result, before)


async def _read_all(app: App, result: Result, progress: Progress) -> None:
    if not app.settings.machines and not result.problems:
        result.add_warning(advise(f"{app.folder.root} has no machines.", "see_add_machine"))
    await app.sender.ask_time()
    machines = [machine for machine in app.settings.machines if machine.is_read]
    progress("Reading", 0, 0)
    results = [Result() for _ in machines]
    async with anyio.create_task_group() as tasks:
        for machine, its_result in zip(machines, results, strict=True):
            tasks.start_soon(read_and_report, app.machines, machine, its_result)
    for each in results:
        result.lines += each.lines
        result.problems += each.problems
        result.details |= each.details


async def backfill(app: App, request: Backfill, progress: Progress) -> Result:
    machine = find_machine(request.serial, app.settings)
    if machine.brand == "file":
        raise UsageError(advise(f"{machine.name} cannot be asked for punches.", "import_file"))
    before, result = totals(app.logs), Result()
    await app.sender.ask_time()
    last_day = request.last_day or wall_text(app.time.utc(), machine.zone)[:10]
    if request.first_day > last_day:
        code = "first_day_after_last" if request.last_day else "first_day_after_today"
        mistake = remedy(code, first=request.first_day, last=last_day)
        raise UsageError(combine(mistake, "A date is year, month, day."))
    journal = await app.machines.journal_of(machine)
    # The request is logged first, so after an interruption any later read finishes the job.
    days = (request.first_day, last_day)
    await journal.decide(lambda state, now: ask_for_older(state, days, request.by, now))
    if machine.is_read:
        progress(f"Reading {machine.name}", 0, 0)
        between = None if request.leaves_sending else partial(_send, app.sender, before, progress)
        await read_and_report(app.machines, machine, result, between)
    elif machine.brand == "adms":
        result.lines.append(f"{machine.name} will be asked for those days when it next calls.")
    else:
        result.lines.append(f"{machine.name} cannot be asked, so only what it has sent can go.")
    if request.leaves_sending:
        app.sender.wake()
        return result
    return await send_and_report(app, result, before, progress)


async def read_and_report(
    machines: MachineSet, machine: Machine, result: Result, between: BetweenChunks | None = None
) -> None:
    """Reads a machine, and adds the outcome to `result`."""
    try:
        recorded = await read_machine(machines, machine, between)
    except Failure as failure:
        result.add_problem(read_problem(machine, failure))
        return
    line: Message = f"{machine.name}: {count(recorded, 'new punch')}."
    if left := machines.logs.journals[machine.serial].state.watermarks.older_left:
        about = "about " if BRANDS[machine.brand].estimates_history else ""
        line = advise(line, "backfill_count", punches=about + count(left, "older punch"))
    result.add_line(line)


def read_problem(machine: Machine, failure: Failure) -> Message:
    """Returns what to tell a person about a machine that could not be read."""
    return combine(f"{machine.name}:", failure.problem, remedy("look_up_kind", kind=failure.kind))


def totals(logs: Logs) -> dict[str, int]:
    """Returns how many punches are recorded, delivered and queued, over all machines."""
    ledgers = [journal.state.ledger for journal in logs.journals.values()]
    return {
        "recorded": sum(ledger.recorded for ledger in ledgers),
        "delivered": sum(size(ledger.delivered) for ledger in ledgers),
        "queued": sum(ledger.queued.count for ledger in ledgers),
    }


async def _send(sender: Sender, before: dict[str, int], progress: Progress, to_come: int) -> None:
    """Sends all that is queued, and reports the progress since the totals in `before`."""

    def show() -> None:
        now = totals(sender.logs)
        done = now["delivered"] - before["delivered"]
        progress("Sending", done, done + now["queued"] + to_come)

    await sender.drain(show)


async def send_and_report(
    app: App, result: Result, before: dict[str, int], progress: Progress
) -> Result:
    """Sends what is queued, and adds the outcome to `result`. `before` comes from `totals`."""
    await _send(app.sender, before, progress, 0)
    return _report(app, result, before)


def _report(app: App, result: Result, before: dict[str, int]) -> Result:
    """Adds to the result what was recorded and delivered since `before`, and any problems."""
    after = totals(app.logs)
    result.data = {key: after[key] - before[key] for key in ("recorded", "delivered")}
    result.data["queued"] = after["queued"]
    result.lines.append(f"Delivered {count(result.data['delivered'])}.")
    found = findings(app.office(is_running=False))
    for each in found:
        if each.kind in _WORTH_A_WARNING:
            result.add_warning(each.problem)
    for unsaved in app.logs.unsaved().values():
        if not any(unsaved.message in result.detail(text).parts for text in result.problems):
            result.problems.append(unsaved.message)
    if app.sender.failure:
        result.add_problem(app.sender.failure.problem)
    if after["queued"]:
        result.problems += [each.message for each in found if each.kind in ("refused", "unlisted")]
        wait = app.sender.remote.seconds_left()
        is_worth_telling = wait > (60 if app.sender.failure else 0)
        later = f" The destination is left alone for {roughly(wait)}." if is_worth_telling else ""
        result.problems.append(f"Still queued, and safe: {count(after['queued'])}.{later}")
    return result
