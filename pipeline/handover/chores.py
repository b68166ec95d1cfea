"""The service's loops for handover."""

from punchlog.pipeline.app import App
from punchlog.pipeline.service.loops import Chores


def chores(app: App) -> Chores:
    return {}
