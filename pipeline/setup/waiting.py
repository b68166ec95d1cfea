"""Held and parked punches, grouped as a person decides about them."""

from typing import Any

from punchlog.pipeline.replica import Replica
from punchlog.stages.decisions.waiting import Selection
from punchlog.stages.views.waiting import by_person, waiting_rows

SHOWN_MAX = 8
PEOPLE_MAX = 200

Json = dict[str, Any]


def _rows(replicas: list[Replica], state: str) -> list[Json]:
    return [
        row | {"machine_name": replica.state.profile.name}
        for replica in replicas
        for row in waiting_rows(replica.serial, replica.state, state, Selection())
    ]


def parked_people(replicas: list[Replica]) -> list[Json]:
    return by_person(_rows(replicas, "parked"))[:PEOPLE_MAX]


def held_groups(replicas: list[Replica]) -> list[Json]:
    """History is left out: it waits for "older punches", and needs no decision."""
    groups: dict[tuple[str, int], list[Json]] = {}
    for row in _rows(replicas, "held"):
        if row["reason"] != "history":
            groups.setdefault((row["machine"], row.get("episode", 0)), []).append(row)
    return [_group(serial, episode, rows) for (serial, episode), rows in groups.items()]


def _group(serial: str, episode: int, rows: list[Json]) -> Json:
    chosen = Selection(serial=serial, episode=episode)
    return {"selection": chosen, "count": len(rows), "rows": rows[:SHOWN_MAX]}
