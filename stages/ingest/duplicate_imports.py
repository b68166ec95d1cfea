"""Tells whether a file that is being imported holds another machine's punches.

A file does not say which machine wrote it, and a punch's id depends on its machine. So a file that
is imported under two machines would be paid twice.

The other machine's punches are taken by source: each of its imports, and all that it gave over the
network. The file doubles a source if the two agree on most of the days that they share. That holds
for an export that was saved again or made later, and not for two doors that share a few times.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from punchlog.events.clock import wall_text
from punchlog.events.problems import Problem, advise
from punchlog.events.punch import Punch, key_of, without_zeros
from punchlog.events.words import count
from punchlog.stages.projectors.profile import Imported, Profile
from punchlog.stages.projectors.seen import SeenDay

SHARE_MIN = 0.8
# People do pass two doors within a minute, but not within a second.
SHARED_MIN = 2
SHARED_WITHOUT_SECONDS_MIN = 5
SPREAD_DAYS = 6


@dataclass
class _Overlap:
    """How far the file agrees with one source of the other machine's punches."""

    shared: int = 0
    # The most that they could share: see `_most_shared`.
    possible: int = 0
    lacks_seconds: bool = False


@dataclass
class DuplicateImportCheck:
    """Compares one file with one other machine's punches. Give it the file a day at a time."""

    serial: str
    profile: Profile
    # The other machine's import of the very same bytes.
    same_file: Imported | None
    # How many of the file's punches the other machine has too.
    shared: int = 0
    # None stands for the network.
    _tallies: defaultdict[Imported | None, _Overlap] = field(
        default_factory=lambda: defaultdict(_Overlap)
    )

    def sample_days(self, days: Collection[str]) -> set[str]:
        """Returns a sample of the file's days, enough to reveal any source that it doubles."""
        in_order = sorted(days)
        spread = in_order[:: len(in_order) // SPREAD_DAYS + 1] + in_order[-1:]
        ends = {day for each in self.profile.imports for day in each.days or ()}
        return {*spread, *(day for day in ends if day in days)}

    def add_day(self, punches: list[Punch], whole_minutes: bool, day: SeenDay) -> set[Punch]:
        """Compares one day, and returns those of its punches that the other machine has."""
        shared = set[Punch]().union(*self.by_source(punches, whole_minutes, day).values())
        self.shared += len(shared)
        return shared

    def by_source(
        self, punches: list[Punch], whole_minutes: bool, day: SeenDay
    ) -> dict[Imported | None, set[Punch]]:
        """Like `add_day`, but returns the punches that each source has."""
        shared = defaultdict[Imported | None, set[Punch]](set)
        for source, (theirs, has_whole_minutes) in self._sources_on(day).items():
            tally, lacks_seconds = self._tallies[source], whole_minutes or has_whole_minutes
            our_keys, their_keys = (
                [match_key(punch, lacks_seconds) for punch in side] for side in (punches, theirs)
            )
            left = Counter(their_keys)
            for punch, key in zip(punches, our_keys, strict=True):
                if left[key]:
                    left[key] -= 1
                    tally.shared += 1
                    shared[source].add(punch)
            tally.possible += _most_shared(our_keys, their_keys)
            tally.lacks_seconds |= lacks_seconds
        return shared

    def sources(self, punches_in_file: int) -> list[Imported | None]:
        """Returns the sources that the file doubles.

        A file with fewer punches than the usual minimum counts if the source has all of them.
        """
        found = [
            source
            for source, tally in self._tallies.items()
            if tally.shared >= SHARE_MIN * tally.possible
            and tally.shared >= min(_shared_min(tally), punches_in_file)
        ]
        return [self.same_file, *found] if self.same_file else found

    def refusal(self, name: str, machine: str, zone: str) -> Problem:
        """Returns the message that refuses the import of the file `name` under `machine`."""
        other = self.profile.name
        other = self.serial if other in ("", self.serial) else f"{other} ({self.serial})"
        imports = [each for each in self.sources(self.shared) if each]
        how = f"came from {other} over the network"
        if first := min(imports, key=self.profile.imports.index, default=None):
            when = wall_text(first.at, zone)[:16].replace("T", " at ")
            how = f"came under {other} from {first.name}, imported on {when}"
        what = f"{count(self.shared)} of {name}" if self.shared else f"All of {name}"
        cause = (
            f"{what} already {how}. Under {machine} they would reach payroll twice, so nothing "
            f"was recorded. If the file is from {other}, import it under that machine."
        )
        return advise(Problem((cause,), "duplicate_import"), "skip_doubles", machine=machine)

    def _sources_on(self, day: SeenDay) -> dict[Imported | None, tuple[list[Punch], bool]]:
        """Returns each source's punches on that day, and whether they lack seconds."""
        imports = [each for each in self.profile.imports if each.numbers]
        firsts = [each.numbers[0] for each in imports if each.numbers]
        sources: dict[Imported | None, tuple[list[Punch], bool]] = {}
        for entry in day.recorded:
            at = bisect_right(firsts, entry.first)
            source = imports[at - 1] if entry.path == "file" and at else None
            sources.setdefault(source, ([], entry.whole_minutes))[0].extend(entry.punches)
        return sources


def _shared_min(tally: _Overlap) -> int:
    return SHARED_WITHOUT_SECONDS_MIN if tally.lacks_seconds else SHARED_MIN


def _most_shared(ours: list[tuple[str, str]], theirs: list[tuple[str, str]]) -> int:
    """Returns the count of whichever side has fewer punches, in the part of a day that both cover.

    An export may end at noon on the day on which the machine was first read.
    """
    if not (ours and theirs):
        return 0
    sides = [[stamp for _, stamp in keys] for keys in (ours, theirs)]
    first, last = max(map(min, sides)), min(map(max, sides))
    return min(sum(first <= stamp <= last for stamp in side) for side in sides)


def match_key(punch: Punch, lacks_seconds: bool) -> tuple[str, str]:
    """Returns the staff number and stamp by which a file's punch is compared.

    A file that was saved again may have lost zeros and seconds, and layouts differ in status.
    """
    staff, stamped, _ = key_of(punch)
    return without_zeros(staff), stamped[:16] if lacks_seconds else stamped
