"""The `handover` commands, which take over from an old agent."""

import sys
from pathlib import Path

import click

from punchlog.adapters.handover.agent_file import agent_file_path
from punchlog.adapters.handover.tool_config import FILE_NAME
from punchlog.pipeline.cli.common import data_folder, json_option
from punchlog.pipeline.cli.planned import confirm, yes_option
from punchlog.pipeline.cli.store import read_only_store
from punchlog.pipeline.cli.submitting import print_result, remind_to_send, submit_request
from punchlog.pipeline.console import say, say_json
from punchlog.pipeline.runtime import requests
from punchlog.stages.features import handover as view


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def handover(context: click.Context, as_json: bool) -> None:
    """Show where the takeover from an old agent stands, and why."""
    if context.invoked_subcommand is None:
        sys.exit(0 if _show(as_json) else 1)


def _show(as_json: bool = False) -> bool:
    """Prints the state of each handover, and returns whether all of them are finished."""
    store = read_only_store()
    office = store.office()
    takeovers = view.progress(office)
    if as_json:
        say_json({"handovers": takeovers})
    elif takeovers:
        say("\n".join(view.lines(office)))
    else:
        path = agent_file_path(data_folder().root, store.settings.handover)
        say(f"No old agent has been found. The service and `handover check` look at {path}.")
        say("For Frappe's sync tool, run `punchlog handover adopt` with its local_config.py.")
    return all(each["finished"] for each in takeovers)


@handover.command()
@click.argument("path", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@yes_option
@click.option(
    "--logs",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    help="The folder of its status.json, if that is not found.",
)
@click.option("--service", help="Its service or systemd unit, if that has another name.")
@click.option("--url", help="The site's https address, if the tool uses plain http.")
@click.option("--without", metavar="DEVICE_ID", multiple=True, help="Leave out a dead machine.")
def adopt(path: Path, yes: bool, without: tuple[str, ...], **options: str | None) -> None:
    """Take over from Frappe's biometric sync tool.

    PATH is its local_config.py, or that file's folder. The file is read, and never run.
    """
    given = {key: value for key, value in options.items() if value}
    file = str((path / FILE_NAME).resolve() if path.is_dir() else path)
    preview = submit_request(requests.Adopt(file, without=without, **given))
    print_result(preview)
    confirm("Copy these, and stop the tool once that is safe?", yes)
    confirmed = requests.Adopt(file, preview.data["sha256"], without=without, **given)
    print_result(submit_request(confirmed))
    for line in submit_request(requests.Sync(leaves_sending=True)).problems:
        say(line)
    print_result(submit_request(requests.CheckHandover()))
    _show()


@handover.command()
@json_option
def check(as_json: bool) -> None:
    """Stop the old agent now, if that is safe.

    The service tries this every five minutes, and `sync` each time.
    """
    print_result(submit_request(requests.CheckHandover()))
    sys.exit(0 if _show(as_json) else 1)


@handover.command()
@click.argument("agent", required=False, default="")
@yes_option
def finish(agent: str, yes: bool) -> None:
    """Say that you have turned the old agent off by hand.

    AGENT is its ID, and is needed only where there are several.
    """
    # Show the state first, as what the handover is waiting for may be a reason not to finish it.
    if not yes and _show():
        return
    confirm("Is the old agent off for good, with no schedule that would start it again?", yes)
    result = submit_request(requests.FinishHandover(agent))
    if not result.problems:
        remind_to_send(result)
    print_result(result)


@handover.command()
@click.argument("path", required=False, default="")
def cancel(path: str) -> None:
    """Give up an adoption, and keep Frappe's sync tool.

    PATH is the one that `handover` shows, and is needed only where there are several.
    """
    print_result(submit_request(requests.CancelHandover(path)))
