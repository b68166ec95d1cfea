"""`hub`: the server, and a command for each thing that its pages can do."""

import click

from punchlog.pipeline.cli.groups import LazyCommand, LazyGroup

_COMMANDS = [
    LazyCommand("hub.serving:serve", "Run the hub, until Ctrl-C."),
    LazyCommand("hub.overview:status", "Show what needs attention, the most urgent first."),
    LazyCommand("hub.overview:waiting", "List parked and held punches, across all offices."),
    LazyCommand(
        "hub.overview:queue", "Queue punches that are on the hub for the company's destination."
    ),
    LazyCommand("hub.overview:punches", "Print a company's punches as CSV."),
    LazyCommand(
        "hub.timesheets:report", "Show the timesheet: each person's days, hours and totals."
    ),
    LazyCommand("hub.timesheets:people", "Keep the staff list."),
    LazyCommand("hub.timesheets:punch", "Record a forgotten punch, or withdraw a wrong one."),
    LazyCommand(
        "hub.timesheets:attendance",
        "Give a company the [attendance] in a TOML file, as in punchlog.toml.",
    ),
    LazyCommand("hub.overview:audit", "List what people did, the latest first."),
    LazyCommand("hub.places:company", "Add companies, and choose where their punches go."),
    LazyCommand("hub.places:branch", "Add a company's offices."),
    LazyCommand("hub.machines:machine", "Add, change, replace and retire machines."),
    LazyCommand(
        "hub.machines:import_", "Add branches and machines from a CSV file: all of it, or none."
    ),
    LazyCommand("hub.places:archived", "List the archived companies, branches and machines."),
    LazyCommand("hub.pcs:code", "Make a pairing code for each branch that is named."),
    LazyCommand("hub.pcs:pc", "Confirm, look at, command and revoke the offices' PCs."),
    LazyCommand("hub.access:account", "Say who may sign in."),
    LazyCommand("hub.access:token", "Let a program read one company's punches."),
    LazyCommand(
        "hub.access:alerts",
        "Post to a webhook when something needs attention, and when it is over.",
    ),
]


@click.group(cls=LazyGroup, commands=_COMMANDS)
def hub() -> None:
    """Run and manage a platform for many offices. Its data is in hub/ in the data folder."""
