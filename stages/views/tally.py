"""A second account of each punch's state, a byte to a punch, to hold the ledger against.

The ledger moves a punch from wherever it is, so that damage cannot stop it. This account moves
one only from where the event says that it was.
"""

from collections.abc import Mapping

from punchlog.events.spans import Spans
from punchlog.stages.projectors.ledger import Ledger

# A punch that was held when it was dismissed is held again when it is restored.
UNRECORDED, QUEUED, DELIVERED, PARKED, HELD, DISMISSED, DISMISSED_HELD, LOST = range(8)
NAMES = ("never recorded", "queued", "delivered", "parked", "held", "dismissed", "dismissed")
# Far more than a machine makes in its life, and little enough to keep in memory.
NUMBER_MAX = 2**28

_LOSE_ALL = bytes([LOST]) * 256


class Move:
    """State -> state. A punch that lost lines may have moved passes, and stays in doubt."""

    def __init__(self, moves: Mapping[int, int]) -> None:
        self.sources = bytes([*moves, LOST])
        self.table = bytes.maketrans(bytes(moves), bytes(moves.values()))


class Tally:
    def __init__(self, ledger: Ledger) -> None:
        """Numbers that the ledger has passed and does not hold were lost to damage."""
        self._states = bytearray([UNRECORDED]) + bytes([LOST]) * (ledger.next_number - 1)
        self._counts = [0] * (LOST + 1)
        # Lost lines may have recorded punches past the last that we know of.
        self.is_open_ended = False
        for first, last in ledger.delivered:
            self.put(first, last - first + 1, DELIVERED)
        for state in (QUEUED, PARKED, HELD, DISMISSED):
            for run in getattr(ledger, NAMES[state]):
                was_held = state == DISMISSED and run.hold
                self.put(run.first, len(run.punches), DISMISSED_HELD if was_held else state)

    @property
    def next_number(self) -> int:
        return len(self._states)

    def counts(self) -> dict[str, int]:
        counts = dict(zip(NAMES[1:DISMISSED_HELD], self._counts[1:], strict=False))
        counts["dismissed"] += self._counts[DISMISSED_HELD]
        return counts

    def doubt_all(self) -> None:
        self._states = self._states.translate(_LOSE_ALL)
        self.is_open_ended = True

    def put(self, first: int, size: int, state: int) -> None:
        """For punches that are new, or that were lost."""
        self._states += bytes([LOST]) * (first - len(self._states))
        self._counts[state] += size
        self._states[first : first + size] = bytes([state]) * size

    def are_queued(self, spans: Spans) -> bool:
        return all(
            self._states.count(QUEUED, first, last + 1) == last - first + 1 for first, last in spans
        )

    def move(self, spans: Spans, move: Move) -> tuple[int, str] | None:
        """Returns the first punch that is not where the move takes it from, and where it is."""
        states, counts = self._states, self._counts
        for first, last in spans:
            if last >= len(states) and not self.is_open_ended:
                return max(first, len(states)), NAMES[UNRECORDED]
            before = states[first : last + 1]
            if wrong := before.translate(None, move.sources):
                return first + before.index(wrong[0]), NAMES[wrong[0]]
            for source in move.sources:
                moved = before.count(source)
                counts[source] -= moved
                counts[move.table[source]] += moved
            states[first : first + len(before)] = before.translate(move.table)
        return None
