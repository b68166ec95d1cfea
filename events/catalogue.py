"""The list of every event type that a log can hold."""

from punchlog.events import (
    discovery,
    facts,
    fleet,
    gaps,
    handover,
    hub,
    pairing,
    people,
    readback,
    shifts,
    updates,
    user_changes,
)
from punchlog.events.facts import Event

_MODULES = (
    facts,
    discovery,
    pairing,
    handover,
    shifts,
    updates,
    fleet,
    hub,
    readback,
    gaps,
    people,
    user_changes,
)
EVENT_TYPES: tuple[type[Event], ...] = tuple(
    each
    for module in _MODULES
    for each in vars(module).values()
    if isinstance(each, type)
    and issubclass(each, Event)
    and each.__module__ == module.__name__
    and each not in (Event, facts.ActivityEvent, facts.WithRows, fleet.Change)
)
