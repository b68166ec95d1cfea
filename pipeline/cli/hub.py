"""`hub`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
