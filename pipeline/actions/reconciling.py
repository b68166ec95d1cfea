"""`reconcile`: the machines against the log, and the log against the destination."""

from functools import partial

import anyio

from punchlog.adapters.destinations.registry import open_destination
from punchlog.events import facts
from punchlog.events.clock import Now
from punchlog.events.delivery import Batch, LooksUp, ReadsBack, public_punches
from punchlog.events.facts import Event
from punchlog.events.failures import Failure
from punchlog.events.frappe import Frappe
from punchlog.events.punch import Punch
from punchlog.events.settings import Machine
from punchlog.events.words import count
from punchlog.pipeline.actions.requests import Progress, Reconcile, Result
from punchlog.pipeline.actions.syncing import send_and_tell, totals
from punchlog.pipeline.app import App
from punchlog.pipeline.journal import Journal
from punchlog.pipeline.reading import read_machine
from punchlog.pipeline.visiting import visit
from punchlog.stages.decisions.admit import days_needed
from punchlog.stages.decisions.missed import admit_missed, plan_second_read, within
from punchlog.stages.decisions.novelty import Days, sift
from punchlog.stages.decisions.waiting import Selection
from punchlog.stages.state import State
from punchlog.stages.views.reconciliation import Reconciliation, Stored, by_id, difference
from punchlog.stages.views.status import Json


async def reconcile(app: App, request: Reconcile, progress: Progress) -> Result:
    chosen, result, before = request.selection, Result(), totals(app)
    journals = [j for serial, j in app.journals.items() if chosen.serial in ("", serial)]
    if not journals:
        result.warnings.append("There are no machines yet. Add one with `punchlog machine add`.")
    await app.sender.ask_time()
    sheets = {
        j: Reconciliation(j.serial, j.state.profile.name, j.state.profile.zone) for j in journals
    }
    progress("Reading the machines again", 0, 0)
    async with anyio.create_task_group() as tasks:
        for journal, sheet in sheets.items():
            tasks.start_soon(_compare_machine, app, request, journal, sheet, result)
    if request.fix:
        # Sending also puts back the rows that the file has lost.
        sent = await send_and_tell(app, Result(), before, progress)
        result.problems += sent.problems
        result.warnings += sent.warnings
        result.lines.append(f"Brought in {count(sent.data['recorded'])}. {sent.lines[-1]}")

    progress("Comparing", 0, 0)
    # In this order, a batch that the service delivers meanwhile is neither missing nor unknown.
    label = app.settings.destination.label
    sent_here = {journal: journal.state.ledger.delivered_to(label) for journal in journals}
    stored = await _read_back(app, journals, chosen, result)
    for journal, sheet in sheets.items():
        async for rows in journal.recorded(chosen):
            sheet.add_log(rows, sent_here[journal], stored)
        if sheet.gone:
            gone = count(sheet.gone, "recorded punch")
            result.warnings.append(f"{sheet.name} no longer holds {gone}. The log keeps them.")
    differences = [each for sheet in sheets.values() for each in sheet.differences]
    differences += _unknown(app, chosen, stored or {})
    result.data = {
        "machines": [
            {"serial": s.serial, "name": s.name, "days": s.days(has_destination=stored is not None)}
            for s in sheets.values()
        ],
        "differences": differences,
        "brought_in": totals(app)["recorded"] - before["recorded"] if request.fix else 0,
    }
    if differences:
        is_frappe = isinstance(app.settings.destination, Frappe)
        advice = _frappe_advice(differences) if is_frappe else _advice(differences)
        result.problems.append(f"{count(len(differences), 'difference')}. {advice}")
    return result


async def _compare_machine(
    app: App, request: Reconcile, journal: Journal, sheet: Reconciliation, result: Result
) -> None:
    machine = app.settings.machine(journal.serial)
    if not (machine and machine.is_read):
        what = "has been removed" if machine is None else "only pushes its punches"
        what = "is only imported from files" if machine and machine.brand == "file" else what
        result.warnings.append(f"{sheet.name} {what}, so it cannot be read again.")
        return
    try:
        await _read_again(app, request, machine, sheet)
    except Failure as failure:
        result.problems.append(f"{machine.name}: {failure} ({failure.kind})")


async def _read_again(
    app: App, request: Reconcile, machine: Machine, sheet: Reconciliation
) -> None:
    async with visit(app, machine) as (journal, reader):
        plan = plan_second_read(journal.state, request.selection, app.time.now())
        reading = within(await reader.punches(plan), request.selection)
    punches = reading.older + reading.punches
    day_names = days_needed(punches, reading.raws)
    if request.fix:
        # What is merely new goes the usual way, where the machine's clock is measured and judged.
        await read_machine(app, machine)
        await journal.admit(day_names, partial(admit_missed, reading))

    def compare(state: State, days: Days, now: Now) -> list[Event]:
        events = admit_missed(reading, state, days, now)
        missing: list[Punch] = [
            punch for e in events if isinstance(e, facts.PunchesRecorded) for punch in e.punches
        ]
        sheet.add_machine(punches, sift(punches, days, "read")[0], missing)
        return []

    await journal.admit(day_names, compare)


async def _read_back(
    app: App, journals: list[Journal], chosen: Selection, result: Result
) -> Stored | None:
    settings, world = app.settings.destination, app.world
    destination = open_destination(settings, app.folder, world.disk, world.network, app.time)
    try:
        if isinstance(destination, ReadsBack):
            return by_id([row async for part in destination.read_back() for row in part])
        if isinstance(destination, LooksUp):
            wanted = [await _as_batch(app, journal, chosen) for journal in journals]
            return by_id(await destination.look_up(wanted))
        result.warnings.append(
            f"The destination ({settings.label}) cannot be read back, so it was not compared. "
            "`punchlog trace` shows what it acknowledged."
        )
    except Failure as failure:
        result.problems.append(str(failure))
    finally:
        with anyio.CancelScope(shield=True):
            await destination.close()
    return None


async def _as_batch(app: App, journal: Journal, chosen: Selection) -> Batch:
    # A held punch may be dated years out, and a double tap may share its twin's check-in.
    punches = [
        punch
        async for rows in journal.recorded(chosen)
        for _, punch, state in rows
        if state in ("queued", "delivered")
    ]
    serial, profile = journal.serial, journal.state.profile
    public = public_punches(serial, profile.zone, punches)
    return Batch("", app.time.utc(), serial, profile.name, True, public)


def _unknown(app: App, chosen: Selection, left: Stored) -> list[Json]:
    names = {serial: journal.state.profile.name for serial, journal in app.journals.items()}
    return [
        difference("unknown_at_destination", row.serial, names.get(row.serial, row.serial), row)
        for row, *_ in left.values()
        if chosen.serial in ("", row.serial) and chosen.has_day(row.time[:10])
    ]


def _frappe_advice(differences: list[Json]) -> str:
    advice = {
        "missing_from_log": "`punchlog reconcile --fix` brings in what the log lacks.",
        "missing_at_destination": "`punchlog resend --from DATE` puts missing check-ins back.",
    }
    by_hand = "punchlog deletes no check-in: remove doubled or wrong ones in Frappe."
    return " ".join(dict.fromkeys(advice.get(each["kind"], by_hand) for each in differences))


def _advice(differences: list[Json]) -> str:
    kinds = {each["kind"] for each in differences}
    by_hand = {"changed_at_destination", "unknown_at_destination"}
    advice = ["`punchlog reconcile --fix` mends what is missing or doubled."] * bool(
        kinds - by_hand
    )
    if kinds & by_hand:
        advice.append(
            "punchlog leaves rows that someone changed or added. If they are wrong, delete them; "
            "--fix then writes the right ones."
        )
    return " ".join(advice)
