"""Decides whether each punch is an entry or an exit, as BioTime's clients take nothing else.

Many machines record no direction, or record "in" unless someone presses a key. A client would drop
those punches, or take a whole day's for entries. So a person's punches are taken in order of time:

- One that says out, break or overtime is believed.
- One that says in is believed if a quarter of the person's punches say out, which shows that this
  person presses the keys or leaves by an exit machine.
- Any other is an exit if it follows an entry within a shift's length, and otherwise an entry. A
  second tap repeats the direction of the first.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from punchlog.events.punch import Punch

# A week has a day off, after which it is certain that a punch is an entry, even on a night shift.
DAYS_BEFORE = 7
SHIFT_MAX = timedelta(hours=14)
SECOND_TAP = timedelta(minutes=2)
_IN = 0
_ENTRIES = frozenset({3, 4})
_EXITS = frozenset({1, 2, 5})


def exits(punches: Sequence[Punch]) -> Iterator[bool]:
    """Yields whether each of one person's punches is an exit. They must be in order of time."""
    says_out = sum(punch.status in _EXITS for punch in punches)
    entries = _ENTRIES | {_IN} if 4 * says_out >= len(punches) else _ENTRIES
    previous, is_exit = datetime.min, True
    for punch in punches:
        time = datetime.fromisoformat(punch.time)
        if punch.status in _EXITS or punch.status in entries:
            is_exit = punch.status in _EXITS
        elif time - previous > SECOND_TAP:
            is_exit = not is_exit and time - previous <= SHIFT_MAX
        previous = time
        yield is_exit
