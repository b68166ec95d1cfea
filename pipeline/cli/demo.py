"""The `demo` command, which needs no real machine."""

import sys

import click

from punchlog.pipeline.cli.report import days_text
from punchlog.pipeline.cli.status import status_text
from punchlog.pipeline.console import say
from punchlog.pipeline.demo.office import run_demo


@click.command()
@click.option("--hub", is_flag=True, help="Open a hub with simulated offices, until Ctrl-C.")
def demo(hub: bool) -> None:
    """Run the whole job on a simulated office, and show what happened."""
    if hub:
        # This is imported late, as it loads the whole hub.
        from punchlog.pipeline.demo.fleet import run_fleet

        run_fleet(say)
        return

    sys.exit(0 if run_demo(say, status_text, days_text) else 1)
