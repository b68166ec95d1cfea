"""One log's part of an export: its lines, its opening state, its punches and its figures."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain, groupby
from pathlib import Path
from typing import IO

import msgspec
from msgspec.structs import replace

from punchlog.adapters.destinations import csv_rows
from punchlog.adapters.evidence.bundle import Bundle
from punchlog.adapters.evidence.cut import Cut, Segment
from punchlog.adapters.evidence.manifest import ExportedLog, Link
from punchlog.adapters.evidence.walk import Walk
from punchlog.adapters.store.scan import segment_path
from punchlog.adapters.store.writer import SEGMENT_BYTES
from punchlog.events.delivery import public_punches
from punchlog.events.facts import ROWS_MAX
from punchlog.events.line import Line, encode_write
from punchlog.pipeline.evidence.opening import OPENING, encode_opening
from punchlog.stages.decisions.waiting import Selection
from punchlog.stages.state import State, decode_state, encode_state, folder
from punchlog.stages.views.anonymous import Anonymiser
from punchlog.stages.views.figures import Figures
from punchlog.stages.views.moves import Moves
from punchlog.stages.views.register import Register, Row
from punchlog.stages.views.stretch import stretch_of, withhold

CSV_COLUMNS = (*csv_rows.COLUMNS, "state", "line", "state_line", "state_since", "destination")
# Stands for the sum of the line before an anonymised stretch, which could confirm a guess at it.
ANONYMOUS_SUM = "anonymised"

_encode_line = msgspec.json.Encoder().encode
_decode_line = msgspec.json.Decoder(Line).decode


class Excerpt:
    """`spool` holds the lines with punches until their final states are known."""

    def __init__(
        self, serial: str, name: Path, cut: Cut, spool: IO[bytes], anonymiser: Anonymiser | None
    ) -> None:
        self._serial = serial
        self._name = name
        self._cut = cut
        self._spool = spool
        self._anonymiser = anonymiser
        self.state = State()
        self.destinations: Counter[str] = Counter()
        # When its first and its last line were written.
        self.times: tuple[datetime, datetime] | None = None
        self._after = Link()
        self._ends: tuple[Link, Link] | None = None

    def write(self, bundle: Bundle, chosen: Selection) -> ExportedLog | None:
        """None when the log begins after the chosen days, and so has nothing to say of them."""
        scan = whole = self._cut.scan()
        first, last = 1, None
        if chosen.first_day or chosen.last_day:
            first, last = stretch_of(whole, chosen)
            if last == 0:
                return None
            scan = self._cut.scan()
            # Damage after the last sound line belongs to a stretch that reaches it.
            last = None if first <= last >= whole.end.number else last
        lines = self._open(self._anonymised(scan) if self._anonymiser else iter(scan), first)
        opening = encode_state(self.state)
        folded = self._fold(lines if last is None or first <= last else (), last, chosen)

        if self._anonymiser:
            after = Link(self._after.line, ANONYMOUS_SUM) if self._after.line else Link()
            segments = _rechained(folded, after)
        else:
            for _ in folded:
                pass
            after, end = self._after, self._ends[1] if self._ends else self._after
            segments = self._cut.segments(after, None if last is None else end)
        stored = self._stored(bundle, segments)
        walk = Walk(stored, after)
        fault = walk.run()
        for _ in stored:
            pass
        if after.line:
            state = decode_state(opening)
            withhold(state, self.figures.staff)
            data = encode_opening(after.line, after.sum, state)
            bundle.add((self._name / OPENING).as_posix(), [data])

        ends, head = self._ends, Link(whole.end.number, whole.end.sum)
        if self._anonymiser:
            ends, head = (walk.first, walk.last) if walk.first else None, Link(head.line)
        return ExportedLog(
            serial=self._serial,
            name=self.state.profile.name,
            folder=self._name.as_posix(),
            after=after,
            first=ends[0] if ends else None,
            last=ends[1] if ends else None,
            head=head,
            counts=self.figures.counts() if self._serial else {},
            damage=fault.message if fault else "",
            lost=whole.gaps + ([(head.line + 1, head.line + 1)] if whole.tail else []),
        )

    def csv(self) -> Iterator[bytes]:
        """In the log's order. It also fills the picture's lanes of punches."""
        register, zone, serial = Register(self.state.ledger), self.state.profile.zone, self._serial
        for rows, line_numbers in self._rows(register):
            self.figures.picture.add_rows(rows)
            public = public_punches(serial, zone, [row[1] for row in rows])
            moves = [self._moves.of(row[0]) for row in rows]
            self.destinations.update(move[2] for move in moves if move[2])
            yield csv_rows.csv_text(
                (*csv_rows.cells(serial, punch), row[2], line_number, *move)
                for punch, row, line_number, move in zip(
                    public, rows, line_numbers, moves, strict=True
                )
            ).encode()

    def _rows(self, register: Register) -> Iterator[tuple[list[Row], list[int]]]:
        rows: list[Row] = []
        line_numbers: list[int] = []
        self._spool.seek(0)
        for line in map(_decode_line, self._spool):
            rows += register.rows([line.event])
            line_numbers += [line.n] * (len(rows) - len(line_numbers))
            if len(rows) >= ROWS_MAX:
                yield rows, line_numbers
                rows, line_numbers = [], []
        yield rows, line_numbers

    def _anonymised(self, lines: Iterable[Line]) -> Iterator[Line]:
        """From line 1, so that the opening state too is made of nothing but these."""
        assert self._anonymiser
        for line in lines:
            yield replace(line, event=self._anonymiser(line.event))

    def _open(self, lines: Iterator[Line], first: int) -> Iterator[Line]:
        """Fold the lines before `first`, and return the rest."""
        apply, before = folder(self.state), None
        for line in lines:
            if line.n >= first:
                lines = chain([line], lines)
                break
            apply(before := line)
        if before:
            self._after = Link(before.n, before.sum)
        return lines

    def _fold(self, lines: Iterable[Line], last: int | None, chosen: Selection) -> Iterator[Line]:
        def keep(line: Line) -> None:
            self._spool.write(_encode_line(line) + b"\n")

        self.figures = Figures(self.state, chosen, keep)
        self._moves = Moves(self.state.ledger.next_number)
        apply = folder(self.state, self.figures, self._moves)
        first = line = None
        for line in lines:
            if first is None:
                first = line
                self.figures.begin(line.at)
            apply(line)
            yield line
            # Where damage took the end of a write, only a later write shows that it was saved.
            if last and line.n >= last and (not line.write or line.n == line.write[1]):
                break
        if first and line:
            self.figures.end(line.at)
            self.times = (first.at, line.at)
            self._ends = (Link(first.n, first.sum), Link(line.n, line.sum))

    def _stored(self, bundle: Bundle, segments: Iterable[Segment]) -> Iterator[Segment]:
        for segment, data in segments:
            bundle.add(segment_path(self._name, segment).as_posix(), [data])
            yield segment, data


def _rechained(lines: Iterable[Line], after: Link) -> Iterator[Segment]:
    """With the same numbers, times and writes, so that a gap is still a gap."""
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
