"""`pair`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
