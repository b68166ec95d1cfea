"""Tells a table's layout from its bytes, as nothing in it states the record size. Pure.

Almost any four bytes are a valid time, so decoding without an error proves little. Each layout
that divides the table reads a sample of it, and each record gets points for what is odd about
it. A layout must make most records believable, and be clearly less odd than any other.
The counter and the last read's layout only tip the balance: both can be wrong.
"""

from typing import NamedTuple

from punchlog.adapters.machines.zkteco.records import LAYOUTS, TIME_LAST, Layout, looks_like_text
from punchlog.adapters.machines.zkteco.times import DAY, YEAR, time_text

SAMPLE_RECORDS = 200
BELIEVABLE_POINTS_MAX = 4
IMPOSSIBLE_POINTS = 9

# These weigh against a layout's mean points for a record.
_COUNTER_WEIGHT = 0.5
_MEMORY_WEIGHT = 1.5
_ZERO_TAIL_WEIGHT = 0.5
_MARGIN = 0.25

# Either byte may be in either place, as some machines swap them.
_USUAL_CODES = frozenset((*range(16), 25, 255))
# The top byte of a time from 2008 to 2045. Found in the state's place, the time is misread.
_TIME_TOP_BYTES = range(16, 87)


class Hints(NamedTuple):
    # The counts that the machine gave before and after it prepared the table; 0 for none.
    counts: tuple[int, int] = (0, 0)
    clock: int | None = None
    remembered: Layout | None = None


def detect_layout(data: bytes, hints: Hints) -> Layout | None:
    """None when no layout is believable, or two are equally so. `data` is not all zeros."""
    ranked = sorted(
        (oddness, name)
        for name, layout in LAYOUTS.items()
        if len(data) % layout.size == 0 and (oddness := _oddness(data, layout, hints)) is not None
    )
    if not ranked or (len(ranked) > 1 and ranked[1][0] - ranked[0][0] < _MARGIN):
        return None
    return LAYOUTS[ranked[0][1]]


def still_fits(data: bytes, layout: Layout) -> bool:
    """Whether new records bear out the layout that earlier ones showed."""
    records = [record for record in _sample(data, layout) if any(record)]
    points = [_points(record, layout, None) for record in records]
    return 2 * sum(point <= BELIEVABLE_POINTS_MAX for point in points) >= len(points)


def used_size(data: bytes, layout: Layout) -> int:
    """The size without the all-zero records at the end, which a later punch may overwrite."""
    return -(-len(data.rstrip(b"\0")) // layout.size) * layout.size


def _sample(data: bytes, layout: Layout) -> list[bytes]:
    starts = range(0, used_size(data, layout), layout.size)
    if len(starts) > SAMPLE_RECORDS:
        # Runs of neighbours, not a stride, which could fall in step with a wrong layout.
        runs = range(0, len(starts), len(starts) // 20)
        chosen = [start for run in runs for start in starts[run : run + SAMPLE_RECORDS // 20]]
        return [data[start : start + layout.size] for start in chosen]
    return [data[start : start + layout.size] for start in starts]


def _oddness(data: bytes, layout: Layout, hints: Hints) -> float | None:
    records = _sample(data, layout)
    points = [_points(record, layout, hints.clock) for record in records]
    times = [packed for _, packed, _, _ in layout.rows(b"".join(records))]
    believed = [t for t, p in zip(times, points, strict=True) if p <= BELIEVABLE_POINTS_MAX]
    # Padding and small numbers read as the year 2000, so that year needs other support.
    firm = sum(packed >= YEAR for packed in believed)
    is_counted = min(hints.counts) <= len(data) // layout.size <= max(hints.counts)
    is_remembered = layout is hints.remembered
    is_vouched = is_counted or is_remembered or (len(records) == 2 and not any(hints.counts))
    if not (
        firm > 0.6 * len(records)
        or (len(believed) >= 0.9 * len(records) and (any(believed) or len(records) == 1))
        or (is_vouched and any(believed) and 2 * len(believed) >= len(records))
    ):
        return None
    return (
        sum(points) / len(points)
        + _ZERO_TAIL_WEIGHT * (not any(data[-layout.size :]))
        - _COUNTER_WEIGHT * is_counted
        - _MEMORY_WEIGHT * is_remembered
    )


def _points(record: bytes, layout: Layout, clock: int | None) -> int:
    person, packed, state, verify = next(layout.rows(record))
    points = _time_points(packed, clock)
    if layout is TIME_LAST:
        points += _flag_points(state, verify)
    else:
        points += _code_points(state, verify)
    if layout.person == "text":
        return points + IMPOSSIBLE_POINTS * (not looks_like_text(person))
    if not person:
        return IMPOSSIBLE_POINTS
    if layout.person == "number":
        spare, work_code = record[10:12], int.from_bytes(record[12:], "little")
        points += bool(person > 0xFFFF) + bool(person >= 10**9)
        return points + 2 * any(spare) + 2 * (work_code >= 10**8)
    # A time-last record has a zero where the other form has its time's lowest byte.
    return points + 2 * bool(person > 10_000) + (layout is not TIME_LAST and not record[3])


def _time_points(packed: int, clock: int | None) -> int:
    if packed < 5 * YEAR:
        # After a power cut a clock starts again from 2000.
        return 2 if 0 < packed < 7 * DAY else 3
    is_recent = clock is not None and clock - YEAR <= packed <= clock + DAY
    points = 0 if is_recent else 1 if packed < 45 * YEAR else 3
    return points + (not time_text(packed))


def _code_points(state: int, verify: int) -> int:
    points = 0 if verify in _USUAL_CODES else 2
    if state in _USUAL_CODES:
        return points
    return points + (4 if state in _TIME_TOP_BYTES else 3)


def _flag_points(first: int, second: int) -> int:
    points = 3 * bool(second)
    if first and first % 8 == 0:
        return points
    # The other form has its verify method here.
    return points + (2 if first and first in _USUAL_CODES else 1)
