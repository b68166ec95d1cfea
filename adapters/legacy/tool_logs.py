"""What Frappe's sync tool keeps in its folder of logs: its position, its pulse, and its losses.

It may be writing any of these files as we read them. Methods block, and raise OSError.
"""

import errno
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from io import BytesIO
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
# Enough for the last lines of a log, short of a long run of zeros from a power cut.
_TAIL_BYTES = 16 * 1024
# A staff number and a time in seconds, as the tool writes them. It knows a punch by these.
_Key = tuple[bytes, ...]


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
    key: _Key


class Pulse(NamedTuple):
    """Times are the PC's wall clock."""

    last_noted: datetime | None
    round_began: datetime | None
    is_in_round: bool
    # By label.
    last_reads: dict[str, datetime]
    # Those of the reads of which it has since tried to deliver every punch.
    settled_reads: dict[str, datetime]


_decode_record = msgspec.json.Decoder(_Record).decode
_decode_dump = msgspec.json.Decoder(list[_Record]).decode


def _logged(line: bytes) -> Logged | None:
    """None for a line that a power cut tore."""
    columns = line.split(b"\t", _COLUMNS - 1)
    with suppress(ValueError, IndexError, OverflowError, OSError, msgspec.MsgspecError):
        at = datetime.fromisoformat(columns[0].lstrip(b"\0")[:19].decode())
        return Logged(at, _decode_record(columns[8]).as_punch(UTC), float(columns[5]), _key(line))
    return None


def _key(line: bytes) -> _Key:
    return tuple(line.split(b"\t", 6)[4:6])


def _first_whole(lines: Iterable[bytes]) -> Logged | None:
    return next(filter(None, map(_logged, lines)), None)


def _stamps(times: dict[str, datetime], ending: str) -> dict[str, datetime]:
    return {key.removesuffix(ending): time for key, time in times.items() if key.endswith(ending)}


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
        reads, sends = _stamps(times, "_pull_timestamp"), _stamps(times, "_push_timestamp")
        settled = {label: at for label, at in reads.items() if at <= sends.get(label, datetime.min)}
        is_in_round = began is not None and (ended is None or ended < began)
        return Pulse(max(signs, default=None), began, is_in_round, reads, settled)

    def last_sign(self, devices: Iterable[Device]) -> datetime | None:
        """The tool forgets status.json when it restarts, and notes nothing there in an upload."""
        signs = [self.pulse().last_noted, *(at.at for d in devices if (at := self.position(d)))]
        for text in re.findall(rb"(?m)^[\d-]{10} [\d:]{8}", self._tail("logs.log"))[-1:]:
            with suppress(ValueError):
                signs.append(datetime.fromisoformat(text.decode()))
        return max(filter(None, signs), default=None)

    def position(self, device: Device) -> Logged | None:
        """The last punch that it delivered. A log that has just rotated is empty."""
        for name in self._log_names("success", device):
            for read in (self._tail, self._read):
                if last := _first_whole(reversed(read(name).splitlines())):
                    return last
        return None

    def first_tried(self, device: Device) -> Punch | None:
        """None also when rotation may have dropped the first."""
        firsts = []
        for kind in ("success", "failed"):
            names = self._log_names(kind, device)
            if len(names) > ROTATIONS_MAX:
                return None
            firsts.append(_first_whole(BytesIO(self._read(names[-1]))) if names else None)
        first = min(filter(None, firsts), key=lambda each: (each.at, each.seconds), default=None)
        return first.punch if first else None

    def undelivered(self, device: Device, start: str) -> list[Punch]:
        """What it was refused, and what it has fetched and not yet sent."""
        owed = self._refused(device) | self.dumped(device, start)
        for data in self._logs("success", device) if owed else ():
            for key in owed.keys() & map(_key, data.split(b"\n")):
                del owed[key]
        punches = (punch for punch in owed.values() if is_staff_number(punch.staff))
        return sorted(punches, key=lambda punch: punch.time)

    def dumped(self, device: Device, start: str) -> dict[_Key, Punch]:
        """A dump is the machine's whole log, of which only what follows the position is owed."""
        position = self.position(device)
        owed: dict[_Key, Punch] = {}
        zone = self._zone_of(position)
        for name in self._dump_names(device):
            records, floor = self._dump(name), start
            keys = [(each.user_id.encode(), str(each.timestamp).encode()) for each in records]
            first = keys.index(position.key) + 1 if position and position.key in keys else 0
            if position and not first:
                floor = max(start, position.punch.time)
            for key, record in zip(keys[first:], records[first:], strict=True):
                with suppress(ValueError, OverflowError, OSError):
                    if (punch := record.as_punch(zone)).time >= floor:
                        owed[key] = punch
        return owed

    def _refused(self, device: Device) -> dict[_Key, Punch]:
        """A punch that it is stuck on is logged again in each round, and is decoded only once."""
        refused: dict[_Key, Punch] = {}
        for data in self._logs("failed", device):
            for line in data.splitlines():
                if _key(line) not in refused and (logged := _logged(line)):
                    refused[logged.key] = logged.punch
            if len(refused) > REFUSED_MAX:
                raise OSError(errno.EFBIG, f"a failed log has over {REFUSED_MAX:,} punches")
        return refused

    def _dump(self, name: str) -> list[_Record]:
        try:
            return _decode_dump(self._read(name))
        except msgspec.MsgspecError:
            # One that it never finished writing is of punches that are still on the machine.
            return []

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

    def _tail(self, name: str) -> bytes:
        found = self._disk.stat(self._folder / name) if name in self._names else None
        return self._read(name, max(found.size - _TAIL_BYTES, 0)) if found else b""

    def _read(self, name: str, offset: int = 0) -> bytes:
        if name in self._names:
            with suppress(FileNotFoundError):
                return self._disk.read_at(self._folder / name, offset, FILE_BYTES_MAX)
        return b""
