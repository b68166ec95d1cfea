"""`reconcile`: compares the machines with the log, and the log with the destination."""

from functools import partial

import anyio
from msgspec.structs import replace

from punchlog.events import facts
from punchlog.events.clock import Now
from punchlog.events.facts import Event
from punchlog.events.failures import Failure
from punchlog.events.problems import advise, remedy
from punchlog.events.punch import Punch
from punchlog.events.settings import Machine
from punchlog.events.words import count
from punchlog.pipeline.actions.syncing import read_problem, send_and_report, totals
from punchlog.pipeline.app import App
from punchlog.pipeline.readback.checking import compare_when_asked
from punchlog.pipeline.reading.connecting import visit
from punchlog.pipeline.reading.doubles import admit_from_machine
from punchlog.pipeline.reading.read import read_machine
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.logs import MachineSet
from punchlog.pipeline.runtime.requests import Progress, Reconcile, Result
from punchlog.pipeline.sending.sender import Sender
from punchlog.stages.features.readback import not_accepted
from punchlog.stages.features.reconciliation import UNKNOWN, Reconciliation, difference
from punchlog.stages.ingest.admit import admit_missed, days_needed, plan_second_read, within
from punchlog.stages.ingest.deduplication import SeenByDay, deduplicate
from punchlog.stages.ingest.status_swap import swap_for_read
from punchlog.stages.office import Json
from punchlog.stages.state import State

# A full machine's records take about 100 MiB while they are compared.
READS_AT_ONCE_MAX = 4


async def reconcile(app: App, request: Reconcile, progress: Progress) -> Result:
    chosen, result, before = request.selection, Result(), totals(app.logs)
    journals = app.logs.selected(chosen.serial)
    if not journals:
        result.add_warning(advise("There are no machines yet.", "add_machine"))
    await app.sender.ask_time()
    sheets = {
        j: Reconciliation(j.serial, j.state.profile.name, j.state.profile.zone) for j in journals
    }
    progress("Reading the machines again", 0, 0)
    slots = anyio.Semaphore(READS_AT_ONCE_MAX)

    async def compare_machine(journal: Journal) -> None:
        async with slots:
            await _compare_machine(app.machines, request, journal, sheets[journal], result)

    async with anyio.create_task_group() as tasks:
        for journal in sheets:
            tasks.start_soon(compare_machine, journal)
    if request.fix:
        # Sending also puts back the rows that the file has lost.
        sent = await send_and_report(app, Result(), before, progress)
        result.problems += sent.problems
        result.warnings += sent.warnings
        result.lines.append(f"Brought in {count(sent.data['recorded'])}. {sent.lines[-1]}")

    progress("Comparing", 0, 0)
    unknown = await _compare_destination(app.sender, request, sheets, result)
    for sheet in sheets.values():
        if sheet.gone:
            gone = count(sheet.gone, "recorded punch")
            result.warnings.append(f"{sheet.name} no longer holds {gone}. The log keeps them.")
    differences = [each for sheet in sheets.values() for each in sheet.differences]
    differences += unknown or []
    was_compared = unknown is not None
    result.data = {
        "machines": [
            {"serial": s.serial, "name": s.name, "days": s.days(has_destination=was_compared)}
            for s in sheets.values()
        ],
        "differences": differences,
        "brought_in": totals(app.logs)["recorded"] - before["recorded"] if request.fix else 0,
    }
    if differences:
        by_hand = app.settings.destination.advice_on_wrong_rows
        advice = _advice_with(by_hand, differences) if by_hand else _advice(differences)
        result.problems.append(f"{count(len(differences), 'difference')}. {advice}")
        if {each["kind"] for each in differences} - {"missing_from_log", UNKNOWN}:
            result.warnings.append(str(remedy("accept_differences")))
    return result


async def _compare_destination(
    sender: Sender, request: Reconcile, sheets: dict[Journal, Reconciliation], result: Result
) -> list[Json] | None:
    """Adds the log's and the destination's counts and differences to `sheets`.

    Returns the rows that no log knows, or None if the destination cannot be read back.
    """
    chosen, to, days = request.selection, sender.settings.label, set[str]()
    for journal, sheet in sheets.items():
        sent_here = journal.state.ledger.delivered_to(to)
        async for rows in journal.recorded(chosen):
            sheet.add_log(rows)
            sheet.add_sent(rows, sent_here)
            days.update(punch.time[:10] for _, punch, _ in rows)
    try:
        comparison = await compare_when_asked(sender, request, days)
    except Failure as failure:
        result.add_problem(failure.problem)
        return None
    if comparison is None:
        result.warnings.append(
            f"The destination ({to}) cannot be read back, so it was not compared. {remedy('trace')}"
        )
        return None
    accepted = 0
    selected = [each for each in comparison.differing if chosen.has_day(each.day)]
    for journal, sheet in sheets.items():
        differing = [each for each in selected if each.serial == sheet.serial]
        known = journal.state.readback.differences_at(to)
        left = {each.number for each in not_accepted(differing, known)}
        accepted += len(differing) - len(left)
        for each in differing:
            sheet.add_differing(each, is_accepted=each.number not in left)
    if accepted:
        result.warnings.append(f"Kept as a person accepted: {count(accepted, 'difference')}.")
    names = {serial: journal.state.profile.name for serial, journal in sender.logs.journals.items()}
    return [
        difference(UNKNOWN, row.serial, names.get(row.serial, row.serial), row)
        for row in comparison.unknown
        if chosen.serial in ("", row.serial) and chosen.has_day(row.time[:10])
    ]


async def _compare_machine(
    machines: MachineSet,
    request: Reconcile,
    journal: Journal,
    sheet: Reconciliation,
    result: Result,
) -> None:
    machine = machines.find(journal.serial)
    if not (machine and machine.is_read):
        what = "has been removed" if machine is None else "only pushes its punches"
        what = "is only imported from files" if machine and machine.brand == "file" else what
        result.warnings.append(f"{sheet.name} {what}, so it cannot be read again.")
        return
    try:
        await _read_again(machines, request, machine, sheet)
    except Failure as failure:
        result.add_problem(read_problem(machine, failure))


async def _read_again(
    machines: MachineSet, request: Reconcile, machine: Machine, sheet: Reconciliation
) -> None:
    async with visit(machines, machine) as (journal, reader):
        plan = plan_second_read(journal.state, request.selection, machines.time.now())
        plan = replace(plan, swap_status=swap_for_read(journal.state, machines.system_log.state))
        reading = within(await reader.punches(plan), request.selection)
    punches = reading.older + reading.punches
    day_names = days_needed(punches, reading.raws)
    if request.fix:
        # New punches go through an ordinary read, which measures and judges the machine's clock.
        await read_machine(machines, machine)
        admission = partial(admit_missed, reading)
        await admit_from_machine(machines.logs, journal, punches, reading.raws, admission)

    def compare(state: State, days: SeenByDay, now: Now) -> list[Event]:
        events = admit_missed(reading, state, days, now)
        missing: list[Punch] = [
            punch for e in events if isinstance(e, facts.PunchesRecorded) for punch in e.punches
        ]
        sheet.add_machine(punches, deduplicate(punches, days, "read")[0], missing)
        return []

    await journal.admit(day_names, compare)


def _advice_with(by_hand: str, differences: list[Json]) -> str:
    """Returns the advice for a destination whose wrong rows only a person can remove."""
    advice = {
        "missing_from_log": str(remedy("fix_log")),
        "missing_at_destination": str(remedy("fix_check_ins")),
    }
    return " ".join(dict.fromkeys(advice.get(each["kind"], by_hand) for each in differences))


def _advice(differences: list[Json]) -> str:
    """Returns what a person can do about these differences."""
    kinds = {each["kind"] for each in differences}
    by_hand = {"changed_at_destination", "unknown_at_destination"}
    advice = [str(remedy("fix_differences"))] if kinds - by_hand else []
    if kinds & by_hand:
        advice.append(
            f"punchlog leaves rows that someone changed or added. {remedy('delete_wrong_rows')}"
        )
    return " ".join(advice)
