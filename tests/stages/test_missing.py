"""Which days a machine's log is said to lack."""

from datetime import UTC, date, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from punchlog.events.facts import covers
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.projectors.gaps import Gap
from punchlog.stages.state import State
from punchlog.stages.status.missing import REPORTED_GAPS_MAX, missing_from_log, spans_to_report

NOON = datetime(2027, 3, 10, 12, tzinfo=UTC)
DAYS = [str(date(2027, 3, 1) + timedelta(days)) for days in range(14)]


def machine_read_at(moment):
    state = State()
    state.watermarks.start, state.watermarks.caught_up = NOON, moment
    return state


def kinds(state, day, now):
    days = Selection(first_day=day, last_day=day)
    return [each.kind for each in missing_from_log("M1", state, days, now)]


@given(st.lists(st.lists(st.sampled_from(DAYS), min_size=2, max_size=2).map(sorted), max_size=4))
def test_a_day_up_to_the_start_lacks_older_punches_unless_it_was_asked_for(asked):
    now = NOON + timedelta(days=9)
    state = machine_read_at(now)
    state.watermarks.older_left, state.watermarks.older_asked = 5, list(map(tuple, asked))
    for day in DAYS:
        assert kinds(state, day, now) == ["older"] * (
            day <= "2027-03-10" and not covers(asked, day)
        )


def test_the_wait_between_two_reads_is_not_reported_until_the_day_is_over():
    state = machine_read_at(last := NOON.replace(hour=23, minute=55))
    assert kinds(state, "2027-03-10", last + timedelta(minutes=4)) == []
    assert kinds(state, "2027-03-10", last + timedelta(minutes=6)) == ["not_read"]
    assert kinds(state, "2027-03-11", last + timedelta(minutes=6)) == []
    assert kinds(state, "2027-03-11", last + timedelta(minutes=16)) == ["not_read"]
    for other_day in ("2027-03-09", "2027-03-12"):
        assert kinds(state, other_day, last + timedelta(minutes=16)) == []


def test_a_heartbeat_joins_the_oldest_gaps_and_drops_none():
    state, times = machine_read_at(NOON), [NOON + timedelta(days) for days in range(100)]
    state.gaps.found = [Gap(1, "machine_log", at, at, "chief") for at in times]
    spans = spans_to_report("M1", state, "")
    assert len(spans) == REPORTED_GAPS_MAX + 1
    assert all(any(s.first <= at.isoformat()[:19] <= s.last for s in spans) for at in times)
