"""Finds dates that a spreadsheet has read, or may have read, with the day and the month swapped.

Set to month first, Excel makes 4 March of 03/04/2026, and leaves 25/04/2026 as text.

    The file has                                          So it is
    A converted date with a day over 12                   Read as it is
    Converted dates among text that was left              Refused
    Converted dates on one day of several months          Refused
    Converted dates that lie far closer than if swapped   Read as it is
    A date that would be in the future only if swapped    Read as it is
    None of these, as where it has a single day           Asked about
"""

import re
from collections.abc import Collection
from datetime import date

from punchlog.adapters.tables.sheet import ShownOrder
from punchlog.adapters.tables.times import Order, date_readings, span_of
from punchlog.events.failures import UsageError
from punchlog.events.problems import advise

# Of two readings, one that covers this many times as long as the other is not believed.
_SPAN_RATIO = 5


def check_not_swapped(texts: Collection[str], order: Order, name: str, is_workbook: bool) -> None:
    """Refuses a file whose dates show that a spreadsheet swapped their day and month."""
    readings = {text: date_readings(text) for text in texts}
    days = {text: day for text, each in readings.items() if (day := getattr(each, order))}
    as_text = [text for text in days if not all(readings[text][:2])]
    notations = set(map(_notation, as_text))
    converted = [day for text, day in days.items() if _notation(text) not in notations]
    if not converted or max(day[8:] for day in converted) > "12":
        return
    swapped = list(map(_swapped, converted))
    changed = [day for day in converted if day != _swapped(day)]
    if as_text:
        kept = [days[text] for text in as_text]
        is_swapped = is_workbook or span_of(swapped + kept) <= span_of(converted + kept)
    else:
        is_swapped = is_workbook and span_of(swapped) * _SPAN_RATIO < span_of(converted)
    if is_swapped and changed:
        example = min(changed)
        raise UsageError(
            f"In {name}, a spreadsheet seems to have swapped the day and the month of dates "
            f"such as {example}. Import the file as it was exported, before it was saved again."
        )


def doubted_dates(
    texts: Collection[str], shown: ShownOrder, day_first: bool | None, name: str, today: str
) -> dict[str, str]:
    """Returns each date that may have been swapped, with the date that a person's answer makes it.

    A spreadsheet made these dates, and shows them in the order `shown`. Raises `UsageError` if some
    are in doubt and `day_first` gives no answer.
    """
    days = [text for text in texts if text == date_readings(text).day_first]
    if not days or max(day[8:] for day in days) > "12":
        return {}
    swapped = list(map(_swapped, days))
    changed = sorted(day for day in days if day != _swapped(day))
    is_settled = max(days) <= today < max(swapped) or span_of(days) * _SPAN_RATIO < span_of(swapped)
    if is_settled or not changed:
        return {}
    if day_first is None:
        if_day_first = changed[0] if shown == "day_first" else _swapped(changed[0])
        written = "/".join(reversed(if_day_first.split("-")))
        cause = (
            f"In {name}, nothing shows whether {written} has the day or the month first, as a "
            f"spreadsheet may have swapped them. Day first makes it {_in_words(if_day_first)}, and "
            f"month first {_in_words(_swapped(if_day_first))}."
        )
        raise UsageError(advise(cause, "give_date_order"))
    return {day: day if day_first == (shown == "day_first") else _swapped(day) for day in changed}


def answer_warning(answered: dict[str, str]) -> str:
    """Returns what an order made of doubted dates, for a person who gave it without being asked."""
    day = min(answered.values())
    return (
        "A spreadsheet may have swapped this file's days and months. In the order that was given, "
        f"it has punches of {_in_words(day)}. If those are of {_in_words(_swapped(day))}, it needs "
        "the other order."
    )


def _in_words(day: str) -> str:
    return f"{date.fromisoformat(day):%d %B %Y}".lstrip("0")


def _swapped(day: str) -> str:
    return f"{day[:4]}-{day[8:]}-{day[5:7]}"


def _notation(text: str) -> str:
    """Returns how a date is written, such as 0/0/Y for 25/3/2026."""
    return re.sub(r"\d+", lambda digits: "Y" if len(digits[0]) == 4 else "0", text.strip())
