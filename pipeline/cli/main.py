"""The `punchlog` command: its options, the list of its commands, and its entry point."""

import io
import sys
from pathlib import Path

import click
from click.shell_completion import get_completion_class

from punchlog.events import VERSION
from punchlog.pipeline.cli.groups import GuidingGroup, LazyCommand
from punchlog.pipeline.runtime.tuning import tune_process


@click.group(
    cls=GuidingGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="`punchlog COMMAND --help` tells more of each.",
)
@click.option(
    "--data",
    envvar="PUNCHLOG_DATA",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The data folder. Default: PUNCHLOG_DATA, else the installed service's, else your own.",
)
@click.version_option(VERSION, message="punchlog %(version)s")
def punchlog(data: Path | None) -> None:
    """Reads attendance machines, and delivers each punch to payroll exactly once.

    New here? `punchlog demo` shows the whole job, and `punchlog setup` sets this PC up.
    """


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes commands in a shell.

    For bash, put this in ~/.bashrc: eval "$(punchlog completion bash)"
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(punchlog, {}, "punchlog", "_PUNCHLOG_COMPLETE").source())


punchlog.add_topic(
    "Try it, with no machine",
    LazyCommand("demo:demo", "Run the whole job on a simulated office, and show what happened."),
    LazyCommand("simulate:simulate", "Run a simulated machine on this PC, until Ctrl-C."),
)
punchlog.add_topic(
    "Set up an office",
    LazyCommand(
        "setup:setup", "Open the window that sets this PC up, and then shows how things stand."
    ),
    LazyCommand("search:search", "List the machines on this network, and offer to add them."),
    LazyCommand("machines:machine", "Add, list, replace and look after machines.", is_group=True),
    LazyCommand("service:service", "Run punchlog as a system service, from boot.", is_group=True),
    LazyCommand("proxy:proxy", "Show or change the proxy for remote services.", is_group=True),
    LazyCommand(
        "handover:handover",
        "Show where the takeover from an old agent stands, and why.",
        is_group=True,
    ),
)
punchlog.add_topic(
    "Bring punches in, and send them",
    LazyCommand("syncing:sync", "Read every machine once, and send all that is queued."),
    LazyCommand("run:run", "Keep reading the machines and sending their punches, until Ctrl-C."),
    LazyCommand("syncing:backfill", "Bring in older punches, and send them."),
    LazyCommand("syncing:import_", "Record the punches in a file from a machine or its software."),
)
punchlog.add_topic(
    "See how things stand",
    LazyCommand("status:status", "Show each machine, the destination and the counts."),
    LazyCommand("listing:punches", "List recorded punches with their state."),
    LazyCommand("waiting:parked", "List the people whose punches the destination refused."),
    LazyCommand(
        "waiting:held",
        "List the punches that are in doubt, such as those stamped by a wrong clock.",
    ),
    LazyCommand("waiting:dismissed", "List the punches that were given up."),
    LazyCommand("waiting:resend", "Queue delivered punches again, as for a new destination."),
    LazyCommand("waiting:gaps", "List the spans whose punches may be lost for good."),
)
punchlog.add_topic(
    "Close the month",
    LazyCommand("report:report", "Show the timesheet: each person's days, hours and totals."),
    LazyCommand("people:people", "Keep the staff list.", is_group=True),
    LazyCommand(
        "corrections:punch", "Record a forgotten punch, or withdraw a wrong one.", is_group=True
    ),
)
punchlog.add_topic(
    "Keep it safe",
    LazyCommand(
        "backup:backup", "Back up the whole data folder in one encrypted file, once or daily."
    ),
    LazyCommand("backup:restore", "Put a backup in the data folder, on this PC or another."),
)
punchlog.add_topic(
    "Support and audit",
    LazyCommand("doctor:doctor", "Check this PC, its network, the destination and each machine."),
    LazyCommand("trace:trace", "Follow one person's punches from the machine to the destination."),
    LazyCommand(
        "syncing:reconcile", "Compare the machines, the log and the destination, day by day."
    ),
    LazyCommand("replay:replay", "Rebuild all state from a data folder, its logs or an export."),
    LazyCommand(
        "evidence:export", "Write signed evidence: the events, the punches as CSV, and a report."
    ),
    LazyCommand("evidence:verify", "Check that an export or a data folder is unchanged."),
)
punchlog.add_topic(
    "Many offices",
    LazyCommand("hub:hub", "Run and manage a platform for many offices.", is_group=True),
    LazyCommand("pairing:pair", "Join a platform, with the 6-digit code that it shows."),
    LazyCommand("pairing:unpair", "Leave the platform."),
)
punchlog.add_topic(
    "This program",
    LazyCommand(
        "updating:update", "Install the publisher's signed update, if there is one.", is_group=True
    ),
    completion,
)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    tune_process()
    try:
        punchlog(prog_name="punchlog")
    except Exception as error:
        # This is imported only now, as the errors' module would load msgspec for `--help`.
        from punchlog.pipeline.console import exit_with_error

        exit_with_error(error)
