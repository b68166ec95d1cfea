"""Collects batches, and gives them to an importer in one file for each period.

A file is named for the period in which its punches arrived, and not for their own dates. So a late
punch goes in the next file, and no file has to be changed after the importer may have read it.
"""

import errno
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from punchlog.adapters.destinations.columns.cells import Unfit, stamped_day
from punchlog.adapters.destinations.files.importer_folder import SUBFOLDER, ImporterFolder
from punchlog.adapters.destinations.files.lines import LineWriter
from punchlog.adapters.destinations.files.settings import OWN_FOLDER, Files
from punchlog.adapters.destinations.files.spool import PlannedFile, Spool, SpooledBatch
from punchlog.adapters.destinations.kind import DestinationContext
from punchlog.adapters.link_safe import disk_for
from punchlog.events.delivery import Batch, Refusal
from punchlog.events.failures import Failure, Kind
from punchlog.events.problems import combine, remedy

# How long a file may wait for its name before that is a problem.
NAME_TAKEN_MAX = timedelta(hours=1)
_FIXES: dict[int | None, str] = {
    errno.ENOSPC: "Free some space",
    errno.ENOENT: "Create the folder or connect its drive, or choose another",
    errno.ELOOP: "Remove the link, or choose the folder by its real path",
}


class FilesDestination:
    """Saves each batch's lines in the spool, and publishes a file when its period has ended."""

    def __init__(self, settings: Files, context: DestinationContext) -> None:
        self._settings, self._disk, self._time = settings, context.disk, context.time
        self._path = settings.path_in(context.folder)
        link_safe = disk_for(self._path / SUBFOLDER / "draft", context.folder, context.disk)
        self._folder = ImporterFolder(link_safe, self._path)
        self._spool = Spool(context.disk, context.folder.spooled_lines)
        self._writer = LineWriter(settings)
        # The files that the spool has lines for, or None if it has to be read to tell.
        self._planned: set[PlannedFile] | None = None

    async def send(self, batch: Batch) -> Refusal | None:
        if not batch.punches:
            return None
        # Periods follow the machine's time zone, as a hub's own may be any.
        zone = datetime.fromisoformat(batch.punches[-1].time).tzinfo
        now = self._time.utc().astimezone(zone)
        try:
            lines = self._writer.lines(batch, now)
        except Unfit as unfit:
            return unfit.refusal
        # A punch that a person asked for again is new to the record, once for each request.
        rows = [
            (stamped_day(p), f"{p.id}/{batch.id}" if p.id in batch.resent else p.id, line)
            for p, line in zip(batch.punches, lines, strict=True)
        ]
        await self._on_disk(partial(self._collect, batch.serial, rows, now))
        return None

    async def publish(self, *, is_last_time: bool = False) -> None:
        now, planned = None if is_last_time else self._time.utc(), self._planned
        if planned is None or any(_is_due(file, now) for file in planned):
            await self._on_disk(partial(self._publish, now))

    async def check_access(self, serial: str = "", name: str = "") -> None:
        await self._on_disk(self._check_folder)

    async def close(self) -> None:
        """Does nothing, as no file is kept open."""

    def _check_folder(self) -> None:
        if self._settings.folder == OWN_FOLDER:
            self._disk.make_folder(self._path)
        self._folder.check()

    def _collect(self, serial: str, rows: list[tuple[str, str, str]], now: datetime) -> None:
        # While the folder is out of reach, punches wait in the queue, where `status` counts them.
        self._check_folder()
        planned, self._planned = self._planned, None
        if planned is None:
            planned = {each.file for each in self._spool.read()}
        file = self._file_for(now, planned)
        self._spool.add(SpooledBatch(file, serial, rows))
        self._planned = planned | {file}

    def _file_for(self, now: datetime, planned: set[PlannedFile]) -> PlannedFile:
        """Returns the file that collects lines now, which serves the machines of every zone."""
        for file in sorted(planned, key=lambda file: file.begins):
            is_unwritten = file.begins == file.ends and file.name == self._settings.name_at(now)
            is_open = file.is_collecting(now) or is_unwritten
            # A file that was begun under other settings takes no more lines.
            if is_open and file == self._plan(file.begins):
                return file
        return self._plan(now)

    def _plan(self, time: datetime) -> PlannedFile:
        settings, headings = self._settings, self._writer.headings
        begins, ends = _period_around(time, settings.period)
        return PlannedFile(settings.name_at(begins), begins, ends, headings, settings.encoding)

    def _publish(self, now: datetime | None) -> None:
        """Writes each file that is due, or every file if `now` is None.

        An importer may look for one name only, so a file whose name is taken gets no other. Its
        lines wait until that name is free, or go in the next file that is like it.
        """
        self._planned, batches, blocked = None, self._spool.read(), list[PlannedFile]()
        for file in dict.fromkeys(each.file for each in batches if _is_due(each.file, now)):
            self._check_folder()
            together = [file, *filter(file.is_like, blocked)]
            if self._folder.publish(file, [each for each in batches if each.file in together]):
                batches = [each for each in batches if each.file not in together]
                blocked = [each for each in blocked if each not in together]
                self._spool.keep_only(batches)
            else:
                blocked.append(file)
        self._planned = {each.file for each in batches}
        if blocked and now and now - blocked[0].ends > NAME_TAKEN_MAX:
            raise Failure(
                Kind.FILE_BUSY,
                f"{self._path / blocked[0].name} has not been taken away, so newer punches wait "
                "for its name. Check that the importer runs, or put {number} in the files' name.",
            )

    async def _on_disk(self, work: Callable[[], None]) -> None:
        """Runs blocking work on a thread, and turns an `OSError` into a `Failure` with a fix."""
        try:
            await self._disk.offload(work)
        except OSError as error:
            cause = Kind.DISK_FULL if error.errno == errno.ENOSPC else Kind.FILE_BUSY
            fix = _FIXES.get(error.errno, "Check that punchlog may write there")
            summary = f"Cannot write files for {self._path}: {error.strerror}."
            raise Failure(cause, combine(summary, remedy("fix_file", fix=fix))) from error


def _is_due(file: PlannedFile, now: datetime | None) -> bool:
    return now is None or not file.is_collecting(now)


def _period_around(now: datetime, period: str) -> tuple[datetime, datetime]:
    """Returns when the period that holds `now` begins and ends. That of "now" has no length."""
    hour = now.replace(minute=0, second=0, microsecond=0)
    day, month = hour.replace(hour=0), hour.replace(day=1, hour=0)
    return {
        "now": (now, now),
        "hour": (hour, hour + timedelta(hours=1)),
        "day": (day, day + timedelta(days=1)),
        "month": (month, (month + timedelta(days=31)).replace(day=1)),
    }[period]
