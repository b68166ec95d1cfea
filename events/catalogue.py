"""Every event that a log can hold."""

from punchlog.events import facts, fleet, handover, pairing, shifts, updates, upstream, whereabouts
from punchlog.events.facts import Event, Told

EVENT_TYPES: tuple[type[Event], ...] = tuple(
    each
    for module in (facts, upstream, whereabouts, pairing, handover, shifts, updates, fleet)
    for each in vars(module).values()
    if isinstance(each, type)
    and issubclass(each, Event)
    and each.__module__ == module.__name__
    and each not in (Event, Told, fleet.Change, fleet.Unannounced)
)
