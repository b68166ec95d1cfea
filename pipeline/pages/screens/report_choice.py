"""The days and people that a report's URL chooses, which the pages that it opens carry along."""

from datetime import date

from punchlog.events.failures import UsageError
from punchlog.events.problems import at_field
from punchlog.pipeline.pages.screens.search import Choices
from punchlog.pipeline.pages.screens.staff_source import StaffSource
from punchlog.pipeline.queries import listing
from punchlog.stages.people.changes import checked_day
from punchlog.stages.timesheet.query import TimesheetQuery

MONTHS_OFFERED = 24
# In place of a month, it says that `from` and `to` give the days.
OTHER_DAYS = "days"
VIEWS = {"totals": "Totals", "muster": "Muster roll", "days": "Days", "exceptions": "Exceptions"}


def asked_of(source: StaffSource) -> dict[str, str]:
    """Returns the report's query parameters, with their defaults."""
    keys = ("month", "from", "to", "staff", "department", "view")
    asked = {key: source.visit.asked(key) for key in keys} | {"place": source.place}
    if not asked["month"]:
        asked["month"] = OTHER_DAYS if asked["from"] or asked["to"] else f"{source.today():%Y-%m}"
    if asked["month"] != OTHER_DAYS:
        asked["from"] = asked["to"] = ""
    return asked | {"view": asked["view"] if asked["view"] in VIEWS else "totals"}


def query_of(asked: dict[str, str]) -> TimesheetQuery:
    """Returns the query for a report's parameters. Raises `UsageError`."""
    first, last = checked_day(asked["from"], "from"), checked_day(asked["to"], "to")
    if asked["month"] != OTHER_DAYS:
        try:
            first, last = listing.days_of_month(listing.parse_month(asked["month"]))
        except ValueError as error:
            raise UsageError(at_field("month", str(error))) from None
    return TimesheetQuery(
        first_day=first, last_day=last, staff=asked["staff"], department=asked["department"]
    )


def months_around(today: date, ahead: int = 0) -> Choices:
    """Returns recent months, the latest first, and `ahead` months that are yet to come."""
    now = 12 * today.year + today.month - 1
    counted = (divmod(now - n, 12) for n in range(-ahead, MONTHS_OFFERED))
    firsts = [date(year, month + 1, 1) for year, month in counted]
    return [(f"{first:%Y-%m}", f"{first:%B %Y}") for first in firsts]


def month_choices(today: date, chosen: str) -> Choices:
    months = {OTHER_DAYS: "Other days…"} | dict(months_around(today))
    return list((months | {chosen: months.get(chosen, chosen)}).items())


def days_title(query: TimesheetQuery) -> str:
    """Returns a query's days as a heading has them, such as "March 2026"."""
    first, last = date.fromisoformat(query.first_day), date.fromisoformat(query.last_day)
    if listing.days_of_month(query.first_day[:7]) == (query.first_day, query.last_day):
        return f"{first:%B %Y}"
    return f"{first.day} {first:%b %Y} to {last.day} {last:%b %Y}"
