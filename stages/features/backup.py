"""The rules of the daily backup: when one is due, and when a person must be told."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from punchlog.events.backup import DailyBackup
from punchlog.events.problems import advise, remedy
from punchlog.events.words import roughly
from punchlog.stages.office import Finding, Office

RETRY_AFTER = timedelta(hours=1)
OVERDUE_AFTER = timedelta(days=2)
# A PC that was off for a weekend gets this long to make its backup before it is overdue.
START_ALLOWANCE = timedelta(hours=1)


def is_due(daily: DailyBackup, now: datetime) -> bool:
    """Whether to try a backup now. There is one for each date in the time zone of `now`."""
    if daily.error and daily.tried_at:
        return abs(now - daily.tried_at) >= RETRY_AFTER
    return daily.made_at is None or daily.made_at.astimezone(now.tzinfo).date() != now.date()


def trouble(
    daily: DailyBackup | None, now: datetime, running_since: datetime | None
) -> Finding | None:
    """Returns the finding about a daily backup that has failed or is overdue, if there is one."""
    if daily is None:
        return None
    if daily.error:
        return Finding("backup_failed", "The daily backup failed", advise(daily.error, "back_up"))
    age = now - (daily.made_at or daily.since)
    if age < OVERDUE_AFTER or (running_since and now - running_since < START_ALLOWANCE):
        return None
    headline = f"No backup has been made for {roughly(age.total_seconds())}"
    return Finding("backup_overdue", headline, remedy("back_up"))


def findings(office: Office) -> Iterator[Finding]:
    running_since = office.pc.pc.started_at if office.is_running else None
    if found := trouble(office.daily_backup, office.now, running_since):
        yield found
