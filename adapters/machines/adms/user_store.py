"""Reads and writes the people on an ADMS machine, by commands that it fetches when it polls.

A machine answers 0 to a query that it ignores. So a list is believed only when it is as long as the
machine's own count, and a silence only when a like question about somebody else was answered.
"""

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager

import anyio
from msgspec.structs import replace

from punchlog.adapters.machines.adms import user_records as records
from punchlog.adapters.machines.adms.session import AdmsSession
from punchlog.adapters.machines.adms.user_exchange import UserExchange
from punchlog.adapters.machines.adms.user_records import Command, Terminal, Uploads
from punchlog.adapters.machines.user_fitting import refusals_text, require_staff
from punchlog.events.failures import Failure, Kind
from punchlog.events.machine_users import Fitted, MachineUser, UserTable

_USERS, _FINGERS = b"USERINFO", b"FINGERTMP"
_UNKNOWN_COMMAND = (-1002, -1004)
# Old firmware has only -1, for a wrong command and for a wrong value alike.
_TRY_OTHER_NAME = (-1, *_UNKNOWN_COMMAND)
_NO_LIST = (
    "The machine answers no question about its people, or has none of those it was asked for. Try "
    "again after somebody has punched. If this goes on, manage its people at the machine."
)


class AdmsUserStore:
    """The `UserStore` of one ADMS machine, for as long as a relay serves it."""

    def __init__(self, session: AdmsSession) -> None:
        self.exchange: UserExchange | None = None
        self._session = session
        self._turn = anyio.Lock()
        self._terminal: Terminal | None = None
        self._is_closed = False

    def close(self) -> None:
        """Fails the present attempt and all later ones."""
        self._is_closed, self._terminal = True, None
        if self.exchange:
            self.exchange.abandon()

    async def read_users(
        self, templates_of: Collection[str] | None, needed: Collection[str] = ()
    ) -> UserTable:
        self._terminal, table = await self._read(templates_of, needed)
        return table

    def fitted(self, user: MachineUser) -> Fitted:
        return records.fit(user, self._last_read())

    async def write_users(self, users: Sequence[MachineUser]) -> None:
        require_staff([user.staff for user in users])
        async with self._attempt() as exchange:
            fitted, refusals = self._fit_together(users)
            codes = await self._change(exchange, list(map(records.write_user, fitted)))
            _require_known(codes)
            written = list(zip(fitted, codes, strict=True))
            refusals += [f"{user.staff} (code {code})" for user, code in written if code < 0]
            fingers = [
                (user.staff, finger)
                for user, code in written
                if code >= 0
                for finger in user.templates
            ]
            codes = await self._change(exchange, [records.write_finger(*each) for each in fingers])
        refusals += [
            f"finger {finger.index + 1} of {staff} (code {code})"
            for (staff, finger), code in zip(fingers, codes, strict=True)
            if code < 0
        ]
        if refusals:
            raise Failure(Kind.REFUSED, refusals_text(refusals))

    async def remove_user(self, staff: str) -> None:
        require_staff([staff])
        # Firmware that has only numbers would take 007 for 7, so the exact number is looked for.
        terminal, _ = await self._read((), [staff], counts_fingers=False)
        if staff not in terminal.users:
            return
        if not records.is_safe_staff(staff):
            message = f"{staff} cannot be named safely in a command. Remove them at the machine."
            raise Failure(Kind.UNSUPPORTED_FIRMWARE, message)
        async with self._attempt() as exchange:
            [code] = await self._change(exchange, [records.delete_user(staff)])
        _require_known([code])
        if code < 0:
            raise Failure(Kind.REFUSED, f"The machine did not remove {staff} (code {code}).")

    @asynccontextmanager
    async def _attempt(
        self, take_line: Callable[[bytes], bool] = lambda line: False
    ) -> AsyncIterator[UserExchange]:
        """Lends the machine to one attempt, whose commands are dropped however it ends."""
        async with self._turn:
            self._require_attendance_machine()
            self.exchange = UserExchange(self._session.commands.new_id, take_line)
            if self._is_closed:
                self.exchange.abandon()
            try:
                yield self.exchange
            finally:
                self.exchange = None

    def _require_attendance_machine(self) -> None:
        if self._session.commands.is_access:
            message = "People cannot be managed on an access controller that pushes by ADMS."
            raise Failure(Kind.UNSUPPORTED_FIRMWARE, message)

    def _last_read(self) -> Terminal:
        if self._is_closed:
            raise Failure(Kind.CONNECT_RESET, "The relay no longer serves this machine.")
        if self._terminal is None:
            raise ValueError("The machine's people must be read first.")
        return self._terminal

    # Reading

    async def _read(
        self,
        templates_of: Collection[str] | None,
        needed: Collection[str],
        *,
        counts_fingers: bool = True,
    ) -> tuple[Terminal, UserTable]:
        uploads = Uploads(templates_of)
        async with self._attempt(uploads.take) as exchange:
            asked = await self._read_records(exchange, uploads, [*needed, *(templates_of or ())])
            if self._session.is_old is None and 1 in map(
                records.privilege_of, uploads.records.values()
            ):
                # Only a handshake shows whether such a person is an administrator or disabled.
                await exchange.run([b"CHECK"])
                await exchange.await_uploads(lambda: self._session.is_old is not None)
            is_wanted = templates_of is None or not uploads.records.keys().isdisjoint(templates_of)
            has_fingers = exchange.counters.get("fpcount") == 0 or (
                counts_fingers
                and await _read_fingers(
                    exchange, uploads, is_whole=asked is None, is_needed=is_wanted
                )
            )
        counters = exchange.counters
        version = counters.get("fpversion") or counters.get("zkfpversion")
        terminal = Terminal(
            self._session.encoding,
            bool(self._session.is_old),
            records.finger_form(version or self._session.finger_version),
            asked=asked,
        )
        faces = counters.get("facecount")
        for staff in uploads.records:
            user = uploads.person(staff, terminal, has_all_fingers=has_fingers)
            terminal.add(replace(user, faces=0) if faces == 0 else user)
        is_withheld = {"fingers": is_wanted and not has_fingers, "faces": bool(faces)}
        # No room is given, as the limits that `INFO` states for users and fingers are not true.
        return terminal, UserTable(
            users=list(terminal.users.values()),
            is_whole=asked is None,
            not_given=tuple(name for name, is_so in is_withheld.items() if is_so),
        )

    async def _read_records(
        self, exchange: UserExchange, uploads: Uploads, needed: list[str]
    ) -> set[str] | None:
        """Reads everyone and returns None, or else reads `needed` and returns who was asked for."""
        _, code = await exchange.run([b"INFO", records.query(_USERS)])
        self._require_attendance_machine()
        total = exchange.counters.get("usercount")
        if total is None:
            message = "The machine does not say how many people it has, so no list can be trusted."
            raise Failure(Kind.UNSUPPORTED_FIRMWARE, message)
        if code >= 0:
            await exchange.await_uploads(lambda: len(uploads.records) >= total)
        if len(uploads.records) == total:
            return None
        if uploads.records:
            raise _miscounted("people", len(uploads.records), total)
        asked = {staff for staff in needed if records.is_safe_staff(staff)}
        if not asked:
            return asked
        asked |= set(map(records.as_number, asked)) - {"0"}
        # Somebody who has punched is asked for last. Their record shows that the rest had none.
        witnesses = [
            staff
            for staff in (self._session.last_staff, *self._known_staff()[:1])
            if records.is_safe_staff(staff)
        ]
        questions = [*sorted(asked), *witnesses]
        await exchange.run([records.query(_USERS, staff) for staff in questions])
        await exchange.await_uploads(
            lambda: (
                asked <= uploads.records.keys()
                or not uploads.records.keys().isdisjoint(set(witnesses) - asked)
            )
        )
        if not uploads.records:
            raise Failure(Kind.UNSUPPORTED_FIRMWARE, _NO_LIST)
        return None if len(uploads.records) == total else asked

    def _known_staff(self) -> list[str]:
        return list(self._terminal.users) if self._terminal else []

    # Writing

    def _fit_together(self, users: Sequence[MachineUser]) -> tuple[list[MachineUser], list[str]]:
        """Returns the people who fit beside one another too, and names those who do not."""
        terminal = self._last_read().copy()
        fitted, refusals = [], []
        # Plain numbers go first, so that a 007 is judged with the 7 that it might overwrite.
        for user in sorted(users, key=lambda user: user.staff != records.as_number(user.staff)):
            result = records.fit(user, terminal)
            if result.user is None:
                refusals.append(f"{user.staff} ({result.losses[0]})")
                continue
            if result.user.cards != user.cards:
                refusals.append(f"the card of {user.staff} (it does not fit, or is somebody's)")
            fitted.append(result.user)
            terminal.add(result.user, is_read=False)
        return fitted, refusals

    async def _change(self, exchange: UserExchange, commands: list[Command]) -> list[int]:
        """Runs commands, under their other names where need be, and returns the result codes."""
        is_old = bool(self._session.is_old)
        codes = await exchange.run([command.text(is_old=is_old) for command in commands])
        again = [at for at, code in enumerate(codes) if code in _TRY_OTHER_NAME]
        later = await exchange.run([commands[at].text(is_old=not is_old) for at in again])
        for at, code in zip(again, later, strict=True):
            if code not in _UNKNOWN_COMMAND:
                codes[at] = code
        return codes


async def _read_fingers(
    exchange: UserExchange, uploads: Uploads, *, is_whole: bool, is_needed: bool
) -> bool:
    """Reads the fingers of all who were listed. Returns False if the machine gives none.

    A person's count is known only from the fingers themselves, and only the total can be checked.
    Too few are a failure if their templates are needed, and otherwise leave the counts unknown.
    """
    total = exchange.counters.get("fpcount")

    def has_all() -> bool:
        return total is not None and uploads.finger_count >= total

    one_by_one = [
        records.query(_FINGERS, staff) for staff in uploads.records if records.is_safe_staff(staff)
    ]
    for questions in ([records.query(_FINGERS)], one_by_one) if is_whole else (one_by_one,):
        if not has_all() and any(code >= 0 for code in await exchange.run(questions)):
            await exchange.await_uploads(has_all)
    if is_whole and total and 0 < uploads.finger_count < total:
        if is_needed:
            raise _miscounted("fingers", uploads.finger_count, total)
        return False
    return uploads.finger_count > 0


def _require_known(codes: list[int]) -> None:
    if codes and all(code in _UNKNOWN_COMMAND for code in codes):
        message = "The machine knows neither the newer nor the older command for changing people."
        raise Failure(Kind.UNSUPPORTED_FIRMWARE, message)


def _miscounted(what: str, given: int, total: int) -> Failure:
    message = f"The machine counts {total:,} {what}, and sent {given:,}. Try again."
    return Failure(Kind.BAD_REPLY, message)
