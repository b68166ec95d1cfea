"""Works out what a cell of a roster means, given the shifts that there are."""

import re
from collections.abc import Sequence

from punchlog.adapters.staff_sheets.vocabulary import CODES, SHIFT_WORDS, words_of
from punchlog.adapters.tables.times import in_ascii_digits, parse_clock
from punchlog.adapters.tables.vocabulary import plain
from punchlog.events.people import DAY_OFF
from punchlog.events.settings import WorkShift
from punchlog.events.staff_sheets import RosterCell

_TIME = r"(\d{1,2}?)(?:[:.h]?(\d\d))?(?::00)? ?([ap]m?)?"
_TIMES = re.compile(rf"{_TIME} ?(?:[-\u2013~/]|to) ?{_TIME}", re.IGNORECASE)
_CODE_WORDS = {"off": "a day off", "holiday": "a holiday", "leave": "leave", "duty": "duty"}


def meaning_of(text: str, shifts: Sequence[WorkShift]) -> RosterCell:
    """Returns what a cell that is not blank means. A shift's whole name goes before all else."""
    typed, code = _key(text), CODES.get(plain(text), "")
    fitting = (
        [each.name for each in shifts if each.name.casefold() == text.casefold()]
        or [each.name for each in shifts if _key(each.name) == typed]
        or _with_times(text, shifts)
    )
    if fitting:
        code = ""
    elif typed and typed != plain(DAY_OFF) and not typed.isdigit():
        fitting = [each.name for each in shifts if _key(each.name).startswith(typed)]
    meanings = fitting + ([_CODE_WORDS[code]] if code else [])
    if len(meanings) > 1:
        return RosterCell(text, mistake=f"may be {' or '.join(meanings)}")
    if fitting or code == "off":
        return RosterCell(text, shift=fitting[0] if fitting else DAY_OFF)
    if code == "holiday":
        return RosterCell(text, is_holiday=True)
    if code:
        return RosterCell(text, mark="leave" if code == "leave" else "duty")
    names = ", ".join(each.name for each in shifts) or "none has been set yet"
    return RosterCell(text, mistake=f"is no shift ({names}), day off or leave")


def _key(name: str) -> str:
    """Returns a shift's name as it is compared, so that A is "Shift A"."""
    return "".join(word for word in words_of(name) if word not in SHIFT_WORDS) or plain(name)


def _with_times(text: str, shifts: Sequence[WorkShift]) -> list[str]:
    """Returns the shifts that have the times in a cell such as 22-06, or 9-5."""
    if not (found := _TIMES.fullmatch(" ".join(in_ascii_digits(text[:40]).split()))):
        return []
    parts = found.groups("")
    start, end = (
        parse_clock(f"{int(hour) % 24}:{minute or '00'}{half}")[1:6]
        for hour, minute, half in (parts[:3], parts[3:])
    )
    is_bare = not (parts[5] or parts[3].startswith("0"))
    afternoon = parse_clock(f"{end}pm")[1:6] if is_bare else ""
    starting = [each for each in shifts if each.start == start]
    return [each.name for each in starting if each.end == end] or [
        each.name for each in starting if each.end == afternoon
    ]
