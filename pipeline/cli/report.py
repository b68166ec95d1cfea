"""The `report` command, which prints the timesheet or writes it to a file."""

from collections.abc import Iterator
from pathlib import Path

import click
import msgspec
from msgspec import convert

from punchlog.adapters.spreadsheets.table import converted
from punchlog.events.timesheet import CODES, ExplainedDay, Timesheet, TimesheetDay, hours_text
from punchlog.events.words import count, spaced
from punchlog.pipeline.cli import common
from punchlog.pipeline.cli.common import data_folder, json_option, selection_options
from punchlog.pipeline.cli.store import read_only_store
from punchlog.pipeline.cli.workplace import chosen_company
from punchlog.pipeline.console import say, say_bytes, table, table_of_columns, warn
from punchlog.pipeline.hub.missing import folder_timesheet
from punchlog.pipeline.queries import listing
from punchlog.pipeline.queries.timesheet_files import PARTS, as_csv, as_workbook
from punchlog.pipeline.queries.timesheet_tables import day_columns
from punchlog.pipeline.queries.timesheets import TimesheetSource
from punchlog.stages.status.missing import as_warning, for_json
from punchlog.stages.timesheet.query import TimesheetQuery

_DAY_HEADINGS = (
    *("Name", "Staff number", "Day", "Shift", "First punch", "Last punch", "Punches", "Status"),
    *("Worked", "Late", "Early", "Overtime", "Note"),
)


@click.command()
@click.option("--month", type=listing.parse_month, metavar="YYYY-MM", help="Default: this month.")
@selection_options
@click.option("--staff", default="", metavar="PERSON", help="Only this number or name.")
@click.option("--department", default="", help="Only this one's people.")
@click.option("--explain", is_flag=True, help="With --staff: the punches and rules of each day.")
@click.option("--out", type=common.NEW_FILE, metavar="FILE", help="Write it to .xlsx or .csv.")
@click.option(
    "--part", type=click.Choice(list(PARTS)), help="What a .csv file is to have. Default: days."
)
@json_option
def report(
    month: str | None,
    machine: str | None,
    first_day: str | None,
    last_day: str | None,
    staff: str,
    department: str,
    explain: bool,
    out: Path | None,
    part: str | None,
    as_json: bool,
    branch: str = "",
) -> None:
    """Show the timesheet: each person's days, hours and totals."""
    if out and out.suffix.lower() not in (".xlsx", ".csv"):
        raise click.BadParameter("the name must end in .xlsx or .csv.", param_hint="--out")
    if part and not (out and out.suffix.lower() == ".csv"):
        raise click.UsageError("--part needs --out FILE.csv. A workbook has every part.")
    if explain and not staff:
        raise click.UsageError("--explain needs --staff.")
    month, days = _chosen_days(month, first_day, last_day)
    query = TimesheetQuery(
        first_day=days[0],
        last_day=days[1],
        staff=staff,
        department=department,
        serial=machine or "",
        explains=explain,
    )
    source = _source(query, branch)
    sheet, title = source.read(), month or " to ".join(days)
    if out and out.suffix.lower() == ".csv":
        out.write_bytes(as_csv(sheet, part or "days"))
    elif out:
        chosen = ", ".join(filter(None, ("Timesheet", branch, department, staff, machine)))
        out.write_bytes(as_workbook(sheet, chosen, [each.message for each in source.missing]))
    if as_json:
        say_bytes([_as_json(month, sheet, source), b"\n"])
    elif out:
        say(f"Wrote {count(_row_count(sheet, part), 'row')} for {title} to {out}.")
    elif sheet.days:
        say("\n\n".join(_explanations(sheet) if explain else _tables(sheet)))
    else:
        warn(f"No punches in {title}.")
    if source.missing:
        warn(as_warning("sheet", source.missing))
    elif chosen_company() is None and not read_only_store().serials():
        warn(f"There are no machines in {data_folder().root}. Add one with `punchlog machine add`.")


def _chosen_days(
    month: str | None, first_day: str | None, last_day: str | None
) -> tuple[str | None, tuple[str, str]]:
    """Returns the month, unless days were given, and the first and the last day."""
    if not (first_day or last_day):
        month = month or listing.parse_month("")
        return month, listing.days_of_month(month)
    if month or not (first_day and last_day):
        raise click.UsageError("Give --month, or both --from and --to.")
    return None, (first_day, last_day)


def _source(query: TimesheetQuery, branch: str) -> TimesheetSource:
    if (company := chosen_company()) is None:
        return folder_timesheet(read_only_store(), query)
    # These are imported late, as a PC's command needs nothing of the hub.
    from punchlog.pipeline.cli.hub.common import submit_hub_request
    from punchlog.pipeline.hub.requests import DescribeTimesheet

    described = submit_hub_request(DescribeTimesheet(company, branch, query))
    return convert(described.data, TimesheetSource)


def _row_count(sheet: Timesheet, part: str | None) -> int:
    if part == "exceptions":
        return sum(day.is_exception for day in sheet.days)
    return len(sheet.people if part in ("totals", "muster") else sheet.days)


def _as_json(month: str | None, sheet: Timesheet, source: TimesheetSource) -> bytes:
    found = {"month": month, "from": sheet.first_day, "to": sheet.last_day, "days": sheet.days}
    more = {"people": sheet.people, "corrections": sheet.corrections, "explained": sheet.explained}
    data = msgspec.json.encode(found | more | {"missing": for_json(source.missing)})
    return msgspec.json.format(data)


def days_text(days: list[TimesheetDay]) -> str:
    """Formats days as a text table."""
    columns = {
        each.heading: converted(each.values, _hours) if each.kind == "duration" else each.values
        for each in day_columns(days)
    }
    # A terminal is narrow, so it has the first word of each heading.
    headings = [each.split()[0] for each in _DAY_HEADINGS]
    return table_of_columns(headings, [columns[each] for each in _DAY_HEADINGS])


def _tables(sheet: Timesheet) -> Iterator[str]:
    yield days_text(sheet.days)
    counted = (
        "Days",
        "Present",
        "Half",
        "Absent",
        "Leave",
        "Off",
        "Holiday",
        "Incomplete",
        "Pending",
    )
    yield table(
        ("Name", "Staff", *counted, "Worked", "Late", "Early", "Overtime"),
        (
            (
                *(e.name, e.staff, e.days, e.present, e.half_day, e.absent, e.leave, e.off),
                *(e.holiday, e.incomplete, e.pending),
                *map(_hours, (e.worked_minutes, e.late_minutes, e.early_minutes)),
                _hours(e.overtime_minutes),
            )
            for e in sheet.people
        ),
    )
    if sheet.corrections:
        yield table(
            ("Name", "Staff", "Punch", "Correction", "By", "Reason"),
            ((e.name, e.staff, spaced(e.time), e.kind, e.by, e.reason) for e in sheet.corrections),
        )


def _hours(minutes: int) -> str:
    return hours_text(minutes) if minutes else ""


def _explanations(sheet: Timesheet) -> Iterator[str]:
    for day, explained in zip(sheet.days, sheet.explained, strict=True):
        worked = f", {hours_text(day.worked_minutes)} worked" if day.worked_minutes else ""
        title = f"{day.day}  {day.name} ({day.staff}): {CODES[day.code]}{worked}"
        yield "\n  ".join([title, *_punch_lines(explained), *explained.steps])


def _punch_lines(explained: ExplainedDay) -> Iterator[str]:
    for each in explained.punches:
        line = f"{spaced(each.time)}  {each.role:<10}  {each.machine_name}  {each.id}"
        made = each.correction
        yield f"{line}  ({made.kind} by {made.by}: {made.reason})" if made else line
