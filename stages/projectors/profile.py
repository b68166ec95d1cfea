"""What a machine is called, how it is set up, who is enrolled on it, and its imports."""

from bisect import insort
from collections.abc import Iterator
from datetime import datetime
from itertools import islice, repeat

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events import facts
from punchlog.events.clock import wall_text
from punchlog.events.line import Line
from punchlog.events.names import are_alike, is_name
from punchlog.events.punch import plain_origin
from punchlog.events.user_changes import UsersCounted


class Imported(Struct, frozen=True):
    """One file of punches that was imported, or one write of a large one."""

    name: str
    sha256: str
    at: datetime
    # The first and last of the numbers, and of the days, of the punches that it recorded.
    numbers: tuple[int, int] | None = None
    days: facts.DayRange | None = None
    # The days of the whole file, with those on which it had nothing new.
    file_days: facts.DayRange | None = None
    shape: str = ""
    is_undone: bool = False


class PastName(Struct, frozen=True, order=True, array_like=True):
    """One of the names that a staff number has had. Its times are on the machine's clock."""

    # When it was first seen.
    since: str
    # Punches from this day or time on are its own. A joiner may punch before their name is seen.
    begins: str
    name: str


class Profile(Struct):
    """Projects one machine's settings, its users' names, and the files imported for it."""

    configured: facts.MachineConfigured | None = None
    removed: facts.MachineRemoved | None = None
    # People who have left keep their names, for the months in which they punched.
    names: dict[str, str] = {}
    # Each time that `names` grew: its length then, and the machine's wall-clock time.
    names_grew: list[tuple[int, str]] = []
    # For a number that has had plainly different names: each of them, in order.
    name_history: dict[str, list[PastName]] = {}
    # The numbers in `names` that a count of the machine's people found to be gone.
    gone: list[str] = []
    # What the names of the latest import replaced. None stands for a number that was new.
    names_before_import: dict[str, str | None] = {}
    # Counts the changes of names, so that what is derived from them can be cached.
    names_edition: int = 0
    # Each batch repeats the name and the zone, so they survive damage to the line that set them.
    name: str = ""
    known_zone: str = ""
    imports: list[Imported] = []
    # The numbers and days of the import in progress, whose punches are logged before its file name.
    import_numbers: tuple[int, int] | None = None
    import_days: facts.DayRange | None = None
    import_names: dict[str, str | None] = {}
    # The shape of a file -> the columns that a person named for it.
    columns: dict[str, dict[str, str]] = {}
    status_swap: facts.StatusSwapFound | None = None

    @property
    def swap_setting(self) -> bool | None:
        """The machine's `swap_status`, or None if its settings leave that out."""
        return self.configured.settings.get("swap_status") if self.configured else None

    @property
    def swaps_status(self) -> bool:
        """Whether the machine is read with its status and verify method swapped."""
        is_followed = bool(self.status_swap and self.status_swap.is_followed)
        return is_followed if self.swap_setting is None else self.swap_setting

    @property
    def zone(self) -> str:
        return self.known_zone or "UTC"

    @property
    def brand(self) -> str:
        return self.configured.brand if self.configured else ""

    def name_on(self, staff: str, time: str) -> str:
        """Returns the name that the machine had for a staff number at a time."""
        if not (history := self.name_history.get(staff)):
            return self.names.get(staff, "")
        return next((each for each in reversed(history) if each.begins <= time), history[0]).name

    def first_listed(self) -> Iterator[tuple[str, str]]:
        """Yields each staff number in `names`, with the time at which it was first listed."""
        numbers, done = iter(self.names), 0
        for length, since in self.names_grew:
            yield from zip(islice(numbers, length - done), repeat(since))
            done = length
        # The opening state of an older export has names, and not their times.
        yield from zip(numbers, repeat(""))

    def import_of(self, sha256: str) -> Imported | None:
        return next(iter(self.parts_of(sha256)), None)

    def parts_of(self, sha256: str) -> list[Imported]:
        """Returns the writes that imported a file, except those that were undone."""
        return [each for each in self.imports if each.sha256 == sha256 and not each.is_undone]

    def on_machine_configured(self, event: facts.MachineConfigured, line: Line) -> None:
        self.configured = event
        self.removed = None
        self.name, self.known_zone = event.name, event.zone

    def on_batch_started(self, event: facts.BatchStarted, line: Line) -> None:
        self.name, self.known_zone = event.name, event.zone

    def on_machine_removed(self, event: facts.MachineRemoved, line: Line) -> None:
        self.removed = event

    def on_status_swap_found(self, event: facts.StatusSwapFound, line: Line) -> None:
        self.status_swap = event

    def on_users_counted(self, event: UsersCounted, line: Line) -> None:
        self.gone = sorted({*self.gone, *event.gone}.difference(event.changed))

    def on_users_listed(self, event: facts.UsersListed, line: Line) -> None:
        self.gone = [staff for staff in self.gone if staff not in event.names]
        since = event.since or wall_text(line.at, self.zone)
        known = {staff for staff in event.names if staff in self.names}
        for staff, old_since in self.first_listed() if known else ():
            if staff in known:
                new = PastName(
                    since, max(since[:10], min(event.unchanged_at, since)), event.names[staff]
                )
                self._note_renaming(staff, old_since, new)
        if event.since:
            replaced = {staff: self.names.get(staff) for staff in event.names}
            self.import_names = replaced | self.import_names
        self.names.update(event.names)
        self.names_edition += 1
        if len(known) < len(event.names):
            self.names_grew.append((len(self.names), since))

    def _note_renaming(self, staff: str, old_since: str, new: PastName) -> None:
        old = self.names[staff]
        if is_name(old) and not (is_name(new.name) and are_alike(old, new.name)):
            self.name_history.setdefault(staff, [PastName(old_since, old_since[:10], old)])
        if staff in self.name_history and is_name(new.name):
            insort(self.name_history[staff], new)

    def _take_back_names(self, first_day: str) -> None:
        """Gives each number the name that it had before the latest import, which began on a day."""
        listed = dict(self.first_listed())
        for staff, name in self.names_before_import.items():
            history = [
                e for e in self.name_history.pop(staff, ()) if e.since < first_day or e.name == name
            ]
            if len(history) > 1:
                self.name_history[staff] = history
            if name is None:
                del self.names[staff], listed[staff]
            else:
                self.names[staff] = name
        lengths = {since: length for length, since in enumerate(listed.values(), 1)}
        self.names_grew = sorted((length, since) for since, length in lengths.items())
        self.names_before_import = {}
        self.names_edition += 1

    def on_punches_recorded(self, event: facts.PunchesRecorded, line: Line) -> None:
        punch = event.punches[0]
        is_swapped = punch.origin == plain_origin(punch.staff, punch.verify, punch.status)
        if is_swapped and self.configured and self.swap_setting is None and not self.status_swap:
            # The punches show the decision too, so it survives damage to its own line.
            self.status_swap = facts.StatusSwapFound(is_followed=True)
        if event.path == "file":
            day, (first, last) = event.punches[0].time[:10], event.spans[0]
            days = (*(self.import_days or ()), day)
            self.import_numbers = self.import_numbers[0] if self.import_numbers else first, last
            self.import_days = min(days), max(days)

    def on_file_imported(self, event: facts.FileImported, line: Line) -> None:
        # A handover records punches as a file does, and those are not this file's.
        last = self.import_numbers[1] if self.import_numbers and event.new else 0
        numbers, days = ((last - event.new + 1, last), self.import_days) if last else (None, None)
        if self.import_names or not self.import_of(event.sha256):
            self.names_before_import, self.import_names = self.import_names, {}
        if last or not self.import_of(event.sha256):
            what = event.name, event.sha256, line.at
            self.imports.append(Imported(*what, numbers, days, event.days, event.shape))
        if event.columns:
            self.columns[event.shape] = event.columns
        self.import_numbers = self.import_days = None

    def on_import_undone(self, event: facts.ImportUndone, line: Line) -> None:
        # Later files may rely on the names of an earlier one, as they list only what has changed.
        if event.is_last and self.imports and (latest := self.imports[-1]).sha256 == event.sha256:
            self._take_back_names(latest.file_days[0] if latest.file_days else "")
        for index, each in enumerate(self.imports if event.is_last else ()):
            if each.sha256 == event.sha256 and not each.is_undone:
                self.imports[index] = replace(each, is_undone=True)
                # A wrong choice of columns is the likeliest reason to take an import back.
                self.columns.pop(each.shape, None)
