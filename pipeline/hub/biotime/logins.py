"""Signs BioTime's clients in. The user name is an API token's name, and the password is the token.

A token is too long to be guessed, so the limit on wrong tries never stops a right one. Otherwise
one company's mistyped password would shut out the others whose payroll has the same address.
"""

import hmac
from base64 import b64decode, urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress

import msgspec

from punchlog.events.failures import StorageError
from punchlog.events.fleet import Token
from punchlog.events.rate_limiter import GuessLimiter, RateLimiter, sender_key
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.hub.passwords import SENDER_TRIES_MAX, THROTTLE_SECONDS
from punchlog.pipeline.hub.read_api import working_token
from punchlog.stages.hub.access import is_shut_out

# Some clients sign in again by the clock, after a day, and never because they were refused.
JWT_SECONDS = 7 * 86400
# The audit trail takes this many failures an hour for each token, and for all unknown names.
FAILURES_AUDITED_MAX = 10
# It takes this many addresses a day for each token, and each of them once.
ADDRESSES_AUDITED_MAX = 10


class _Claims(msgspec.Struct):
    username: str
    exp: int


def _base64url(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")


def _key(name: str) -> str:
    return " ".join(name.split()).casefold()


class Logins:
    """Checks passwords and Authorization headers, makes JWTs, and audits who came."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._wrong_tries = GuessLimiter(SENDER_TRIES_MAX, THROTTLE_SECONDS)
        self._failures_audited = RateLimiter(FAILURES_AUDITED_MAX, 3600)
        self._uses_audited = RateLimiter(1, 86400)
        self._addresses_audited = RateLimiter(ADDRESSES_AUDITED_MAX, 86400)

    async def by_password(self, name: str | None, password: str, sender: str) -> Token | None:
        """Returns the token, if it is right and has that name or `name` is None.

        Raises `Throttled` at a wrong one, if the sender has given too many.
        """
        token = working_token(self._hub, password)
        if token and (name is None or _key(name) == _key(token.name)):
            await self._audit_use(token, sender)
            return token
        now = self._hub.world.clock.monotonic()
        self._wrong_tries.count_try(sender_key(sender), now)
        # An unknown name is not logged, as it may be a token that was typed into the wrong box.
        meant = self._hub.fleet.tokens.get(_key(name or ""))
        who = f"as {meant.name}" if meant else "under an unknown name"
        if self._failures_audited.take(who, now):
            text = f"Failed to sign in to the BioTime API {who}, from {sender[:64]}"
            await self._audit("someone", meant.company if meant else "", text)
        return None

    async def by_header(self, authorization: str, sender: str) -> Token | None:
        """Returns the token that an Authorization header stands for. Raises `Throttled`."""
        scheme, _, given = authorization.partition(" ")
        if scheme.lower() == "basic":
            try:
                name, _, password = b64decode(given).decode(errors="replace").rpartition(":")
            except ValueError:
                return None
            return await self.by_password(name, password, sender)
        if scheme.lower() not in ("token", "jwt", "bearer"):
            return None
        if "." in given:
            return await self.by_jwt(given.strip(), sender)
        return await self.by_password(None, given, sender)

    async def by_jwt(self, jwt: str, sender: str) -> Token | None:
        """Returns a JWT's token. It is never throttled, as a client renews one only at a 401."""
        try:
            header, payload, signature = jwt.encode("ascii").decode().split(".")
            claims = msgspec.json.decode(urlsafe_b64decode(f"{payload}=="), type=_Claims)
        except (ValueError, msgspec.DecodeError, RecursionError):
            return None
        token = self._hub.fleet.tokens.get(_key(claims.username))
        if (
            token is None
            or not hmac.compare_digest(signature, self._signature(token, f"{header}.{payload}"))
            or claims.exp <= self._hub.now().timestamp()
            or is_shut_out(self._hub.fleet, token.company)
        ):
            return None
        await self._audit_use(token, sender)
        return token

    def jwt_for(self, token: Token) -> str:
        claims = _Claims(token.name, int(self._hub.now().timestamp()) + JWT_SECONDS)
        parts = {"typ": "JWT", "alg": "HS256"}, claims
        signed = ".".join(_base64url(msgspec.json.encode(part)) for part in parts)
        return f"{signed}.{self._signature(token, signed)}"

    def _signature(self, token: Token, signed: str) -> str:
        # Each token has its own key, so its JWTs end with it even if its name is used again.
        key = self._hub.vault.digest(f"JWT key of {token.secret}")
        return _base64url(hmac.digest(key.encode(), signed.encode(), "sha256"))

    async def _audit_use(self, token: Token, sender: str) -> None:
        now = self._hub.world.clock.monotonic()
        is_new = self._uses_audited.take((token.secret, sender_key(sender)), now)
        if is_new and self._addresses_audited.take(token.secret, now):
            text = f"Used the BioTime API from {sender[:64]}"
            await self._audit(f"the token {token.name}", token.company, text)

    async def _audit(self, by: str, company: str, text: str) -> None:
        # With a full disk, a client can still read what is already numbered.
        with suppress(StorageError):
            await self._hub.audit(by, company, text)
