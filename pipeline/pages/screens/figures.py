"""How the pages show a timesheet's figures, and which days are behind each total."""

from collections.abc import Callable
from typing import NamedTuple

from punchlog.events.timesheet import (
    CODES,
    EXCEPTIONS,
    NOTES,
    PersonTotals,
    TimesheetDay,
    hours_text,
)


class Figure(NamedTuple):
    """One of a person's totals."""

    # Its field in `PersonTotals`.
    key: str
    title: str
    # Whether a day adds to it.
    counts: Callable[[TimesheetDay], object]
    tone: str = ""

    def text(self, totals: PersonTotals) -> str:
        """Returns the figure as it is shown, or "" for zero."""
        if not (amount := getattr(totals, self.key)):
            return ""
        return hours_text(amount) if self.key.endswith("_minutes") else str(amount)


FIGURES = (
    Figure("days", "Days", lambda day: True),
    Figure("present", "Present", lambda day: day.status == "present"),
    Figure("half_day", "Half days", lambda day: day.status == "half_day"),
    Figure("absent", "Absent", lambda day: day.status == "absent", "bad"),
    Figure("leave", "Leave", lambda day: day.code == "L"),
    Figure("half_leave", "Half leave", lambda day: day.code in ("HL", "HLA")),
    Figure("off", "Weekly offs", lambda day: day.status == "off" and day.code != "L"),
    Figure("holiday", "Holidays", lambda day: day.status == "holiday"),
    Figure("incomplete", "Missing punch", lambda day: day.status == "incomplete", "warn"),
    Figure("pending", "Pending", lambda day: day.status == "pending"),
    Figure("worked_minutes", "Hours", lambda day: day.worked_minutes),
    Figure("off_day_minutes", "Hours on days off", lambda day: day.code in ("WOP", "HP")),
    Figure("overtime_minutes", "Overtime", lambda day: day.overtime_minutes),
    Figure("late_days", "Days late", lambda day: day.late_minutes),
    Figure("early_days", "Days left early", lambda day: day.early_minutes),
)
_ALWAYS_SHOWN = ("days", "present", "worked_minutes")
_TONES = {
    **dict.fromkeys(("P", "WOP", "HP", "OD"), "good"),
    **dict.fromkeys(("HD", "L", "HL", "HLA"), "busy"),
    "MP": "warn",
    "A": "bad",
}
# For the macros in timesheet_parts.html.
WORDING = {"CODES": CODES, "NOTES": NOTES, "EXCEPTIONS": EXCEPTIONS, "TONES": _TONES}


def figures_of(people: list[PersonTotals]) -> list[Figure]:
    """Returns the figures that are worth a column, as somebody has one that is not zero."""
    return [
        figure
        for figure in FIGURES
        if figure.key in _ALWAYS_SHOWN or any(getattr(each, figure.key) for each in people)
    ]
