"""A file's bytes as lines, one at a time: a list of them would be three times its size."""

import json
from collections.abc import Iterator
from io import BytesIO, TextIOWrapper

from punchlog.adapters.machines.usb.times import has_time_of_day

_ROW_LINES_MAX = 4


def lines_of(data: bytes) -> Iterator[str]:
    """Without their endings. The last is empty where the file ends with a whole line."""
    return _with_broken_cells_joined(_split(data)) if b'"' in data else _split(data)


def _split(data: bytes) -> Iterator[str]:
    # A hole of NULs at the start says nothing of the encoding.
    encoding = json.detect_encoding(data.lstrip(b"\0"))
    if encoding != "utf-8":
        data = data.decode(encoding, errors="replace").encode()
    line = "\n"
    for line in TextIOWrapper(BytesIO(data), "utf-8", errors="replace"):
        yield line.removesuffix("\n")
    if line.endswith("\n"):
        yield ""


def _with_broken_cells_joined(lines: Iterator[str]) -> Iterator[str]:
    """Mends rows in which a quoted name holds a line break. The other lines keep their numbers."""
    # From a line that leaves a quote open.
    pieces: list[str] = []
    for line in lines:
        is_unpaired = line.count('"') % 2
        if pieces and is_unpaired and not any(map(has_time_of_day, pieces)):
            yield from [" ".join([*pieces, line]), *[""] * len(pieces)]
            pieces = []
            continue
        if pieces and (is_unpaired or len(pieces) == _ROW_LINES_MAX - 1):
            yield from pieces
            pieces = []
        if pieces or is_unpaired:
            pieces.append(line)
        else:
            yield line
    yield from pieces
