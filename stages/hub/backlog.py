"""Decides which punches of a direct machine's push were made before it moved, and records them.

A machine sends what it has stored wherever it next connects. The evidence is each punch's stamp,
and when the machine last had nothing waiting, both before the move and since.

1. A punch that an earlier company has recorded is dropped.
2. One that can only be of an earlier stay is recorded there, with that stay's UTC offset.
3. One that may be either company's is held by the earlier company, so that the later one never
   sees it. If the machine is marked as shared, the later company gets it instead.
4. Once the machine has had nothing waiting in its new place, an old stamp is put down to a wrong
   clock there, unless it is from the time in which the earlier place had not heard from it.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from msgspec.structs import replace

from punchlog.events.clock import (
    DAY,
    RESET_BEFORE,
    Now,
    instant_of,
    offset_if_unusual,
    utc_offset,
    wall_text,
)
from punchlog.events.facts import Event, Hold
from punchlog.events.punch import Punch, key_of
from punchlog.stages.clocks.punch_times import SLACK, TimeVerdict
from punchlog.stages.hub.stays import Stay
from punchlog.stages.ingest.deduplication import SeenByDay
from punchlog.stages.ingest.history import judge_old
from punchlog.stages.ingest.pushes import Push, unseen_in
from punchlog.stages.ingest.recording import Recording
from punchlog.stages.projectors.watermarks import PUSH_START_GRACE
from punchlog.stages.state import State

# Why a punch is recorded for an earlier stay: it was made there, or it is held for this reason.
Claim = Literal["made_there", "history", "moved"]


class Move(NamedTuple):
    """A machine's move to another company or zone."""

    old: Stay
    new: Stay


def moves_in(stays: list[Stay]) -> list[Move]:
    pairs = pairwise(stays)
    return [Move(a, b) for a, b in pairs if (a.company, a.zone) != (b.company, b.zone)]


def may_precede(move: Move, push: Push) -> bool:
    """Whether a push has a stamp that can be from before the move. Nearly always it has none."""
    last = wall_text(move.new.since + DAY, move.old.zone)
    return any(punch.time <= last for punch in push.punches)


def unknown_to(days: SeenByDay, push: Push, *, is_shared: bool) -> list[Punch]:
    """Returns the punches that an earlier company lacks or, if shared, held as either company's."""
    unseen = set(unseen_in(push, days))
    entries = (entry for day in days.values() for entry in day.recorded if is_shared)
    held = (entry for entry in entries if entry.hold and entry.hold.reason == "moved")
    in_doubt = {key_of(punch) for entry in held for punch in entry.punches}
    return [punch for punch in push.punches if punch in unseen or key_of(punch) in in_doubt]


def last_idle(push: Push, state: State, now: datetime) -> datetime | None:
    """Returns when the present company last knew the machine to have nothing waiting.

    It is None while the machine is being asked for old punches, which come however idle it was.
    """
    if push.is_stored or state.watermarks.older_due:
        return None
    if push.waited is None:
        return state.watermarks.pushed_to
    return now - timedelta(seconds=push.waited)


def claims(
    punches: list[Punch],
    move: Move,
    state: State,
    idle_at: datetime | None,
    now: datetime,
    *,
    is_shared: bool,
) -> dict[Punch, Claim]:
    """Returns the punches that belong to the stay before the move. `state` is of its log."""
    (old, new), marks, measure = move, state.watermarks, state.clocks.measure
    changes_company = old.company != new.company
    # The clock may be this slow in the new company without anything showing it.
    slack = SLACK if changes_company else timedelta()
    idle_at = idle_at if idle_at and idle_at >= new.since else None
    skew = max(-DAY, min(timedelta(seconds=measure.skew if measure else 0), DAY))
    fast, slow = max(skew, timedelta()), min(skew, timedelta())

    start = min(marks.start or old.since, old.since) - PUSH_START_GRACE
    unsent_from = marks.caught_up - SLACK + slow if marks.caught_up else start
    sure_until = min(old.retired_at or new.since, new.since + slow - slack)
    began, first, last_sure, last = (
        wall_text(at, old.zone) for at in (start, unsent_from, sure_until, new.since + fast)
    )
    # After a move to the west, the new place's first hours have stamps that the old place had too.
    new_first = wall_text((idle_at or new.since) - slack, new.zone)
    new_last = wall_text(now + SLACK, new.zone)

    def claim(time: str) -> Claim | None:
        may_be_new = new_first <= time <= new_last
        if not RESET_BEFORE <= time <= last or (idle_at and (may_be_new or time < first)):
            return None
        # A company that the machine never called had it by mistake, or has a PC to judge its times.
        if marks.last_call and first <= time <= last_sure and not (may_be_new or idle_at):
            return "made_there"
        if is_shared or not changes_company:
            return None
        return "history" if time < began else "moved"

    return {punch: its_claim for punch in punches if (its_claim := claim(punch.time))}


def admit_backlog(
    push: Push, claimed: dict[Punch, Claim], zone: str, state: State, days: SeenByDay, now: Now
) -> list[Event]:
    """Returns the events that record the claimed punches, which were stamped in `zone`.

    They say nothing of the machine's calls or clock, as those are no longer this stay's concern.
    """
    recording = Recording(state.ledger, "push")
    unseen = unseen_in(replace(push, punches=list(claimed)), days)
    for claim, group in groupby(unseen, claimed.__getitem__):
        punches = list(_with_offsets(group, zone, state.profile.zone))
        if claim == "made_there":
            recording.add(judge_old(punches, state, now, is_in_order=True))
        else:
            recording.add([TimeVerdict(punches, Hold(claim))])
    return recording.events


def _with_offsets(punches: Iterator[Punch], zone: str, log_zone: str) -> Iterator[Punch]:
    for punch in punches:
        offset = utc_offset(instant_of(punch.time, zone), zone)
        yield replace(punch, offset=offset_if_unusual(punch.time, offset, log_zone))
