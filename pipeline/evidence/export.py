"""Makes an export. It reads the logs without their lock, so it works beside the service.

Each log's part of an export is made like this:

- The chosen days select a range of lines (see `excerpt_range`).
- The lines before that range are folded into opening.json, so that the range can be replayed.
- The lines in the range are copied as they are stored. In an anonymised export they are rewritten,
  and chained again with new sums.
- The punches go to the CSV last, because each row gives its punch's final state.

For example, if the days cover lines 40 to 90 of 120, the export has the state after line 39, and
lines 40 to 90. The manifest records line 39 as `after`, 40 as `first`, 90 as `last` and 120 as
`head`.
"""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from punchlog.adapters.data_folder.identity import pc_key
from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.destinations import csv_layout
from punchlog.adapters.destinations.csv_layout import csv_text, escape_formula
from punchlog.adapters.evidence import manifest as manifests
from punchlog.adapters.evidence.chain_verifier import ChainVerifier
from punchlog.adapters.evidence.export_writer import ExportWriter, new_export, render_report
from punchlog.adapters.evidence.frozen_log import FrozenLog, Segment
from punchlog.adapters.evidence.manifest import ChainPosition, ExportedLog, ExportManifest
from punchlog.adapters.store.scan import segment_path
from punchlog.adapters.store.writer import SEGMENT_BYTES
from punchlog.events import VERSION
from punchlog.events.delivery import public_punches
from punchlog.events.failures import UsageError
from punchlog.events.line import Line, encode_write
from punchlog.events.ports import Disk
from punchlog.events.problems import advise
from punchlog.pipeline.queries.sources import OPENING, encode_opening
from punchlog.pipeline.runtime.requests import Progress, ignore_progress
from punchlog.stages.audit.anonymous import Anonymiser
from punchlog.stages.audit.excerpt import LastStateChanges, excerpt_range, redact_opening
from punchlog.stages.audit.figures import ReportFigures
from punchlog.stages.delivery.listing import PunchStates, Row
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.state import State, decode_state, encode_state, fold_into

CSV_COLUMNS = (
    *csv_layout.COLUMNS,
    "state",
    "line",
    "state_line",
    "state_since",
    "destination",
    "sent_as",
    "correction",
)
# Replaces the sum of the line before an anonymised range, as a sum could confirm a guess at what
# the log held.
ANONYMOUS_SUM = "anonymised"
_CHUNK_BYTES = 64 * 1024
_encode_line = msgspec.json.Encoder().encode
_decode_lines = msgspec.json.Decoder(Line).decode_lines


@dataclass
class ExcerptSummary:
    """What the manifest and the report say of one log."""

    log: ExportedLog
    state: State
    figures: ReportFigures
    destinations: Counter[str]
    # When its first and its last line were written.
    times: tuple[datetime, datetime] | None


def export(
    folder: DataFolder,
    disk: Disk,
    out: Path,
    chosen: Selection,
    *,
    anonymise: bool,
    by: str,
    now: datetime,
    progress: Progress = ignore_progress,
    needs_machine: bool = True,
) -> tuple[ExportManifest, str]:
    """Writes the zip to `out`, and returns its manifest and the signing key's fingerprint.

    Without `needs_machine`, the PC's own log is enough, as support needs it before any is added.
    """
    serials = [serial for serial in folder.serials(disk) if chosen.serial in ("", serial)]
    if needs_machine and not serials:
        cause = f"There is nothing to export in {folder.root}."
        raise UsageError(advise(cause, "check_folder_or_sync"))
    # Anonymised lines are not those that the PC stored, so a throwaway key signs them.
    key = Ed25519PrivateKey.generate() if anonymise else pc_key(folder)
    anonymiser = Anonymiser(secrets.token_bytes(32)) if anonymise else None

    with new_export(out) as bundle, TemporaryFile(dir=out.parent) as csv:
        summaries: list[ExcerptSummary] = []
        csv.write(csv_text([CSV_COLUMNS]).encode())
        for done, serial in enumerate([*serials, ""]):
            progress("Exporting the logs", done, len(serials) + 1)
            log = folder.log_of(serial or None)
            with TemporaryFile(dir=out.parent) as spool:
                name = log.relative_to(folder.root)
                excerpt = Excerpt(serial, name, FrozenLog(disk, log), spool, anonymiser)
                days = chosen if serial else _days_for_pc(chosen, summaries)
                summary = excerpt.write(bundle, csv, days)
            if summary and (summary.log.head.line or summary.log.damage):
                summaries.append(summary)
        if needs_machine and not any(summary.log.serial for summary in summaries):
            raise UsageError("Nothing was recorded on or before those days. Check the dates.")
        progress("Packing the punches", 0, 0)
        csv.seek(0)
        bundle.add(manifests.PUNCHES, iter(partial(csv.read, 2**20), b""), may_be_huge=True)
        manifest = ExportManifest(
            v=manifests.MANIFEST_VERSION,
            program=f"punchlog {VERSION}",
            made=now.replace(microsecond=0),
            by=anonymiser.user(by) if anonymiser else by,
            anonymised=anonymise,
            machine=chosen.serial,
            first_day=chosen.first_day,
            last_day=chosen.last_day,
            logs=[summary.log for summary in summaries],
        )
        fingerprint = manifests.key_fingerprint(key.public_key())
        bundle.add(
            manifests.REPORT,
            [render_report(manifest, fingerprint, [(s.log, s) for s in summaries])],
        )
        bundle.sign(manifest, key)
    return manifest, fingerprint


def _days_for_pc(chosen: Selection, summaries: list[ExcerptSummary]) -> Selection:
    """Returns the days to export of the PC's own log.

    That log says whether the service ran, so the days are widened to span all the machines' lines.
    """
    days = [at.date().isoformat() for summary in summaries for at in summary.times or ()]
    return Selection(
        first_day=chosen.first_day and min([chosen.first_day, *days]),
        last_day=chosen.last_day and max([chosen.last_day, *days]),
    )


class Excerpt:
    """Writes one log into an export.

    `spool` is a temporary file that holds the lines with punches until their final states are
    known.
    """

    def __init__(
        self,
        serial: str,
        name: Path,
        log: FrozenLog,
        spool: IO[bytes],
        anonymiser: Anonymiser | None,
    ) -> None:
        self._serial = serial
        self._name = name
        self._log = log
        self._spool = spool
        self._anonymiser = anonymiser
        self._state = State()
        self._destinations: Counter[str] = Counter()
        self._times: tuple[datetime, datetime] | None = None
        self._after = ChainPosition()
        self._ends: tuple[ChainPosition, ChainPosition] | None = None

    def write(
        self, bundle: ExportWriter, csv: IO[bytes], chosen: Selection
    ) -> ExcerptSummary | None:
        """Adds the log's lines to `bundle` and its punches to `csv`, and returns its summary.

        Returns None, and adds nothing, when the log begins after the chosen days.
        """
        scan = whole = self._log.scan()
        first, last = 1, None
        if chosen.first_day or chosen.last_day:
            first, last = excerpt_range(whole, chosen)
            if last == 0:
                return None
            scan = self._log.scan()
            # A range that reaches the last sound line also takes in any damage after that line.
            last = None if first <= last >= whole.end.number else last
        lines = self._open(self._anonymised(scan) if self._anonymiser else iter(scan), first)
        opening = encode_state(self._state)
        folded = self._fold(lines if last is None or first <= last else (), last, chosen)

        if self._anonymiser:
            line = self._after.line
            after = ChainPosition(line, ANONYMOUS_SUM) if line else ChainPosition()
            segments = _rechained(folded, after)
        else:
            for _ in folded:
                pass
            after, end = self._after, self._ends[1] if self._ends else self._after
            segments = self._log.segments(after, None if last is None else end)
        stored = self._stored(bundle, segments)
        chain_verifier = ChainVerifier(stored, after)
        fault = chain_verifier.run()
        for _ in stored:
            pass
        if after.line:
            state = decode_state(opening)
            redact_opening(state, self._figures.staff)
            data = encode_opening(after.line, after.sum, state)
            bundle.add((self._name / OPENING).as_posix(), [data])

        ends, head = self._ends, ChainPosition(whole.end.number, whole.end.sum)
        if self._anonymiser:
            ends = (chain_verifier.first, chain_verifier.last) if chain_verifier.first else None
            head = ChainPosition(head.line)
        log = ExportedLog(
            serial=self._serial,
            name=self._state.profile.name,
            folder=self._name.as_posix(),
            after=after,
            first=ends[0] if ends else None,
            last=ends[1] if ends else None,
            head=head,
            counts=self._figures.counts() if self._serial else {},
            damage=fault.message if fault else "",
            lost=whole.gaps + ([(head.line + 1, head.line + 1)] if whole.tail else []),
        )
        csv.writelines(self._csv())
        self._figures.chart.finish()
        return ExcerptSummary(log, self._state, self._figures, self._destinations, self._times)

    def _csv(self) -> Iterator[bytes]:
        """Yields the punches as CSV in the log's order, and adds them to the report's picture."""
        zone, serial = self._state.profile.zone, self._serial
        for rows, line_numbers in self._rows():
            self._figures.chart.add_rows(rows)
            public = public_punches(serial, zone, [row[1] for row in rows])
            changes = [self._changes.of(row[0]) for row in rows]
            self._destinations.update(change[2] for change in changes if change[2])
            yield csv_layout.csv_text(
                (
                    *(*csv_layout.cells(serial, punch), row[2], line_number, *change),
                    *(escape_formula(to), *self._remarks(row[0], punch.staff)),
                )
                for punch, row, line_number, (*change, to) in zip(
                    public, rows, line_numbers, changes, strict=True
                )
            ).encode()

    def _remarks(self, number: int, staff: str) -> tuple[str, str]:
        """Returns the number that a punch was sent under if mapped, and any correction of it."""
        sent_as, made = self._state.mapping.of(number, staff), self._state.corrections.of(number)
        text = f"{made[0]} by {made[1].by}: {made[1].reason}" if made else ""
        return sent_as and escape_formula(sent_as), text and escape_formula(text)

    def _rows(self) -> Iterator[tuple[list[Row], list[int]]]:
        """Yields the spooled punches in chunks, each with the line number of each of its rows."""
        self._spool.seek(0)
        while lines := _decode_lines(b"".join(self._spool.readlines(_CHUNK_BYTES))):
            states = PunchStates(self._state.ledger, (line.event for line in lines))
            rows: list[Row] = []
            line_numbers: list[int] = []
            for line in lines:
                rows += states.rows([line.event])
                line_numbers += [line.n] * (len(rows) - len(line_numbers))
            yield rows, line_numbers

    def _anonymised(self, lines: Iterable[Line]) -> Iterator[Line]:
        """Anonymises every line from line 1, so that the opening state is anonymous too."""
        assert self._anonymiser
        for line in lines:
            yield replace(line, event=self._anonymiser(line.event))

    def _open(self, lines: Iterator[Line], first: int) -> Iterator[Line]:
        """Applies the lines before `first`, and returns the rest."""
        apply, before = fold_into(self._state), None
        for line in lines:
            if line.n >= first:
                lines = chain([line], lines)
                break
            apply(before := line)
        if before:
            self._after = ChainPosition(before.n, before.sum)
        return lines

    def _fold(self, lines: Iterable[Line], last: int | None, chosen: Selection) -> Iterator[Line]:
        """Applies and yields the lines up to `last`, and gathers the report's figures from them."""
        self._figures = ReportFigures(self._state, chosen, partial(_write_to_spool, self._spool))
        self._changes = LastStateChanges(self._state.ledger.next_number)
        apply = fold_into(self._state, self._figures, self._changes)
        first = line = None
        for line in lines:
            if first is None:
                first = line
                self._figures.begin(line.at)
            apply(line)
            yield line
            # Where damage took the end of a write, only a later write shows that it was saved.
            if last and line.n >= last and line.ends_a_write:
                break
        if first and line:
            self._figures.end(line.at)
            self._times = (first.at, line.at)
            self._ends = (ChainPosition(first.n, first.sum), ChainPosition(line.n, line.sum))

    def _stored(self, bundle: ExportWriter, segments: Iterable[Segment]) -> Iterator[Segment]:
        """Adds each segment to the bundle as it is yielded."""
        for segment, data in segments:
            bundle.add(segment_path(self._name, segment).as_posix(), [data])
            yield segment, data


def _write_to_spool(spool: IO[bytes], line: Line) -> None:
    spool.write(_encode_line(line) + b"\n")


def _rechained(lines: Iterable[Line], after: ChainPosition) -> Iterator[Segment]:
    """Encodes rewritten lines into segments, with a new chain of sums that starts at `after`.

    The lines keep their numbers, times and grouping into writes, so a missing line still shows.
    """
    segment, prev, data = after.line + 1, after.sum, bytearray()
    writes = groupby(enumerate(lines), lambda x: (x[1].write or x[1].n, x[1].n - x[0]))
    for _, numbered in writes:
        write = [line for _, line in numbered]
        if len(data) >= SEGMENT_BYTES:
            yield segment, bytes(data)
            segment, data = write[0].n, bytearray()
        new, text = encode_write([line.event for line in write], write[0].at, write[0].n, prev)
        prev = new[-1].sum
        data += text
    if data:
        yield segment, bytes(data)
