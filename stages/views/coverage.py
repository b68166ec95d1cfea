"""When a machine was being read, when reading it failed, and when nothing tried."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec import Struct

from punchlog.events.failures import Kind
from punchlog.stages.projectors.profile import Profile

# A full read of a large log takes a real machine up to ten minutes.
_SLACK = timedelta(minutes=15)

# When a read ended, and why it failed if it did.
Attempt = tuple[datetime, Kind | None]


class Stretch(Struct):
    first: datetime
    last: datetime
    # 0 when nothing tried.
    attempts: int = 0
    failure: Kind | None = None


def longest_wait(profile: Profile) -> timedelta:
    """More than this between two reads means that nothing was reading."""
    seconds = profile.configured.settings.get("read_every", 0) if profile.configured else 0
    return max(_SLACK, timedelta(seconds=2 * seconds))


def stretches(
    attempts: list[Attempt], first: datetime, last: datetime, wait: timedelta
) -> Iterator[Stretch]:
    """They cover `first` to `last`, but for the ordinary waits between one and the next."""
    current = Stretch(first, first)
    for at, failure in sorted(attempts, key=lambda attempt: attempt[0]):
        if not first <= at <= last:
            continue
        is_late = at - current.last > wait
        if is_late or not current.attempts or failure != current.failure:
            if current.attempts:
                yield current
            if is_late:
                yield Stretch(current.last, at)
            current = Stretch(at, at, failure=failure)
        current.last = at
        current.attempts += 1
    if current.attempts:
        yield current
    if last - current.last > wait:
        yield Stretch(current.last, last)
