"""`doctor` and `proxy`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
