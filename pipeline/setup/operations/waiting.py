"""Held and parked punches, grouped as a person decides about them."""

from collections.abc import Iterator

from punchlog.events.words import parse_duration
from punchlog.pipeline.actions.requests import Move, Result
from punchlog.pipeline.journals.replica import Replica
from punchlog.pipeline.looking.look import Look
from punchlog.pipeline.setup.window import Window, offered
from punchlog.stages.decisions.waiting import Selection
from punchlog.stages.views.status import Json
from punchlog.stages.views.waiting import by_person, waiting_rows

SHOWN_MAX = 8
PEOPLE_MAX = 200


@offered
def review(window: Window) -> Result:
    replicas = Look(window.folder).replicas(None)
    held = [group for replica in replicas for group in _held_groups(replica)]
    parked = [row for replica in replicas for row in _rows(replica, "parked", Selection())]
    return Result(data={"held": held, "parked": by_person(parked)[:PEOPLE_MAX]})


@offered
def retry(window: Window) -> Result:
    return window.ask_and_send(Move("parked", Selection()))


@offered
def release(window: Window, selection: Selection, shift: str) -> Result:
    return window.ask_and_send(Move("held", selection, shift=parse_duration(shift or "0")))


@offered
def dismiss(window: Window, selection: Selection) -> Result:
    return window.ask(Move("held", selection, dismiss=True))


def _held_groups(replica: Replica) -> Iterator[Json]:
    """History is left out: it waits for "older punches", needs no decision, and can be years."""
    holds = (run.hold for run in replica.state.ledger.doubted() if run.hold)
    for episode in dict.fromkeys(hold.episode for hold in holds):
        chosen = Selection(serial=replica.serial, episode=episode)
        rows = _rows(replica, "held", chosen)
        yield {"selection": chosen, "count": len(rows), "rows": rows[:SHOWN_MAX]}


def _rows(replica: Replica, state: str, chosen: Selection) -> list[Json]:
    rows = waiting_rows(replica.serial, replica.state, state, chosen)
    return [row | {"machine_name": replica.state.profile.name} for row in rows]
