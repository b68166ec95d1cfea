"""Decides what taking back an import does: which punches are dismissed, and then forgotten."""

from punchlog.events import facts
from punchlog.events.brands import BRANDS
from punchlog.events.clock import Now, wall_text
from punchlog.events.facts import Event
from punchlog.events.spans import Spans, union, without
from punchlog.stages.ingest.deduplication import SeenByDay
from punchlog.stages.projectors.ledger import UNDELIVERED
from punchlog.stages.projectors.profile import Imported, Profile
from punchlog.stages.runs import spans_of_runs
from punchlog.stages.state import State


def imports_relying_on(profile: Profile, sha256: str) -> list[str]:
    """Returns the names of later files that share days with this one.

    Their rows may have counted as known because of it, and would be lost if it were undone.
    """
    parts = profile.parts_of(sha256)
    days = [day for each in parts for day in each.days or ()]
    later = profile.imports[profile.imports.index(parts[0]) :] if days else []
    return [
        *dict.fromkeys(
            each.name
            for each in later
            if each.sha256 != sha256
            and not each.is_undone
            and (its := each.file_days or each.days)
            and its[0] <= max(days)
            and min(days) <= its[1]
        )
    ]


def ever_delivered(state: State) -> Spans:
    """Returns the punches that any destination has acknowledged, even if they are queued again."""
    return union(span for spans in state.ledger.received.values() for span in spans)


def undo_part(
    part: Imported, is_last: bool, by: str, state: State, days: SeenByDay, now: Now
) -> list[Event]:
    """Returns the events that take back the undelivered punches of one write of an import."""
    numbers = without([part.numbers], ever_delivered(state)) if part.numbers else []
    runs = [
        run
        for name in UNDELIVERED
        for run in getattr(state.ledger, name).find(numbers)
        if run.dismissal not in ("import_undone", "voided")
    ]
    times = (time for run in runs for p in run.punches for time in (p.time, p.original_time))
    spans, filed_on = spans_of_runs(runs), sorted({time[:10] for time in times if time})
    undone = facts.ImportUndone(part.name, part.sha256, spans, filed_on, is_last, by)
    if not runs:
        return [undone] if is_last else []
    events: list[Event] = [facts.PunchesDismissed(spans, "import_undone", by), undone]
    # The machine itself may have given some of these since, and they then counted as known.
    start = wall_text(state.watermarks.start or now.utc, state.profile.zone)[:10]
    if BRANDS[state.profile.brand].reader and state.health.last_read:
        # It has given the days since it was added, and those of its history that were asked for.
        for first, last in [(start, filed_on[-1]), *state.watermarks.older_asked]:
            shared = max(first, filed_on[0]), min(last, filed_on[-1])
            if shared[0] <= shared[1] and facts.OlderAsked(shared, by) not in events:
                events.append(facts.OlderAsked(shared, by))
    return events
