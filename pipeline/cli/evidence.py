"""Commands for evidence."""

import click

COMMANDS: tuple[click.Command, ...] = ()
