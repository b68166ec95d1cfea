"""The reader for ZKTeco machines.

A table can take minutes to arrive, so a passing fault on the way does not fail the read. The reader
connects again, checks that it is the same machine with the same clock, and goes on where it was.
"""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import anyio

from punchlog.adapters.machines.zkteco import tables
from punchlog.adapters.machines.zkteco.connection import ZktecoConnection
from punchlog.adapters.machines.zkteco.detection import Hints, detect_layout, still_fits
from punchlog.adapters.machines.zkteco.records import (
    decode,
    decode_users,
    pack_time,
    short_text,
    time_text,
)
from punchlog.adapters.machines.zkteco.session import (
    READ_CLOCK,
    READ_FIRMWARE,
    REFRESH,
    SET_CLOCK,
    BadReply,
    CommandRefused,
    ZktecoSession,
    ZktecoTimeouts,
)
from punchlog.adapters.machines.zkteco.status_byte import shows_swap
from punchlog.adapters.machines.zkteco.tables import (
    PUNCHES,
    USERS,
    Counters,
    Download,
    PreparedTable,
    TooSlow,
    ZktecoCursor,
    read_counters,
)
from punchlog.events.failures import Failure, Kind
from punchlog.events.machines import LogFill, MachineInfo, Reading, ReadRequest, User
from punchlog.events.ports import Network
from punchlog.events.settings import Machine

if TYPE_CHECKING:
    from punchlog.adapters.machines.zkteco.locking import Visit
    from punchlog.events.log_erasing import LogEraser
    from punchlog.events.machine_users import UserStore

T = TypeVar("T")

# A table is given up after this many faults in a row with nothing gained, or this many in all.
FRUITLESS_TRIES_MAX = 3
TRIES_MAX = 20
# The pause before another try, as a share of the time allowed for an answer.
PAUSE_SHARE = 0.05
# A clock that moves by more than this between two connections was reset or set.
CLOCK_JUMP_SECONDS = 60
_PASSING_KINDS = (
    Kind.CONNECT_RESET,
    Kind.CONNECT_TIMEOUT,
    Kind.CONNECT_REFUSED,
    Kind.BAD_REPLY,
    Kind.REFUSED,
    # The comm key has just worked, as the serial was read with it.
    Kind.WRONG_PASSWORD,
)


class ZktecoReader:
    """Reads a ZKTeco machine's punches, users and clock during one visit.

    pyzk blocks, so each call goes through `Network.offload`.
    """

    def __init__(
        self, machine: Machine, network: Network, limits: ZktecoTimeouts | None = None
    ) -> None:
        self._swap_status = machine.swap_status
        self._network = network
        self._limits = limits or ZktecoTimeouts()
        self._visit = ZktecoConnection(machine, network, self._limits)
        # What the machine has told in this visit: its serial, and its clock and when.
        self._told_serial = ""
        self._told_clock: tuple[datetime, float] | None = None

    async def serial(self) -> str:
        self._told_serial = await self._run(self._serial)
        return self._told_serial

    async def info(self) -> MachineInfo:
        return await self._run(self._info)

    async def clock(self) -> datetime:
        face = await self._run(self._clock)
        self._told_clock = face, anyio.current_time()
        return face

    async def set_clock(self, wall: datetime) -> None:
        await self._run(lambda session: self._set_clock(session, wall))

    async def punches(self, request: ReadRequest) -> Reading:
        return await self._run_with_retries(partial(self._punches, request))

    async def users(self) -> list[User]:
        return list((await self._run_with_retries(self._users)).values())

    async def fill(self) -> LogFill | None:
        return _fill(await self._run(read_counters))

    def user_store(self) -> "UserStore":
        # A service that only reads punches never loads the code that writes.
        from punchlog.adapters.machines.zkteco.user_store import ZktecoUserStore

        return ZktecoUserStore(self._for_writing())

    def log_eraser(self) -> "LogEraser":
        from punchlog.adapters.machines.zkteco.clearing import ZktecoLogEraser

        return ZktecoLogEraser(self._for_writing())

    def _for_writing(self) -> "Visit":
        from punchlog.adapters.machines.zkteco.locking import Visit

        return Visit(self._visit.where, self._run, self._run_with_retries, self._reconnect)

    async def close(self) -> None:
        try:
            if self._visit.can_leave:
                # A machine whose session is not ended may refuse the next visit for a while.
                with anyio.CancelScope(shield=True):
                    await self._network.offload(self._visit.leave)
        finally:
            self._visit.stop()

    async def _run(self, work: Callable[[ZktecoSession], T]) -> T:
        return await self._network.offload(lambda: self._visit.run(work))

    async def _run_with_retries(self, work: Callable[[Download, ZktecoSession], T]) -> T:
        """Runs the download of a table, and tries again after each passing fault."""
        download, faults = Download(), list[Failure]()
        furthest = fruitless = 0
        while fruitless < FRUITLESS_TRIES_MAX and len(faults) < TRIES_MAX:
            try:
                if faults and not await self._reconnect():
                    break
                return await self._run(partial(work, download))
            except Failure as failure:
                if not _may_pass(failure):
                    raise
                faults.append(failure)
            fruitless = 0 if download.end > furthest else fruitless + 1
            furthest = max(furthest, download.end)
        raise faults[0]

    async def _reconnect(self) -> bool:
        """Connects again, and returns whether the machine and its clock are still the same.

        The clock was measured before the fault, and the punches will be judged by that measure.
        """
        if not self._told_serial:
            return False
        await self._network.offload(self._visit.start_over)
        await anyio.sleep(self._limits.answer_seconds * PAUSE_SHARE)
        is_same = False
        try:
            is_same = await self._run(self._is_same_machine) and await self._is_same_clock()
        finally:
            if not is_same:
                self._visit.bar(Failure(Kind.CONNECT_RESET, f"{self._visit.where} was cut off."))
        return is_same

    def _is_same_machine(self, session: ZktecoSession) -> bool:
        return session.setting(b"~SerialNumber") == self._told_serial

    async def _is_same_clock(self) -> bool:
        if self._told_clock is None:
            return True
        face, told_at = self._told_clock
        moved = (await self._run(self._clock) - face).total_seconds()
        return abs(moved - (anyio.current_time() - told_at)) <= CLOCK_JUMP_SECONDS

    def _serial(self, session: ZktecoSession) -> str:
        """Asks the machine for its serial. Raises `Failure` if it gives none."""
        if serial := session.setting(b"~SerialNumber"):
            return serial
        raise self._unsupported("did not tell its serial number")

    def _info(self, session: ZktecoSession) -> MachineInfo:
        """Asks the machine for its serial, model and firmware."""
        serial = self._serial(session)
        model = session.setting(b"~DeviceName") or session.setting(b"~Platform")
        return MachineInfo(serial, model, short_text(session.optional(READ_FIRMWARE)))

    def _clock(self, session: ZktecoSession) -> datetime:
        """Asks the machine for its time. Raises `Failure` if that is not valid."""
        packed = _packed_clock(session)
        if packed is None or not (text := time_text(packed)):
            message = f"{self._visit.where} did not tell a valid time. Set it in its menu."
            raise Failure(Kind.BAD_REPLY, message)
        return datetime.fromisoformat(text)

    def _set_clock(self, session: ZktecoSession, wall: datetime) -> None:
        if not 2000 <= wall.year <= 2099:
            message = f"{self._visit.where} cannot show the year {wall.year}. Check this PC's date."
            raise Failure(Kind.REFUSED, message)
        session.order("to set its clock", SET_CLOCK, pack_time(wall).to_bytes(4, "little"))
        session.ask(REFRESH)

    def _punches(self, request: ReadRequest, download: Download, session: ZktecoSession) -> Reading:
        """Reads the records after the cursor or, if that is not enough, the whole table."""
        last, counters = ZktecoCursor.parse(request.cursor), read_counters(session)
        fill = _fill(counters)
        table = PreparedTable(session, PUNCHES, counters.punches, download)
        # A download of the whole table that was cut off is resumed, and not replaced by a tail.
        needs_all = request.thorough or request.older or (download.chunks and not download.start)
        found = None if needs_all else tables.read_tail(table, last)
        place: int | None = 0
        is_swap_shown = False
        if found and last.layout and still_fits(found[0], last.layout):
            data, cursor = found
            table.release()
        else:
            data = table.read()
            table.release()
            cursor = self._cursor_after_all(session, data, counters.punches, last)
            # Another layout has other record boundaries.
            place = tables.find_place(data, last) if cursor.layout == last.layout else 0
            is_swap_shown = cursor.layout is not None and shows_swap(data, cursor.layout)
        if cursor.layout is None or not any(data):
            return Reading(punches=[], cursor=cursor.text(), lost_place=place is None, fill=fill)
        # Users are read after the punches, so that whoever made a punch is enrolled by now.
        users = self._users(Download(), session) if cursor.layout.person == "slot" else {}
        staff_by_slot = {slot: user.staff for slot, user in users.items()}
        choices = self._swap_status, request.swap_status, is_swap_shown
        swap_status = next(choice for choice in choices if choice is not None)
        (known, undecoded), (new, new_undecoded) = (
            decode(part, cursor.layout, swap_status, staff_by_slot)
            for part in (data[: place or 0], data[place or 0 :])
        )
        is_sure = place is not None and last.layout == cursor.layout and bool(last.end)
        return Reading(
            punches=known + new,
            raws=undecoded + new_undecoded,
            cursor=cursor.text(),
            certainly_new=len(new) if is_sure else 0,
            lost_place=place is None,
            fill=fill,
            shows_swap=is_swap_shown,
        )

    def _cursor_after_all(
        self, session: ZktecoSession, data: bytes, count: int, last: ZktecoCursor
    ) -> ZktecoCursor:
        """Detects the layout of a whole table, and returns the cursor at its end."""
        counts = count, read_counters(session).punches
        if not any(data):
            # The counter may include one all-zero record.
            if min(counts) > bool(data):
                raise BadReply(f"it counts {min(counts)} punches but sent none")
            # A machine that is starting up may also report an empty log, so the cursor stays.
            return last
        layout = detect_layout(data, Hints(counts, _packed_clock(session), last.layout))
        if layout is None:
            raise self._unsupported(
                f"keeps its punches in a layout that punchlog cannot tell ({len(data)} bytes, "
                f"counted as {count} records; with very few, one more punch may settle it)"
            )
        return ZktecoCursor.after(data, 0, layout)

    def _users(self, download: Download, session: ZktecoSession) -> dict[int, User]:
        """Downloads the machine's user table, and returns the users by slot."""
        count = read_counters(session).users
        try:
            table = PreparedTable(session, USERS, count, download)
        except CommandRefused:
            if count:
                raise
            return {}
        users = decode_users(table.read())
        table.release()
        if users is None:
            raise self._unsupported("keeps its users in a layout that punchlog does not know")
        return users

    def _unsupported(self, cause: str) -> Failure:
        """Returns the failure for firmware that cannot be read, with the ways round it."""
        fix = 'Have it push its punches, with brand = "adms", or import its USB export.'
        return Failure(Kind.UNSUPPORTED_FIRMWARE, f"{self._visit.where} {cause}. {fix}")


def _may_pass(failure: Failure) -> bool:
    """Returns whether another try at once may do better."""
    return failure.kind in _PASSING_KINDS and not isinstance(failure.__cause__, TooSlow)


def _fill(counters: Counters) -> LogFill | None:
    """Returns how full the machine's log is, or None if it gave no counters."""
    return LogFill(counters.punches, counters.capacity, may_stop=True) if any(counters) else None


def _packed_clock(session: ZktecoSession) -> int | None:
    body = session.optional(READ_CLOCK)
    return int.from_bytes(body[:4], "little") if len(body) >= 4 else None
