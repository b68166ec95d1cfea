"""What Frappe's sync tool keeps in its folder of logs: its position, its pulse, and its losses.

It may be writing any of these files as we read them. Methods block, and raise OSError.
"""

import errno
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from pathlib import Path
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta, Struct

from punchlog.adapters.legacy.tool_config import Device
from punchlog.events.handover_terms import YEARS
from punchlog.events.ports import Disk
from punchlog.events.punch import Punch, is_staff_number

# Its logs rotate at 10 MB. A dump of 100,000 records is about as large.
FILE_BYTES_MAX = 64 * 1024 * 1024
ROTATIONS_MAX = 50
DUMPS_MAX = 16
# Of one machine. The largest hold 200,000 records.
REFUSED_MAX = 500_000
_COLUMNS = 9


class _Record(Struct, frozen=True, gc=False):
    user_id: str
    # The machine's wall clock in a log; in a dump, that as seconds in the PC's zone.
    timestamp: str | float
    # The library's names are crossed: this one is the way of verifying.
    status: Annotated[int, Meta(ge=0, le=255)]
    punch: Annotated[int, Meta(ge=0, le=255)]

    def as_punch(self, zone: tzinfo) -> Punch:
        if isinstance(self.timestamp, str):
            time = datetime.fromisoformat(self.timestamp)
        else:
            time = datetime.fromtimestamp(self.timestamp, zone)
        if time.year not in YEARS:
            raise ValueError("no machine's clock shows that year")
        text = time.replace(tzinfo=None, microsecond=0).isoformat()
        return Punch(self.user_id, text, self.punch, self.status)


class Logged(NamedTuple):
    # When the line was written, on the PC's clock.
    at: datetime
    punch: Punch
    seconds: float


class Pulse(NamedTuple):
    """Times are the PC's wall clock."""

    last_noted: datetime | None
    round_began: datetime | None
    is_in_round: bool
    # By label.
    last_reads: dict[str, datetime]


_decode_record = msgspec.json.Decoder(_Record).decode
_decode_dump = msgspec.json.Decoder(list[_Record]).decode


def _logged(line: bytes) -> Logged | None:
    """None for a line that a power cut tore."""
    columns = line.split(b"\t", _COLUMNS - 1)
    with suppress(ValueError, IndexError, OverflowError, OSError, msgspec.MsgspecError):
        at = datetime.fromisoformat(columns[0].lstrip(b"\0")[:19].decode())
        return Logged(at, _decode_record(columns[8]).as_punch(UTC), float(columns[5]))
    return None


class ToolLogs:
    def __init__(self, disk: Disk, folder: Path, zone: str) -> None:
        self._disk = disk
        self._folder = folder
        self._zone = ZoneInfo(zone)
        # Only what is listed is opened, so no label can lead out of the folder.
        self._names = set(disk.names(folder))

    @property
    def exist(self) -> bool:
        return bool(self._names & {"status.json", "logs.log"})

    def pulse(self) -> Pulse:
        times: dict[str, datetime] = {}
        with suppress(ValueError, AttributeError, RecursionError):
            for key, value in json.loads(self._read("status.json")).items():
                with suppress(TypeError, ValueError):
                    times[key] = datetime.fromisoformat(value).replace(tzinfo=None)
        signs = [time for key, time in times.items() if not key.endswith("_sync_timestamp")]
        began, ended = times.get("lift_off_timestamp"), times.get("mission_accomplished_timestamp")
        reads = {key.removesuffix("_pull_timestamp"): time for key, time in times.items()}
        is_in_round = began is not None and (ended is None or ended < began)
        return Pulse(max(signs, default=None), began, is_in_round, reads)

    def last_sign(self, devices: Iterable[Device]) -> datetime | None:
        """The tool forgets status.json when it restarts, and notes nothing there in an upload."""
        signs = [self.pulse().last_noted, *(at.at for d in devices if (at := self.position(d)))]
        for text in re.findall(rb"(?m)^[\d-]{10} [\d:]{8}", self._read("logs.log")[-4096:])[-1:]:
            with suppress(ValueError):
                signs.append(datetime.fromisoformat(text.decode()))
        return max(filter(None, signs), default=None)

    def position(self, device: Device) -> Logged | None:
        """The last punch that it delivered. A log that has just rotated is empty."""
        for data in self._logs("success", device):
            if last := next(filter(None, map(_logged, reversed(data.splitlines()))), None):
                return last
        return None

    def first_tried(self, device: Device) -> Punch | None:
        """None also when rotation may have dropped the first."""
        firsts = []
        for kind in ("success", "failed"):
            names = self._log_names(kind, device)
            if len(names) > ROTATIONS_MAX:
                return None
            lines = self._read(names[-1]).splitlines() if names else []
            firsts.append(next(filter(None, map(_logged, lines)), None))
        first = min(filter(None, firsts), key=lambda each: (each.at, each.seconds), default=None)
        return first.punch if first else None

    def has_dump(self, device: Device) -> bool:
        return bool(self._dump_names(device))

    def undelivered(self, device: Device, start: str) -> list[Punch]:
        """What it was refused, and what it has fetched and not yet sent."""
        owed: dict[tuple[str, float], Punch] = {}
        for data in self._logs("failed", device):
            refused = filter(None, map(_logged, data.splitlines()))
            owed |= {(each.punch.staff, each.seconds): each.punch for each in refused}
            if len(owed) > REFUSED_MAX:
                raise OSError(errno.EFBIG, f"a failed log has over {REFUSED_MAX:,} punches")
        owed |= self.dumped(device, start)
        for data in self._logs("success", device) if owed else ():
            for line in data.splitlines():
                with suppress(ValueError):
                    staff, seconds = line.split(b"\t", 6)[4:6]
                    owed.pop((staff.decode(), float(seconds)), None)
        punches = (punch for punch in owed.values() if is_staff_number(punch.staff))
        return sorted(punches, key=lambda punch: punch.time)

    def dumped(self, device: Device, start: str) -> dict[tuple[str, float], Punch]:
        """A dump is the machine's whole log, of which only what follows the position is owed."""
        position = self.position(device)
        owed: dict[tuple[str, float], Punch] = {}
        zone = self._zone_of(position)
        for name in self._dump_names(device):
            rows = []
            # One that it never finished writing is of punches that are still on the machine.
            with suppress(msgspec.MsgspecError):
                for record in _decode_dump(self._read(name)):
                    with suppress(ValueError, OverflowError, OSError):
                        key = record.user_id, float(record.timestamp)
                        rows.append((key, record.as_punch(zone)))
            keys, floor = [key for key, _ in rows], start
            if position and (mark := (position.punch.staff, position.seconds)) in keys:
                rows = rows[keys.index(mark) + 1 :]
            elif position:
                floor = max(start, position.punch.time)
            owed |= {key: punch for key, punch in rows if punch.time >= floor}
        return owed

    def _zone_of(self, position: Logged | None) -> tzinfo:
        """The zone in which it made seconds of a wall clock. The PC's may have changed since."""
        if position:
            wall = datetime.fromisoformat(position.punch.time)
            if wall.replace(tzinfo=self._zone).timestamp() != position.seconds:
                offset = wall.replace(tzinfo=UTC).timestamp() - position.seconds
                with suppress(ValueError, OverflowError):
                    return timezone(timedelta(seconds=offset))
        return self._zone

    def _dump_names(self, device: Device) -> list[str]:
        # The address in the name may be one that the machine used to have.
        name = re.escape(device.device_id) + r"_(?:\d+_\d+_\d+_\d+|{})_last_fetch_dump\.json"
        pattern = re.compile(name.replace("{}", re.escape(device.ip.replace(".", "_"))))
        if len(names := sorted(filter(pattern.fullmatch, self._names))) > DUMPS_MAX:
            raise OSError(errno.EFBIG, f"one machine has over {DUMPS_MAX} dumps")
        return names

    def _log_names(self, kind: str, device: Device) -> list[str]:
        """Newest first."""
        name = f"attendance_{kind}_log_{device.device_id}.log"
        names = [name, *(f"{name}.{number}" for number in range(1, ROTATIONS_MAX + 1))]
        return [each for each in names if each in self._names]

    def _logs(self, kind: str, device: Device) -> Iterator[bytes]:
        return map(self._read, self._log_names(kind, device))

    def _read(self, name: str) -> bytes:
        if name in self._names:
            with suppress(FileNotFoundError):
                return self._disk.read(self._folder / name, FILE_BYTES_MAX)
        return b""
