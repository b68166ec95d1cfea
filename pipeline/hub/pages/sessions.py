"""Who is signed in. It is kept in memory only, so a restart signs everyone out."""

import hmac
import secrets
from contextlib import suppress
from dataclasses import dataclass, field

from punchlog.events.failures import StorageError
from punchlog.events.fleet import Account, Audited
from punchlog.pipeline.actions.requests import Result
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.hub.passwords import Doorkeeper

IDLE_SECONDS = 8 * 3600
LIFE_SECONDS = 7 * 86400
SESSIONS_OF_ACCOUNT_MAX = 20
# For each account, and for all unknown names together, so that guessing cannot fill the disk.
FAILURES_TOLD_MAX = 10
FAILURES_TOLD_SECONDS = 3600


@dataclass
class Session:
    account: Account
    began: float
    used: float
    # What its last change said, until a page has shown it.
    result: Result | None = None
    # The hub stores no pairing code, so only the session that made one can show it again.
    codes: list[dict[str, str]] = field(default_factory=list)


def new_cookie() -> str:
    return secrets.token_urlsafe(32)


class Sessions:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._key = secrets.token_bytes(32)
        self._open: dict[str, Session] = {}
        self._doorkeeper = Doorkeeper(hub)
        # Who was tried -> when its first failure was, and how many there have been.
        self._failures: dict[str, tuple[float, int]] = {}

    async def account_of(self, name: str, password: str, sender: str) -> Account | None:
        """None for a wrong name or password, which is audited. Raises `Throttled`."""
        if account := await self._doorkeeper.account_of(name, password, sender):
            return account
        # Any other name may be a password that was typed into the wrong box.
        meant = self._hub.fleet.accounts.get(name.strip().casefold())
        who, now = f"as {meant.name}" if meant else "under an unknown name", self._now()
        began, count = self._failures.get(who, (now, 0))
        if now - began >= FAILURES_TOLD_SECONDS:
            began, count = now, 0
        self._failures[who] = began, (count := count + 1)
        if count <= FAILURES_TOLD_MAX:
            text = f"Failed to sign in {who}, from {sender[:64]}"
            if count == FAILURES_TOLD_MAX:
                text += ". Further such failures within the hour are not listed"
            await self.audit(Audited(text, by="someone", company=meant.company if meant else ""))
        return None

    async def audit(self, event: Audited) -> None:
        # With a full disk, someone must still be able to come in and read that it is full.
        with suppress(StorageError):
            await self._hub.change(lambda fleet: [event])

    def token_for(self, cookie: str) -> str:
        """Each form carries it. Another site can neither read it nor work it out."""
        return hmac.digest(self._key, cookie.encode(), "sha256").hex()

    def begin(self, account: Account) -> str:
        """Returns its cookie, which is never one that the browser brought."""
        self._open = {key: each for key, each in self._open.items() if self._is_good(each)}
        own = [key for key, each in self._open.items() if each.account == account]
        for key in own[: 1 - SESSIONS_OF_ACCOUNT_MAX]:
            del self._open[key]
        cookie, now = new_cookie(), self._now()
        self._open[cookie] = Session(account, now, now)
        return cookie

    def find(self, cookie: str, *, is_use: bool) -> Session | None:
        session = self._open.get(cookie)
        if session is None or not self._is_good(session):
            return None
        if is_use:
            session.used = self._now()
        return session

    def end(self, cookie: str) -> None:
        self._open.pop(cookie, None)

    def _is_good(self, session: Session) -> bool:
        """A new password makes a new row, and so ends the sessions of the old one."""
        row, now = self._hub.fleet.accounts.get(session.account.name.casefold()), self._now()
        is_fresh = now - session.used < IDLE_SECONDS and now - session.began < LIFE_SECONDS
        return is_fresh and row == session.account

    def _now(self) -> float:
        clock = self._hub.world.clock
        return clock.monotonic() + clock.asleep()
