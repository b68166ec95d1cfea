"""Commands for support."""

import click

COMMANDS: tuple[click.Command, ...] = ()
