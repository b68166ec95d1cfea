"""`import --undo`: takes an import back, and lists its punches that were delivered already."""

from functools import partial
from typing import Any

from punchlog.events import facts
from punchlog.events.clock import Now
from punchlog.events.delivery import public_punches
from punchlog.events.facts import Event
from punchlog.events.failures import UsageError
from punchlog.events.problems import advise, remedy
from punchlog.events.spans import Spans, has, size, union, without
from punchlog.events.words import count
from punchlog.pipeline.app import App
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.requests import Progress, Result, UndoImport
from punchlog.pipeline.runtime.settings import find_machine
from punchlog.stages.delivery.send import unsettled_batch
from punchlog.stages.ingest.doubles import doubles_of, release_doubles
from punchlog.stages.ingest.undo_import import ever_delivered, imports_relying_on, undo_part
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.state import State

DELIVERED_SHOWN_MAX = 20
DELIVERED_LISTED_MAX = 100_000


async def undo_import(app: App, request: UndoImport, progress: Progress) -> Result:
    """Takes back an import's punches that have not been delivered, and lists those that have."""
    machine = find_machine(request.serial, app.settings)
    journal, taken = await app.machines.journal_of(machine), 0
    if not (parts := journal.state.profile.parts_of(request.sha256)):
        raise UsageError(
            f"{request.name} has not been imported under {machine.name}, was taken back already, "
            "or has changed since."
        )
    if later := imports_relying_on(journal.state.profile, request.sha256):
        cause = (
            f"Nothing was taken back, as files imported since have the same days: "
            f"{', '.join(later)}. Their punches that {request.name} has too would be lost."
        )
        raise UsageError(advise(cause, "import_again"))
    numbers = union(part.numbers for part in parts if part.numbers)
    # No upload may be under way, or its punches would be delivered after they were taken back.
    async with app.sender.borrowed():
        flight = unsettled_batch(journal.state)
        unanswered = flight.spans if flight else []
        for part in parts:
            undo = partial(undo_part, part, part is parts[-1], request.by)
            events = await journal.admit((), undo, dry_run=request.dry_run)
            taken += sum(size(e.spans) for e in events if isinstance(e, facts.ImportUndone))
        sent = union([*ever_delivered(journal.state), *unanswered])
    delivered = without(numbers, without(numbers, sent))
    listed = await _delivered_punches(journal, delivered, unanswered)
    verb = "Would take" if request.dry_run else "Took"
    result = Result([f"{verb} back {count(taken)} of {request.name}."])
    if not request.dry_run:
        result.lines += await _release_doubles(app, journal, numbers, request.by)
    if delivered:
        result.lines.append("Delivered already:")
        for each in listed[:DELIVERED_SHOWN_MAX]:
            doubt = "" if each["is_certain"] else "  (sent, with no answer)"
            result.lines.append(f"  {each['staff']}  {each['time']}  {each['id']}{doubt}")
        if size(delivered) > DELIVERED_SHOWN_MAX:
            result.add_line(
                remedy("list_all_rows", number=f"{size(delivered) - DELIVERED_SHOWN_MAX:,}")
            )
        result.problems.append(
            f"Payroll has {count(size(delivered))} of it, which punchlog cannot take back. If they "
            "are wrong, remove them there."
        )
    result.data = {"taken_back": taken, "delivered_count": size(delivered), "delivered": listed}
    result.data["dry_run"] = request.dry_run
    return result


async def _release_doubles(app: App, journal: Journal, numbers: Spans, by: str) -> list[str]:
    """Lets other machines send their copies of the punches that were taken back, and says so."""

    def release(state: State, now: Now) -> list[Event]:
        runs = journal.state.ledger.dismissed.find(numbers)
        taken_back = [punch for run in runs for punch in run.punches]
        return release_doubles(state, journal.serial, taken_back, by)

    lines = []
    for other in list(app.journals.values()):
        if other.is_open and doubles_of(other.state, journal.serial):
            events = await other.decide(release)
            if queued := sum(size(e.spans) for e in events if isinstance(e, facts.PunchesRequeued)):
                name = other.state.profile.name
                lines.append(f"{name} gave {count(queued)} of them too, which it will now send.")
                app.sender.wake()
    return lines


async def _delivered_punches(
    journal: Journal, numbers: Spans, unanswered: Spans
) -> list[dict[str, Any]]:
    """Returns up to `DELIVERED_LISTED_MAX` of these punches, as they were sent."""
    listed: list[dict[str, Any]] = []
    if numbers:
        # A punch that was released with another time is no longer on one of the file's days.
        async for rows in journal.recorded(Selection()):
            chosen = {number: punch for number, punch, _ in rows if has(numbers, number)}
            public = public_punches(journal.serial, journal.state.profile.zone, [*chosen.values()])
            for number, punch in zip(chosen, public, strict=True):
                sent = {"id": punch.id, "staff": punch.staff, "time": punch.time}
                listed.append(sent | {"is_certain": not has(unanswered, number)})
            if len(listed) >= min(size(numbers), DELIVERED_LISTED_MAX):
                break
    return listed[:DELIVERED_LISTED_MAX]
