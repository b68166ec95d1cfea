"""Puts a plan, or its outcome, into words. They name people, and never a PIN or a card's number."""

from collections import defaultdict
from collections.abc import Iterator

from punchlog.events.words import count, people_count, some_of
from punchlog.stages.machine_users.planning import Step

NAMED_MAX = 10
_WILL = {"add": "add", "change": "change", "remove": "remove"}
_DID = {"add": "added", "change": "changed", "remove": "removed"}


def _who(steps: list[Step]) -> str:
    titles = [f"{each.name} ({each.staff})" if each.name else each.staff for each in steps]
    named = some_of(titles[:NAMED_MAX], len(titles))
    return named if len(steps) == 1 else f"{people_count(len(steps))}: {named}"


def _what(steps: list[Step]) -> str:
    """Returns what is written of these people, such as " with 2 fingers and 1 card"."""
    users = [each.user for each in steps if each.user]
    kinds = [template.kind for user in users for template in user.templates]
    numbers = {
        "finger": kinds.count("finger"),
        "face": kinds.count("face"),
        "card": sum(len(user.cards) for user in users),
        "PIN": sum(bool(user.pin) for user in users),
        "administrator": sum(user.role == "admin" for user in users),
    }
    parts = ", ".join(count(number, noun) for noun, number in numbers.items() if number)
    return f" That has {parts}." if parts else ""


def step_lines(machine: str, steps: list[Step], *, is_done: bool) -> Iterator[str]:
    """Yields what will be done on a machine, or was, and what does not carry over."""
    for action, verb in (_DID if is_done else _WILL).items():
        if its := [each for each in steps if each.action == action]:
            yield f"{machine}: {verb} {_who(its)}.{_what(its)}"
    if same := [each for each in steps if each.action == "nothing"]:
        yield f"{machine}: nothing to do for {_who(same)}."
    for note, its in _by_note([each for each in steps if each.action in ("add", "change")]).items():
        yield f"{machine}: not carried over: {note}. This is so for {_who(its)}."


def refusal_lines(machine: str, steps: list[Step]) -> Iterator[str]:
    for note, its in _by_note([each for each in steps if each.action == "refuse"]).items():
        yield f"{machine}: not done, as {note}. This is so for {_who(its)}."


def _by_note(steps: list[Step]) -> dict[str, list[Step]]:
    found = defaultdict(list)
    for step in steps:
        for note in step.notes:
            found[note].append(step)
    return found
