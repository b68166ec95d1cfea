"""Reads only what is new, by finding the last records of the read before.

An unchanged count proves nothing: a full log keeps its count while people punch, and a cleared
one climbs back to it. So the cursor holds a hash of the last records' bytes, the *anchor*.
"""

from hashlib import blake2b
from typing import NamedTuple, Protocol, Self

from punchlog.adapters.machines.zkteco.detection import used_size
from punchlog.adapters.machines.zkteco.records import LAYOUTS, Layout

# Enough to reach past a run of byte-identical neighbours.
ANCHOR_RECORDS = 16
# How far back the anchor is looked for, as a full log shifts it with each punch.
SHIFT_RECORDS_MAX = 512


class Table(Protocol):
    size: int

    def read(self, start: int = 0) -> bytes: ...


class Cursor(NamedTuple):
    layout: Layout | None = None
    # The byte at which the anchor ends.
    end: int = 0
    anchor_hash: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Text that is not ours gives the cursor that knows nothing."""
        try:
            name, end, anchor_hash = text.split(":")
            return cls(LAYOUTS[name], max(int(end), 0), anchor_hash)
        except (ValueError, KeyError):
            return cls()

    @classmethod
    def after(cls, data: bytes, start: int, layout: Layout) -> Self:
        """`data` runs from the table's byte `start`, at or before the anchor, to its end."""
        end = used_size(data, layout)
        anchor = data[max(end - ANCHOR_RECORDS * layout.size, 0) : end]
        return cls(layout, start + end, _hash(anchor))

    def text(self) -> str:
        return f"{self.layout.name if self.layout else ''}:{self.end}:{self.anchor_hash}"


def read_tail(table: Table, cursor: Cursor) -> tuple[bytes, Cursor] | None:
    """The records after the anchor, and the next cursor. None when all must be read."""
    layout = cursor.layout
    if layout is None or not 0 < cursor.end <= table.size or table.size % layout.size:
        return None
    anchor_size = min(ANCHOR_RECORDS * layout.size, cursor.end)
    place = cursor.end - anchor_size
    for shift_max in (0, SHIFT_RECORDS_MAX // 16, SHIFT_RECORDS_MAX):
        start = max(place - shift_max * layout.size, 0)
        data = table.read(start)
        # The earliest match: should the anchor repeat, records are repeated and none is missed.
        for offset in range(0, place - start + 1, layout.size):
            if _hash(data[offset : offset + anchor_size]) == cursor.anchor_hash:
                return data[offset + anchor_size :], Cursor.after(data, start, layout)
    return None


def _hash(anchor: bytes) -> str:
    return blake2b(anchor, digest_size=8).hexdigest()
