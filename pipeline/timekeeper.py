"""Our time: trusted where we can have it, and the PC's clock where we cannot."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from punchlog.events.clock import DAY, EARLIEST, Correction, Now
from punchlog.events.ports import Clock

# The monotonic clock drifts by a few seconds a day.
LEARNT_FOR_SECONDS = 2 * 86400
# An HTTP date has whole seconds, so a clock this close to it is the better of the two.
AGREES_SECONDS = 2
SLEEP_SECONDS = 2
LEAP = timedelta(seconds=30)
SPELLS_MAX = 8


@dataclass
class _Learnt:
    utc: datetime
    monotonic: float
    asleep: float
    # How far the PC's clock was ahead of it.
    pc_ahead: timedelta


@dataclass
class _Spell:
    """A stretch in which our time ran without a large step."""

    first: datetime
    last: datetime
    # What our time then made of the moment of boot.
    boot: datetime


class Timekeeper:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._learnt: _Learnt | None = None
        self._spells: list[_Spell] = []

    def utc(self) -> datetime:
        return self._carried() or self._clock.utc()

    def now(self) -> Now:
        carried = self._carried()
        utc = carried or self._clock.utc()
        trusted = bool(carried) or (utc >= EARLIEST and self._clock.is_synchronised())
        return Now(utc, trusted, self._corrections(utc))

    def learn(self, utc: datetime) -> None:
        ours = self.now().utc
        if abs((utc - ours).total_seconds()) <= AGREES_SECONDS:
            utc = ours
        clock = self._clock
        self._learnt = _Learnt(utc, clock.monotonic(), clock.asleep(), clock.utc() - utc)

    def _carried(self) -> datetime | None:
        if (learnt := self._learnt) is None:
            return None
        age = self._clock.monotonic() - learnt.monotonic
        utc = learnt.utc + timedelta(seconds=age)
        has_slept = self._clock.asleep() - learnt.asleep > SLEEP_SECONDS
        # A paused virtual machine shows only in this, and its monotonic clock is what is behind.
        has_leapt = self._clock.utc() - utc - learnt.pc_ahead > LEAP
        if has_slept or has_leapt or age > LEARNT_FOR_SECONDS:
            self._learnt = None
            return None
        return utc

    def _corrections(self, utc: datetime) -> tuple[Correction, ...]:
        boot = utc - timedelta(seconds=self._clock.monotonic() + self._clock.asleep())
        if not self._spells:
            # The PC's clock was as wrong before this process began.
            self._spells.append(_Spell(utc - 365 * DAY, utc, boot))
        elif abs(boot - self._spells[-1].boot) > DAY / 2:
            self._spells = [*self._spells[-SPELLS_MAX:], _Spell(utc, utc, boot)]
        self._spells[-1].last = utc
        return tuple(Correction(s.first, s.last, boot - s.boot) for s in self._spells[:-1])
