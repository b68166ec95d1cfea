"""What a person can ask for."""

from punchlog.pipeline.actions.requests import Actions

ACTIONS: Actions = {}
