"""`service`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
