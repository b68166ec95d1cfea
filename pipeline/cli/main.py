"""The `punchlog` command. Each subcommand imports what it needs only when it runs."""

import io
import os
import sys
from pathlib import Path

import click

from punchlog.events import VERSION
from punchlog.pipeline.cli import (
    doctor,
    evidence,
    handover,
    hub,
    installing,
    listing,
    machines,
    pairing,
    searching,
    setup,
    simulating,
    status,
    support,
    syncing,
    updating,
    waiting,
)
from punchlog.pipeline.tuning import tune_process


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.option(
    "--data",
    envvar="PUNCHLOG_DATA",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The data folder. Default: PUNCHLOG_DATA, else the installed service's, else your own.",
)
@click.version_option(VERSION, message="punchlog %(version)s")
def punchlog(data: Path | None) -> None:
    """Reads attendance machines, and delivers each punch to payroll exactly once."""


@punchlog.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes commands in a shell.

    For bash, put this in ~/.bashrc: eval "$(punchlog completion bash)"
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(punchlog, {}, "punchlog", "_PUNCHLOG_COMPLETE").source())


for module in (
    machines,
    syncing,
    status,
    listing,
    waiting,
    support,
    evidence,
    simulating,
    searching,
    doctor,
    handover,
    installing,
    updating,
    setup,
    pairing,
    hub,
):
    for command in module.COMMANDS:
        punchlog.add_command(command)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    tune_process()
    try:
        punchlog(prog_name="punchlog")
    except Exception as error:
        sys.exit(_explain(error))


def _explain(error: Exception) -> int:
    from punchlog.events.failures import PunchlogError, UsageError
    from punchlog.pipeline.cli.output import warn

    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, PunchlogError):
        warn(str(error))
    elif isinstance(error, OSError):
        fix = "Check that it exists, that you may use it, and that the disk has room."
        warn(f"Cannot use {error.filename or 'a file'}: {error.strerror}. {fix}")
    elif os.environ.get("PUNCHLOG_DEBUG"):
        raise error
    else:
        fault = type(error).__name__
        warn(f"punchlog met a fault ({fault}). Run it with PUNCHLOG_DEBUG=1, and report that.")
    return 2 if isinstance(error, UsageError) else 1
