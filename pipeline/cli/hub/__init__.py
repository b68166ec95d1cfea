"""`hub`: the server, and a command for each thing that its pages can do."""

import click

from punchlog.pipeline.cli.hub import access, machines, overview, pcs, places, serving


@click.group()
def hub() -> None:
    """Run and manage a platform for many offices. Its data is in hub/ in the data folder."""


for module in (serving, overview, places, machines, pcs, access):
    for command in module.COMMANDS:
        hub.add_command(command)

COMMANDS = (hub,)
