"""Calls the methods of Odoo's models: through JSON-2 from Odoo 19, and JSON-RPC before it.

An error is known by the name of its class, as its text is in the user's language. That text is
never kept, since it may name a person or quote the request.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from punchlog.adapters.destinations.odoo.settings import Odoo
from punchlog.adapters.network.http_client import TIMEOUT_SECONDS, HttpAnswer, HttpClient
from punchlog.events.delivery import TimeSource
from punchlog.events.failures import Failure, Kind
from punchlog.events.ports import Network

T = TypeVar("T")

ANSWER_BYTES_MAX = 2 * 1024 * 1024
NEEDED_RIGHTS = (
    "In Odoo, make the key's user an Officer of Employees, and of Attendances (\"Manage all "
    'attendances") or its Administrator.'
)
_REFUSALS = ("ValidationError", "UserError", "MissingError")
# JSON-RPC takes these by position, as their names differ between versions or are not accepted.
_POSITIONAL = ("ids", "vals_list", "vals")


class Refused(Failure):
    """Odoo objected to the records in a request, and stored none of them."""


class _Error(Struct):
    name: str = ""


class _RpcError(Struct):
    data: _Error = msgspec.field(default_factory=_Error)


class _RpcAnswer(Struct):
    jsonrpc: str
    result: Any = None
    error: _RpcError | None = None


class _UserContext(Struct):
    uid: int


class OdooApi:
    """One user's access to one database. `sign_in` comes first. Each method raises `Failure`."""

    def __init__(self, settings: Odoo, network: Network, time: TimeSource) -> None:
        self._settings = settings
        self.client = HttpClient(settings.url, network, time)
        self.where = self.client.where
        self.user_id = 0
        self.has_json2 = True

    async def sign_in(self) -> None:
        """Finds which API the server has, and the id of the key's user."""
        answer = await self._post_json2("res.users", "context_get", {}, TIMEOUT_SECONDS)
        # Odoo 14 answers any JSON as JSON-RPC, even at a path that it does not have.
        self.has_json2 = answer.status not in (400, 404) and _decoded(answer, _RpcAnswer) is None
        if self.has_json2:
            self.user_id = self._as(self._json2_result(answer), _UserContext).uid
            return
        site = self._settings
        if not site.user:
            raise Failure(
                Kind.REFUSED,
                f"{self.where} has no API of Odoo 19 for this database. Check the address and "
                "the database's name. Up to Odoo 18, give both that name and the user's login.",
            )
        signed = [site.database, site.user, site.api_key, {}]
        found = await self._rpc("common", "authenticate", signed, TIMEOUT_SECONDS)
        if not found:
            raise self._wrong_key()
        self.user_id = self._as(found, int)

    async def call(
        self, model: str, method: str, kind: type[T], seconds: float = TIMEOUT_SECONDS, **named: Any
    ) -> T:
        """Returns a method's result as `kind`. A call is one transaction. May raise `Refused`."""
        if self.has_json2:
            answer = await self._post_json2(model, method, named, seconds)
            return self._as(self._json2_result(answer), kind)
        positional = [named.pop(name) for name in _POSITIONAL if name in named]
        site = self._settings
        signed = [site.database, self.user_id, site.api_key, model, method, positional, named]
        return self._as(await self._rpc("object", "execute_kw", signed, seconds), kind)

    async def _post_json2(
        self, model: str, method: str, named: dict[str, Any], seconds: float
    ) -> HttpAnswer:
        headers = {"authorization": f"bearer {self._settings.api_key}"}
        if self._settings.database:
            headers["x-odoo-database"] = self._settings.database
        return await self._post(f"/json/2/{model}/{method}", headers, named, seconds)

    def _json2_result(self, answer: HttpAnswer) -> Any:
        error = _decoded(answer, _Error) if answer.status >= 400 else None
        if error and error.name:
            raise self._failure(error.name)
        return self._body(answer)

    async def _rpc(self, service: str, method: str, args: Sequence[Any], seconds: float) -> Any:
        params = {"service": service, "method": method, "args": args}
        body = {"jsonrpc": "2.0", "method": "call", "params": params, "id": 1}
        answer = self._as(self._body(await self._post("/jsonrpc", {}, body, seconds)), _RpcAnswer)
        # The status is 200 for an error too.
        if answer.error:
            raise self._failure(answer.error.data.name)
        return answer.result

    async def _post(
        self, path: str, headers: dict[str, str], values: object, seconds: float
    ) -> HttpAnswer:
        url, body = self.client.url.copy_with(path=path), msgspec.json.encode(values)
        headers = headers | {"content-type": "application/json"}
        return await self.client.request(
            "POST", url, headers, body, seconds=seconds, bytes_max=ANSWER_BYTES_MAX
        )

    def _body(self, answer: HttpAnswer) -> Any:
        """Returns the JSON of a successful answer."""
        self.client.check(answer)
        if answer.status >= 400:
            kind = Kind.DENIED if answer.status in (401, 403) else Kind.REFUSED
            fix = "Check the address, and that nothing in front of Odoo blocks its API."
            raise Failure(kind, f"{self.where} answered {answer.status}. {fix}")
        try:
            return msgspec.json.decode(answer.body)
        except msgspec.DecodeError:
            raise self._not_odoo() from None

    def _as(self, result: Any, kind: type[T]) -> T:
        try:
            return msgspec.convert(result, kind)
        except msgspec.ValidationError:
            raise self._not_odoo() from None

    def _not_odoo(self) -> Failure:
        text = f"{self.where} answered, but not as Odoo does. Check the address."
        return Failure(Kind.BAD_REPLY, text)

    def _wrong_key(self) -> Failure:
        whose = "" if self.has_json2 else " for that login"
        fix = "It may have expired: make a new one in Odoo."
        return Failure(Kind.DENIED, f"{self.where} did not accept the API key{whose}. {fix}")

    def _failure(self, class_name: str) -> Failure:
        """Returns the failure for an error of this class, such as odoo.exceptions.UserError."""
        name = class_name.rpartition(".")[2]
        if name in _REFUSALS:
            fix = "Check that the Attendances app is installed."
            return Refused(Kind.REFUSED, f"{self.where} refused the request ({name}). {fix}")
        if name in ("Unauthorized", "AccessDenied"):
            return self._wrong_key()
        if name == "AccessError":
            return Failure(Kind.DENIED, f"{self.where} denied access. {NEEDED_RIGHTS}")
        if name == "NotFound":
            return Failure(Kind.REFUSED, f"{self.where} has no Attendances app. Install it there.")
        shown = f" ({name})" if re.fullmatch("[A-Za-z]{1,32}", name) else ""
        fix = "Check the database's name, or ask whoever runs Odoo to look in its log."
        return Failure(Kind.SERVER_ERROR, f"{self.where} met a fault{shown}. {fix}")

    async def close(self) -> None:
        await self.client.close()


def _decoded(answer: HttpAnswer, kind: type[T]) -> T | None:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(answer.body, type=kind)
    return None
