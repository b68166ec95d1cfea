"""`import`: records the punches in a file.

A file is recorded some days at a time, so that memory stays small. Each write ends in its own
`FileImported`, and an import that was cut short is finished by running it again.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from hashlib import file_digest
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from punchlog.events import facts
from punchlog.events.clock import DAY, Now, wall_text
from punchlog.events.facts import Event
from punchlog.events.failures import UsageError
from punchlog.events.problems import advise, remedy
from punchlog.events.punch import STATUSES, Punch
from punchlog.events.words import count
from punchlog.pipeline.app import App
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.requests import ImportFile, Progress, Result
from punchlog.pipeline.runtime.settings import find_machine
from punchlog.stages.ingest.admit import admit_file
from punchlog.stages.ingest.deduplication import SeenByDay, by_day, deduplicate, is_all_known
from punchlog.stages.ingest.duplicate_imports import DuplicateImportCheck
from punchlog.stages.ingest.recording import recorded_in
from punchlog.stages.projectors.seen import UNDATED
from punchlog.stages.reads import note_file_names
from punchlog.stages.state import State

if TYPE_CHECKING:
    from punchlog.adapters.machines.usb.export import Export

CHUNK_PUNCHES = 20_000
BAD_ROWS_SHOWN_MAX = 20
PREVIEWED_PUNCHES = 5


async def import_file(app: App, request: ImportFile, progress: Progress) -> Result:
    machine = find_machine(request.serial, app.settings)
    journal = await app.machines.journal_of(machine)
    progress(f"Reading {request.name}", 0, 0)
    today = wall_text(app.time.utc() + DAY, machine.zone)[:10]
    read = partial(_read, request, today, machine.zone, journal.state.profile.columns)
    export, digest = await app.world.disk.offload(read)
    if (width := export.padded_width) and await _has_padded_staff(journal, width):
        export.contents.respell(lambda staff: staff.zfill(width))
    job = _Import(request, journal, export, digest)
    await job.find_doubles(app.journals.values())
    if job.doubled and request.skips_doubles is None:
        raise UsageError(job.doubled[0][1].refusal(request.name, machine.name, machine.zone))
    chunks = list(job.chunks(job.days)) or [[]]
    async with journal.bulk_writes() if len(chunks) > 1 else nullcontext():
        for index, days in enumerate(chunks):
            progress("Recording", index, len(chunks))
            await job.record(days, is_first=index == 0)
    app.sender.wake()
    return job.result()


def _read(
    request: ImportFile, today: str, zone: str, remembered: dict[str, dict[str, str]]
) -> "tuple[Export, str]":
    """Parses the file, and returns its contents and its SHA-256. It blocks."""
    # This is imported late, so that other commands do not load the parsers.
    from punchlog.adapters.machines.usb.export import ImportOptions, read_export

    options = ImportOptions(
        request.name, today, request.day_first, request.columns, remembered, zone
    )
    with Path(request.path).open("rb") if request.path else BytesIO(request.data) as file:
        digest = file_digest(file, "sha256").hexdigest()
        return read_export(file, options), digest


async def _has_padded_staff(journal: Journal, width: int) -> bool:
    """Whether the machine has given staff numbers with zeros up to `width`, as payroll expects.

    It looks at the last day of each import, and of the machine's reads.
    """
    state = journal.state
    days = [each.days[1] for each in state.profile.imports if each.days]
    for name in dict.fromkeys(filter(None, [state.watermarks.watermark[:10], *reversed(days)])):
        day = (await journal.days_at_hand([name]))[name]
        if any(len(staff) == width and staff.startswith("0") for staff, _, _ in day.keys):
            return True
    return False


class _Import:
    """The import of one parsed file under one machine."""

    def __init__(
        self, request: ImportFile, journal: Journal, export: "Export", digest: str
    ) -> None:
        self._request, self._journal, self._export, self._digest = request, journal, export, digest
        self._contents = export.contents
        self._whole_minutes = not export.contents.has_seconds
        self._counts = Counter[str]()
        self.days = sorted(export.contents.by_date)
        self._span = (self.days[0], self.days[-1]) if self.days else None
        self._first_punches = list(islice(self._punches(self.days), PREVIEWED_PUNCHES))
        # Each other machine whose punches the file would double, with how they overlap.
        self.doubled: list[tuple[Journal, DuplicateImportCheck]] = []

    def chunks(self, days: Iterable[str]) -> Iterator[list[str]]:
        """Groups days, so that each group has about `CHUNK_PUNCHES` punches."""
        chunk, size = [], 0
        for day in days:
            chunk.append(day)
            if (size := size + len(self._contents.by_date[day])) >= CHUNK_PUNCHES:
                yield chunk
                chunk, size = [], 0
        if chunk:
            yield chunk

    def _punches(self, days: Iterable[str]) -> Iterator[Punch]:
        return chain.from_iterable(map(self._contents.punches_on, days))

    async def find_doubles(self, journals: Iterable[Journal]) -> None:
        is_own_file = self._journal.state.profile.import_of(self._digest) is not None
        for other in [each for each in journals if each is not self._journal and each.is_open]:
            if not other.state.ledger.recorded:
                continue
            profile = other.state.profile
            same_file = None if is_own_file else profile.import_of(self._digest)
            sample, whole = (DuplicateImportCheck(other.serial, profile, same_file) for _ in "12")
            # Comparing every day with every machine would take several times as long as the import.
            await self._compare(sample, other, sorted(sample.sample_days(self._contents.by_date)))
            if sample.sources(1):
                new_count = await self._compare(whole, other, self.days)
                if new_count and whole.sources(new_count):
                    self.doubled.append((other, whole))

    async def _compare(self, check: DuplicateImportCheck, other: Journal, days: list[str]) -> int:
        """Returns how many of those days' punches are new to the machine itself."""
        new_count = 0
        for chunk in self.chunks(days):
            new_count += (await self._shared_with(other, check, list(self._punches(chunk))))[0]
        return new_count

    async def _shared_with(
        self, other: Journal, check: DuplicateImportCheck, punches: list[Punch]
    ) -> tuple[int, set[Punch]]:
        """Returns how many of the punches are new here, and which of those `other` has."""
        own_days = await self._journal.days_at_hand(by_day(punches).keys())
        new = deduplicate(punches, own_days, "file", whole_minutes=self._whole_minutes)[0]
        new_by_day, shared = by_day(new), set[Punch]()
        for name, day in (await other.days_at_hand(new_by_day.keys())).items():
            shared |= check.add_day(new_by_day[name], self._whole_minutes, day)
        return len(new), shared

    async def record(self, days: list[str], *, is_first: bool) -> None:
        """Records some days in one write. The first also has the names and the unreadable rows."""
        request, journal = self._request, self._journal
        of_day = {day: self._contents.punches_on(day) for day in days}
        rows = sum(map(len, of_day.values()))
        # Held history is recorded already, and yet the file's rows release it.
        if not journal.state.ledger.history_count():
            seen = await journal.days_at_hand(days)
            days = [day for day in days if not is_all_known(of_day[day], seen[day], "file")]
        punches = list(chain.from_iterable(of_day[day] for day in days))
        for other, check in self.doubled if request.skips_doubles else ():
            _, shared = await self._shared_with(other, check, punches)
            kept = [punch for punch in punches if punch not in shared]
            self._counts["skipped"] += len(punches) - len(kept)
            punches = kept
        undecoded = [row.raw for row in self._contents.bad_rows] if is_first else []
        columns, shape = dict(self._export.choices), self._export.shape

        def admission(state: State, seen: SeenByDay, now: Now) -> list[Event]:
            events = admit_file(state, seen, punches, undecoded, self._whole_minutes, now)
            if is_first and state.profile.brand == "file":
                contents = self._contents
                first_day = min(contents.by_date, default="")
                events += note_file_names(state, {first_day: contents.names} | contents.later_names)
            new = recorded_in(events)
            what = request.name, self._digest, self._export.layout_name
            counts = new, rows - new, len(undecoded)
            return [
                *events,
                facts.FileImported(*what, *counts, request.by, self._span, columns, shape),
            ]

        events = await journal.admit(
            {*days, UNDATED} if undecoded else days, admission, dry_run=request.dry_run
        )
        held = [each for each in events if isinstance(each, facts.PunchesRecorded) and each.hold]
        new = recorded_in(events)
        self._counts.update(new=new, known=rows - new, held=recorded_in(held))

    def result(self) -> Result:
        request, export, counts = self._request, self._export, self._counts
        bad_rows = self._contents.bad_rows
        result = Result(self._preview() if request.dry_run else [])
        result.lines.append(
            f"{request.name}: {counts['new']:,} new, {counts['known']:,} already known, "
            f"{len(bad_rows):,} unreadable."
        )
        result.lines += [f"  line {n}: {why}" for n, why, _ in bad_rows[:BAD_ROWS_SHOWN_MAX]]
        if len(bad_rows) > BAD_ROWS_SHOWN_MAX:
            result.add_line(
                remedy("list_all_rows", number=f"{len(bad_rows) - BAD_ROWS_SHOWN_MAX:,}")
            )
        if skipped := counts["skipped"]:
            result.lines.append(
                f"Of those known, another machine has {skipped:,}, which stay its own."
            )
        if counts["held"]:
            result.add_warning(
                advise(f"Dated by a wrong clock: {count(counts['held'])}.", "see_held")
            )
        if export.other_sheets:
            names = ", ".join(export.other_sheets)
            left_out = f"These sheets have other columns, and were left out: {names}."
            result.add_warning(advise(left_out, "name_sheet"))
        if export.date_warning:
            result.warnings.append(export.date_warning)
        if export.has_only_cards:
            result.warnings.append(
                "The file has only time cards, which lack any punch that the machine did not fit "
                "to a shift. If the machine can export its attendance log, import that too."
            )
        if request.dry_run:
            result.lines.append("This was a preview. Nothing was recorded.")
        result.data = {key: counts[key] for key in ("new", "known", "held", "skipped")} | {
            "layout": export.layout_name,
            "sha256": self._digest,
            "unreadable": [{"line": line, "reason": why} for line, why, _ in bad_rows],
            "dry_run": request.dry_run,
            "columns": export.layout.described() if export.layout else {},
            "sheets": [name for name in export.sheets if name],
            "people": self._contents.people_count,
            "first_day": self._span and self._span[0],
            "last_day": self._span and self._span[1],
            "first_punches": list(map(_as_json, self._first_punches)),
        }
        return result

    def _preview(self) -> list[str]:
        layout, sheets = self._export.layout, list(filter(None, self._export.sheets))
        columns = (
            ", ".join(f"{role} = {at}" for role, at in layout.described().items()) if layout else ""
        )
        lines = [f"Columns: {columns}." if layout else "It is a report of people by days."]
        if sheets:
            lines.append(f"Sheets: {', '.join(sheets)}.")
        if self._span:
            people = self._contents.people_count
            who = "1 person" if people == 1 else f"{people:,} people"
            lines.append(f"{who}, from {self._span[0]} to {self._span[1]}. The first punches:")
        names = self._contents.names
        return lines + [_as_line(each, names.get(each.staff, "")) for each in self._first_punches]


def _as_json(punch: Punch) -> dict[str, Any]:
    return {"staff": punch.staff, "time": punch.time, "status": punch.status}


def _as_line(punch: Punch, name: str = "") -> str:
    words = punch.staff, name, punch.time.replace("T", " "), STATUSES.get(punch.status, "")
    return "  " + "  ".join(filter(None, words))
