"""Turns a batch's punches into the cells of the described columns. Pure.

It works a column at a time, so that each column's settings are looked at once for a batch.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from operator import attrgetter
from typing import Any, TypeVar

from punchlog.adapters.destinations.columns.settings import TIMES, Column, WithColumns
from punchlog.adapters.destinations.columns.time_format import time_writer
from punchlog.events.delivery import Batch, PublicPunch, Refusal

T = TypeVar("T")

DEFAULT_TIME_FORMAT = "yyyy-MM-dd HH:mm:ss"
# The end of a break and the start of overtime are ways in, and their opposites are ways out.
_DIRECTIONS = {0: "in", 3: "in", 4: "in", 1: "out", 2: "out", 5: "out"}
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,18}")


class Unfit(Exception):
    """A punch cannot be written as it is. Its batch is refused, so that the punch is parked."""

    def __init__(self, code: str) -> None:
        self.refusal = Refusal(422, code)


def own_columns(time_format: str = "") -> tuple[Column, ...]:
    """Returns the columns of a destination for which the user has described none."""
    return (
        Column("id", "id"),
        Column("machine", "machine"),
        Column("staff", "staff"),
        Column("time", "time", time_format),
        Column("status", "status"),
        Column("verify", "verify"),
        Column("original_time", "original_time", time_format),
    )


def raw_cells(settings: WithColumns, column: Column, batch: Batch, written: datetime) -> list[Any]:
    """Returns one column's cell for each punch, with times as `datetime`. Raises `Unfit`."""
    punches = batch.punches
    match column.value:
        case "id" | "staff" | "status" | "verify":
            return list(map(attrgetter(column.value), punches))
        case "time" | "original_time":
            texts = map(attrgetter(column.value), punches)
            return [datetime.fromisoformat(text) if text else None for text in texts]
        case "direction":
            return _directions(settings, column, batch)
    device = _of_machine(settings.device_ids, batch.serial, settings.device_id or batch.serial)
    same_for_all = {
        "machine": batch.serial,
        "machine_name": batch.name,
        "device": str(device),
        "written": written,
        "constant": column.constant,
    }
    return [same_for_all[column.value]] * len(punches)


def cells(settings: WithColumns, column: Column, batch: Batch, written: datetime) -> list[Any]:
    """Returns one column's cell for each punch, with times in its format. Raises `Unfit`."""
    found = raw_cells(settings, column, batch, written)
    if column.value in TIMES:
        write = time_writer(column.format or DEFAULT_TIME_FORMAT)
        found = [time and write(time) for time in found]
    if column.number:
        found = list(map(whole_number, found))
    if column.width and any(len(as_text(cell)) > column.width for cell in found):
        raise Unfit("too_long")
    return found


def whole_number(cell: object) -> int | None:
    """Returns a cell as a number, or None if it is empty. Raises `Unfit`."""
    if cell is None or isinstance(cell, int):
        return None if cell is None else int(cell)
    if cell and not _WHOLE_NUMBER.fullmatch(str(cell)):
        raise Unfit("not_a_number")
    return int(str(cell)) if cell else None


def as_text(cell: object) -> str:
    if isinstance(cell, bool):
        return "true" if cell else "false"
    return "" if cell is None else str(cell)


def stamped_day(punch: PublicPunch) -> str:
    """Returns the day under which a punch's id is filed. Correcting its time does not change it."""
    return (punch.original_time or punch.time)[:10]


def _directions(settings: WithColumns, column: Column, batch: Batch) -> list[Any]:
    written_as = {"in": column.in_, "out": column.out, "neither": column.neither}
    fixed, otherwise = (
        _of_machine(settings.directions, batch.serial, ""),
        settings.default_direction,
    )
    found = [written_as[fixed or _DIRECTIONS.get(p.status, otherwise)] for p in batch.punches]
    if None in found:
        raise Unfit("no_direction")
    return found


def _of_machine(by_serial: Mapping[str, T], serial: str, otherwise: str) -> T | str:
    matches: Sequence[T] = [
        v for key, v in by_serial.items() if key.casefold() == serial.casefold()
    ]
    return matches[0] if matches else otherwise
