"""Keeps track of when a machine was in which branch, so that a punch stays where it was made."""

from bisect import bisect_right
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events.clock import wall_text
from punchlog.events.fleet import MachineRow
from punchlog.stages.ingest.waiting import Selection


class Stay(Struct, frozen=True):
    """One machine's time in one branch. It lasts until the machine's next stay begins."""

    company: str
    branch: str
    since: datetime
    # The name and the zone that the machine last had there.
    name: str
    zone: str
    # Set while the machine is retired. It stays set if the machine is then added elsewhere.
    retired_at: datetime | None = None


def after_saving(
    stays: list[Stay], old: MachineRow | None, row: MachineRow, at: datetime
) -> list[Stay]:
    """Returns a machine's stays once `row` has taken the place of `old`."""
    retired_at = None if row.is_active else at
    if not stays:
        return [Stay(row.company, row.branch, at, row.name, row.zone, retired_at)]
    last = stays[-1]
    if last.branch == row.branch:
        retired_at = retired_at and (last.retired_at or at)
        return [*stays[:-1], replace(last, name=row.name, zone=row.zone, retired_at=retired_at)]
    if last.retired_at and row.since and not (old and old.since == row.since):
        # A spare that replaces another machine is in use before the hub is told of it.
        at = min(at, max(row.since, last.retired_at))
    # The hub's clock may have been set back, and the stays must remain in order.
    since = max(at, last.since)
    return [*stays, Stay(row.company, row.branch, since, row.name, row.zone, retired_at)]


class BranchHistory(Struct, frozen=True):
    """Says in which of one company's branches a machine's punches were made."""

    # The branches' ids, in order. The first also has all that is from before it was added.
    branches: list[str]
    # The zone that the machine had in each. The last is that of the company's log of it.
    zones: list[str]
    # When the machine left each branch but the last.
    moves: list[datetime]

    def branch_at(self, time: str, offset: str) -> str:
        """Returns the branch of a punch, which has no offset if it is in the log's own zone.

        The time alone cannot tell, as a move to the west makes the clock show some hours twice.
        """
        if offset:
            return self.branch_on(datetime.fromisoformat(time + offset))
        return self.branches[bisect_right(self.moves, time, key=self._in_last_zone)]

    def branch_on(self, moment: datetime) -> str:
        return self.branches[bisect_right(self.moves, moment)]

    def _in_last_zone(self, moment: datetime) -> str:
        return wall_text(moment, self.zones[-1])

    def days_in(self, branch: str, days: Selection) -> Iterator[Selection]:
        """Yields each part of `days` in which the machine was in this branch."""
        stays = zip(self.branches, self.zones, pairwise([None, *self.moves, None]), strict=True)
        for each, zone, ends in stays:
            first, last = (wall_text(end, zone)[:10] if end else "" for end in ends)
            if each == branch and days.meets(first, last):
                last_day = min(filter(None, (last, days.last_day)), default="")
                yield replace(days, first_day=max(first, days.first_day), last_day=last_day)


def branch_history(stays: list[Stay], company: str) -> BranchHistory:
    """Returns a machine's history in one company. With no stay there, its branch is empty."""
    if not (own := [stay for stay in stays if stay.company == company]):
        return BranchHistory([""], ["UTC"], [])
    moves = [stay.since.replace(microsecond=0) for stay in own[1:]]
    return BranchHistory([stay.branch for stay in own], [stay.zone for stay in own], moves)


def returned_at(stays: list[Stay]) -> datetime | None:
    """Returns when the machine came back to its company from another, if its last move was that."""
    companies = [stay.company for stay in stays]
    if len(companies) > 2 and companies[-2] != companies[-1] in companies[:-2]:
        return stays[-1].since
    return None
