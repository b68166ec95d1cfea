"""Finds the segments of a log that are worth decoding, by their first lines and by their bytes."""

from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise, takewhile
from pathlib import Path

from punchlog.adapters.store.scan import Position, Scan, segment_path, segments_in
from punchlog.events.clock import EARLIEST
from punchlog.events.line import Line, decode_line
from punchlog.events.ports import Disk

# Holds the first line of nearly any segment. A longer line only means that less is skipped.
_HEAD_BYTES = 128 * 1024


class Skim:
    def __init__(self, disk: Disk, folder: Path) -> None:
        self._disk = disk
        self._folder = folder
        self.segments = segments_in(disk, folder)

    def index_at(self, moment: datetime) -> int:
        """Of the last segment that began before `moment`, by a clock not evidently wrong."""
        for index in reversed(range(len(self.segments))):
            head = self._disk.read(segment_path(self._folder, self.segments[index]), _HEAD_BYTES)
            first = decode_line(head.partition(b"\n")[0])
            if first and EARLIEST <= first.at < moment:
                return index
        return 0

    def data(self, index: int) -> bytes:
        return self._disk.read(segment_path(self._folder, self.segments[index]))

    def lines(self, index: int) -> Iterator[Line]:
        segment, *following = self.segments[index : index + 2]
        scan = Scan(self._disk, self._folder, Position(segment, 0, segment - 1))
        return takewhile(lambda line: not following or line.n < following[0], scan)

    def numbered(self, numbers: range) -> list[Line]:
        """Decodes only these lines, and leaves out any that are damaged."""
        found: list[Line] = []
        for index, (segment, following) in enumerate(pairwise([*self.segments, numbers.stop])):
            wanted = range(max(segment, numbers.start), min(following, numbers.stop))
            data, at = self.data(index) if wanted else b"", 0
            for number in wanted:
                # Inside a JSON string the quotes would be escaped, so this is a line's own number.
                if (mark := data.find(b',"n":%d,"at":' % number, at)) >= 0:
                    start, at = data.rfind(b"\n", 0, mark) + 1, data.find(b"\n", mark)
                    found += filter(None, [decode_line(data[start:at])])
        return found

    def last_with(self, needle: bytes, indexes: range) -> Line | None:
        for index in reversed(indexes):
            data = self.data(index)
            if (found := data.rfind(needle)) >= 0:
                return decode_line(data[data.rfind(b"\n", 0, found) + 1 : data.find(b"\n", found)])
        return None
