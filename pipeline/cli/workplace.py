"""Lets one command on people or punches serve a PC and, with --company, a hub's company."""

from copy import copy
from pathlib import Path

import click

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.pipeline.cli.store import read_only_store
from punchlog.pipeline.cli.submitting import submit_request
from punchlog.pipeline.people.requests import StaffRequest
from punchlog.pipeline.queries.store import ReadOnlyStore
from punchlog.pipeline.runtime.requests import Result

_COMPANY = "punchlog.company"


class PcOption(click.Option):
    """An option that the hub's copy of a command leaves out."""


def for_hub(command: click.Command) -> click.Command:
    """Returns a copy of a PC's command, or of a group of them, that works on a hub's company."""
    command = copy(command)
    if isinstance(command, click.Group):
        command.commands = {name: for_hub(each) for name, each in command.commands.items()}
    else:
        option = click.Option(
            ["--company"],
            default="",
            expose_value=False,
            callback=lambda context, _, value: context.meta.update({_COMPANY: value}),
            help="Needed when the hub has several.",
        )
        command.params = [
            *(each for each in command.params if not isinstance(each, PcOption)),
            option,
        ]
    return command


def chosen_company() -> str | None:
    """Returns what was given as --company, or None if the command is a PC's."""
    return click.get_current_context().meta.get(_COMPANY)


def submit_change(request: StaffRequest) -> Result:
    if (company := chosen_company()) is None:
        return submit_request(request)
    # These are imported late, as a PC's command needs nothing of the hub.
    from punchlog.pipeline.cli.hub.common import submit_hub_request
    from punchlog.pipeline.hub.requests import ForCompany

    return submit_hub_request(ForCompany(company, request))


def workplace_store() -> ReadOnlyStore:
    """Returns read-only access to the PC's data folder, or to the company's."""
    if (company := chosen_company()) is None:
        return read_only_store()
    from punchlog.pipeline.cli.hub.common import submit_hub_request
    from punchlog.pipeline.hub.requests import FindCompany

    return ReadOnlyStore(DataFolder(Path(submit_hub_request(FindCompany(company)).data["folder"])))
