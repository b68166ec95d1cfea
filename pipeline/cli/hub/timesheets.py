"""The hub's commands on a company's people, corrections and attendance rules."""

from typing import IO

import click

from punchlog.adapters.config.settings_file import SIZE_MAX, decode_settings, parse_settings
from punchlog.events.failures import UsageError
from punchlog.pipeline.cli import corrections
from punchlog.pipeline.cli import people as people_commands
from punchlog.pipeline.cli.hub.common import company_option, run_on_hub
from punchlog.pipeline.cli.report import report as pc_report
from punchlog.pipeline.cli.workplace import for_hub
from punchlog.pipeline.hub.requests import ForCompany
from punchlog.pipeline.people.requests import SetAttendance

people = for_hub(people_commands.people)
punch = for_hub(corrections.punch)
report = for_hub(pc_report)
report.params.append(click.Option(["--branch"], default="", help="Only the days worked there."))


@click.command()
@click.argument("file", type=click.File("rb"), required=False)
@company_option
@click.option("--none", is_flag=True, help="Remove its rules.")
def attendance(file: IO[bytes] | None, company: str, none: bool) -> None:
    """Give a company the [attendance] in a TOML file, as in punchlog.toml."""
    if bool(file) == none:
        raise click.UsageError("Give a FILE, or --none.")
    table = None
    if file:
        rules = parse_settings(
            decode_settings(file.read(SIZE_MAX + 1), file.name), file.name
        ).attendance
        if rules is None:
            raise UsageError(f"{file.name} has no [attendance].")
        table = rules.as_table()
    run_on_hub(ForCompany(company, SetAttendance(table)))
