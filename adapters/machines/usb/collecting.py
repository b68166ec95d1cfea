"""Collects a file's punches at eight bytes each, and gives them back a day at a time.

As objects, five million punches would take over a gigabyte. But a file has few people, few kinds of
direction and at most 86,400 times of day, so each is numbered once, and a punch is one integer:

    bits 40-63  the person      bits 20-39  the direction      bits 0-19  the second of the day

Punches are filed under their dates as written, as the order of day and month is known only at the
end of the file.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable
from datetime import date, datetime, timedelta, timezone
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from punchlog.adapters.tables.times import Order, date_readings
from punchlog.events.clock import DAY
from punchlog.events.failures import UsageError
from punchlog.events.names import are_alike, is_name
from punchlog.events.punch import RAW_BYTES_MAX, Punch, RawRecord

T = TypeVar("T")

BAD_ROWS_MAX = 100_000
PEOPLE_MAX = 200_000
PUNCHES_A_DAY_MAX = 250_000
USE_ORIGINAL = "Import the file as the machine wrote it"
_NAMES_A_NUMBER_MAX = 8
_MASK = 2**20 - 1
_HOUR_SECONDS = 3600
_DAY_SECONDS = 86400

# A punch's status, verify method and code.
Codes = tuple[int, int, str]


class BadRow(NamedTuple):
    # From 1, as an editor counts.
    line: int
    reason: str
    raw: RawRecord


def seconds_of(clock: str) -> int:
    """Returns the second of the day of a time such as T09:01:07."""
    return int(clock[1:3]) * 3600 + int(clock[4:6]) * 60 + int(clock[7:])


class Collector:
    """The punches, names and unreadable rows of one file, while it is parsed and afterwards."""

    def __init__(self, name: str, order: Order | None = None) -> None:
        """Starts on the file `name`. With an `order`, a date that does not fit it is no date."""
        self._name, self._order = name, order
        # A staff number, and which of its plainly different names is meant -> the person's index.
        self._people: dict[tuple[str, int], int] = {}
        self._names_of: dict[str, list[str]] = {}
        self._codes: dict[Codes, int] = {}
        self._has_next_day = False
        self.by_date: defaultdict[str, array[int]] = defaultdict(partial(array, "Q"))
        # Each number's first name in time, and for a day, the numbers that pass on to a new name.
        self.names: dict[str, str] = {}
        self.later_names: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self.bad_rows: list[BadRow] = []
        self.has_seconds = False
        # Each UTC offset that was written, with its date as written and its hour.
        self._offsets: set[tuple[str, str, timedelta]] = set()
        # Whether any time is one that a 12-hour clock does not show.
        self._has_24_hour_time = False
        self._has_inferred_next_day = False

    def person(self, staff: str, name: str = "") -> int:
        """Returns a person's part of a punch's integer."""
        name, which = " ".join(name.strip("\0").split())[:100], 0
        if name and name.isprintable() and "\ufffd" not in name:
            self.names.setdefault(staff, name)
            if is_name(name):
                which = self._which_name(staff, name)
        return self._numbered(self._people, (staff, which), "staff numbers") << 40

    def _which_name(self, staff: str, name: str) -> int:
        known = self._names_of.setdefault(staff, [])
        for which, each in enumerate(known):
            if each == name or are_alike(each, name):
                return which
        if len(known) < _NAMES_A_NUMBER_MAX:
            known.append(name)
        return len(known) - 1

    def codes(self, codes: Codes) -> int:
        """Returns a direction's part of a punch's integer."""
        return self._numbered(self._codes, codes, "kinds of direction") << 20

    def second(self, clock: str) -> int:
        """Returns a time's part of a punch's integer."""
        self.has_seconds |= not clock.endswith(":00")
        self._has_24_hour_time |= not "T01" <= clock < "T13"
        return seconds_of(clock)

    def note_offset(self, day: str, clock: str, offset: timedelta) -> None:
        """Keeps the UTC offset that a time was written with, for `check_offsets`."""
        self._offsets.add((day, clock[:3], offset))

    def is_date(self, text: str) -> bool:
        readings = date_readings(text)
        return bool(getattr(readings, self._order) if self._order else any(readings))

    def add_day(
        self, day: str, person: int, listed: list[tuple[str, str]], meaning: Callable[[str], Codes]
    ) -> None:
        """Adds one person's times of one day, each with the text after it, which `meaning` reads.

        A time is after midnight if it has a plus sign, or is before the one that it follows. Raises
        ValueError, and adds none, if that would make a day of over 23 hours or go back again.
        """
        seconds: list[int] = []
        for clock, after in listed:
            second, is_marked = self.second(clock), after.lstrip().startswith("+")
            if is_marked or (seconds and second < seconds[-1]):
                second, self._has_next_day = second + _DAY_SECONDS, True
                if not (is_marked or seconds[-1] <= second <= seconds[0] + 23 * _HOUR_SECONDS):
                    raise ValueError("the day's times are out of order")
                self._has_inferred_next_day |= not is_marked
            seconds.append(second)
        for second, (_, after) in zip(seconds, listed, strict=True):
            self.by_date[day].append(person | self.codes(meaning(after.strip(" :,;+\n"))) | second)

    def set_aside(self, index: int, text: str, layout: str, reason: str) -> None:
        """Keeps an unreadable row, whose `index` counts from 0, so that it can be listed."""
        kept = (text.strip("\0") or "\0")[:RAW_BYTES_MAX].encode(errors="replace")[:RAW_BYTES_MAX]
        raw = RawRecord(kept.hex(), f"usb-{layout}", reason)
        self.bad_rows.append(BadRow(index + 1, reason, raw))
        if len(self.bad_rows) > BAD_ROWS_MAX:
            line, why, _ = self.bad_rows[0]
            raise UsageError(
                f"{self._name} has over {BAD_ROWS_MAX:,} unreadable rows, starting with line "
                f"{line} ({why}). {USE_ORIGINAL}."
            )

    def redate(self, dates: dict[str, str]) -> None:
        """Moves the punches of some dates, as they are written, to others."""
        written, self.by_date = self.by_date, defaultdict(partial(array, "Q"))
        for text in list(written):
            self.by_date[dates.get(text, text)] += written.pop(text)
        self._offsets = {(dates.get(day, day), hour, offset) for day, hour, offset in self._offsets}

    def check_offsets(self, order: Order, zone: str) -> None:
        """Refuses times whose UTC offset is not the one that `zone` has then.

        Such a time is either the office's own, from a machine that was left in its factory's zone,
        or was converted by a program. Nothing shows which.
        """
        for day, hour, offset in sorted(self._offsets):
            start = f"{getattr(date_readings(day), order)}{hour}"
            time = datetime.fromisoformat(start).replace(tzinfo=ZoneInfo(zone))
            if offset not in (time.utcoffset(), time.replace(fold=1).utcoffset()):
                raise UsageError(
                    f"{self._name} has times in {timezone(offset)}, which on {start[:10]} is not "
                    f"the time of this machine's zone, {zone}. Export it again in the office's "
                    "time. If the times are the office's already, delete the offset after them."
                )

    def check_not_12_hour(self, order: Order) -> None:
        """Refuses a file whose times are on a 12-hour clock, and have lost their AM and PM.

        That shows where no time is from 13:00 to 00:59, and people's days mostly run backwards.
        """
        if self._has_24_hour_time:
            return
        days = [getattr(date_readings(text), order) for text in self.by_date]
        is_oldest_first = len(days) > 1 and days[0] < days[-1]
        backwards = total = 0
        for punches in self.by_date.values() if is_oldest_first else ():
            by_person = defaultdict(list)
            for each in punches:
                by_person[each >> 40].append(each & _MASK)
            for seconds in (each for each in by_person.values() if len(each) > 1):
                total += 1
                backwards += any(b < a - _HOUR_SECONDS for a, b in pairwise(seconds))
        if self._has_inferred_next_day or backwards * 2 > total:
            raise UsageError(
                f"{self._name} seems to have times on a 12-hour clock, with no AM or PM. "
                f"{USE_ORIGINAL}, or format its times as yyyy-mm-dd hh:mm:ss."
            )

    def settle_dates(self, order: Order) -> None:
        """Files the punches under ISO dates, once the order of the file's dates is known."""
        written, self.by_date = self.by_date, defaultdict(partial(array, "Q"))
        for text in list(written):
            day, punches = getattr(date_readings(text), order), written.pop(text)
            if self._has_next_day:
                after = str(date.fromisoformat(day) + DAY)
                if late := [
                    each - _DAY_SECONDS for each in punches if each & _MASK >= _DAY_SECONDS
                ]:
                    self.by_date[after].extend(late)
                punches = array("Q", (each for each in punches if each & _MASK < _DAY_SECONDS))
            if punches:
                self.by_date[day] += punches
        for day, punches in self.by_date.items():
            if len(punches) > PUNCHES_A_DAY_MAX:
                raise UsageError(f"{self._name} has over {PUNCHES_A_DAY_MAX:,} punches on {day}.")
        self._staff, self._meanings = [staff for staff, _ in self._people], list(self._codes)
        self._clocks = _Clocks()
        self._date_names()

    def _date_names(self) -> None:
        """Finds the day on which each number passed on, if its names follow one another in time."""
        several = {staff: names for staff, names in self._names_of.items() if len(names) > 1}
        days_of: defaultdict[int, list[str]] = defaultdict(list)
        for day in sorted(self.by_date) if several else ():
            for person in {each >> 40 for each in self.by_date[day]}:
                days_of[person].append(day)
        for staff, names in several.items():
            days = (days_of[self._people[staff, which]] for which in range(len(names)))
            spans = sorted((d[0], d[-1], name) for d, name in zip(days, names, strict=True) if d)
            if spans and all(earlier[1] < later[0] for earlier, later in pairwise(spans)):
                self.names[staff] = spans[0][2]
                for first_day, _, name in spans[1:]:
                    self.later_names[first_day][staff] = name

    def staff_width(self) -> int:
        """Returns the number of digits that every staff number has, or 0 if they have no one."""
        widths = {len(staff) if staff.isdigit() else 0 for staff in self._staff}
        return widths.pop() if len(widths) == 1 else 0

    def respell(self, spelling: Callable[[str], str]) -> None:
        """Changes how each staff number is written, once the dates are settled."""
        self._staff = list(map(spelling, self._staff))
        self.names = {spelling(staff): name for staff, name in self.names.items()}
        for day, names in self.later_names.items():
            self.later_names[day] = {spelling(staff): name for staff, name in names.items()}

    @property
    def people_count(self) -> int:
        return len({staff for staff, _ in self._people})

    def punches_on(self, day: str) -> list[Punch]:
        """Returns the punches of one ISO date, in the file's order, with any repeats."""
        staff, meanings, clocks = self._staff, self._meanings, self._clocks
        punches = []
        for each in self.by_date[day]:
            status, verify, code = meanings[each >> 20 & _MASK]
            punches.append(
                Punch(staff[each >> 40], day + clocks[each & _MASK], status, verify, code)
            )
        return punches

    def _numbered(self, known: dict[T, int], value: T, what: str) -> int:
        if len(known) > PEOPLE_MAX:
            raise UsageError(f"{self._name} has over {PEOPLE_MAX:,} {what}. Check its columns.")
        return known.setdefault(value, len(known))


class _Clocks(dict[int, str]):
    """Each second of the day as text such as T09:01:07, which is made at its first use."""

    def __missing__(self, second: int) -> str:
        text = self[second] = f"T{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"
        return text
