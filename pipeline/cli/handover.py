"""`handover`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
