"""The routes of the BioTime API. Each answer holds only the company of the request's token."""

import re
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from urllib.parse import parse_qsl

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import Scope

from punchlog.events.failures import Failure, UsageError
from punchlog.events.fleet import Token
from punchlog.events.rate_limiter import Throttled
from punchlog.pipeline.http_requests import HttpRefusal, body_of, client_address
from punchlog.pipeline.hub.biotime.logins import Logins
from punchlog.pipeline.hub.biotime.paging import Paging, address_of
from punchlog.pipeline.hub.biotime.people import emp_codes, employees
from punchlog.pipeline.hub.biotime.transactions import Transactions
from punchlog.pipeline.hub.endpoints import as_refusal, decode_body
from punchlog.pipeline.hub.hub import Hub
from punchlog.stages.hub import tables
from punchlog.stages.hub.access import Actor
from punchlog.stages.hub.biotime.filters import Filter, Transaction, windows
from punchlog.stages.hub.biotime.records import CompanyRecords, Record, id_of, matches

LOGIN_BYTES_MAX = 4096
_TRANSACTIONS = "iclock/api/transactions"
# The other lists, and the parameters that filter each.
_FILTERS = {
    "iclock/api/terminals": ("sn", "alias", "area"),
    "personnel/api/employees": (
        *("emp_code", "first_name", "last_name"),
        *("department", "area", "app_status"),
    ),
    "personnel/api/departments": ("dept_code", "dept_name"),
    "personnel/api/areas": ("area_code", "area_name"),
    "personnel/api/positions": (),
}
_PATH = re.compile(rf"/({'|'.join((_TRANSACTIONS, *_FILTERS))})(?:/([0-9]{{1,12}}))?/?")
_WRONG_LOGIN = "The user name is the name of an API token, and the password is that token."


class _Login(msgspec.Struct):
    """The body of a login. BioTime Cloud's clients send `email`, and `token` renews a JWT."""

    username: str | None = None
    email: str | None = None
    password: str = ""
    token: str = ""


class BioTimeApi:
    """Answers BioTime's logins and lists."""

    def __init__(self, hub: Hub, url: str) -> None:
        self._hub = hub
        self._url = url
        self._logins = Logins(hub)
        self._transactions: dict[str, Transactions] = {}

    def routes(self) -> list[Route]:
        return [
            _route("/api-token-auth/", partial(self._log_in, gives_jwt=False), "POST"),
            _route("/jwt-api-token-auth/", partial(self._log_in, gives_jwt=True), "POST"),
            _route("/jwt-api-token-refresh/", self._refresh, "POST"),
            _route("/iclock/api/{rest:path}", self._read, "GET"),
            _route("/personnel/api/{rest:path}", self._read, "GET"),
        ]

    async def _log_in(self, request: Request, *, gives_jwt: bool) -> Record:
        login = await _login_of(request)
        name = login.username or login.email or ""
        token = await self._logins.by_password(name, login.password, client_address(request))
        if token is None:
            raise HttpRefusal(400, "wrong_login", _WRONG_LOGIN)
        return {"token": self._logins.jwt_for(token) if gives_jwt else login.password.strip()}

    async def _refresh(self, request: Request) -> Record:
        token = await self._logins.by_jwt((await _login_of(request)).token, client_address(request))
        if token is None:
            raise HttpRefusal(
                400, "wrong_login", "That JWT is wrong or has expired. Sign in again."
            )
        return {"token": self._logins.jwt_for(token)}

    async def _read(self, request: Request) -> Record:
        """Answers a request for a page of any list, or for one record of it."""
        authorization = request.headers.get("authorization", "")
        token = await self._logins.by_header(authorization, client_address(request))
        if token is None:
            raise HttpRefusal(401, "bad_token", "The token is missing, wrong or expired.")
        if not (path := _PATH.fullmatch(request.url.path)):
            raise HttpRefusal(404, "not_found", "The hub does not have that part of BioTime's API.")
        kind, parameters = path[1], request.query_params
        if path[2]:
            return await self._one(token, kind, int(path[2]))
        paging = Paging.of(parameters)
        if kind == _TRANSACTIONS:
            found, total = await self._page_of_transactions(token, parameters, paging)
        else:
            found = [r for r in self._list(token, kind) if matches(r, parameters, _FILTERS[kind])]
            found, total = found[paging.skip : paging.skip + paging.size], len(found)
        return paging.envelope(found, total, address_of(request, self._url))

    async def _one(self, token: Token, kind: str, wanted_id: int) -> Record:
        if kind == _TRANSACTIONS:
            row = await (await self._numbered(token)).one(wanted_id)
            found = self._as_records(token, [row] if row else [])
        else:
            found = [record for record in self._list(token, kind) if record["id"] == wanted_id]
        if not found:
            raise HttpRefusal(404, "not_found", "There is no record with that id.")
        return found[0]

    def _records(self, token: Token) -> CompanyRecords:
        logs = self._hub.companies[token.company].journals
        names = {serial: log.state.profile.name for serial, log in logs.items()}
        return CompanyRecords(self._hub.fleet, token.company, names)

    async def _numbered(self, token: Token) -> Transactions:
        """Returns the company's transactions, with all that has arrived numbered."""
        if token.company not in self._transactions:
            self._transactions[token.company] = Transactions(self._hub.companies[token.company])
        transactions = self._transactions[token.company]
        await transactions.catch_up(self._records(token).local_time)
        return transactions

    async def _page_of_transactions(
        self, token: Token, parameters: Mapping[str, str], paging: Paging
    ) -> tuple[list[Record], int]:
        keys = "start_time", "end_time", "terminal_sn", "terminal_alias", "emp_code", "ordering"
        start, end, serial, alias, emp_code, ordering = (parameters.get(key, "") for key in keys)
        try:
            made, arrived = windows(start, end, is_strict=token.has_strict_times)
        except UsageError as error:
            raise HttpRefusal(400, "bad_request", str(error)) from None
        transactions, serials = await self._numbered(token), None
        if serial or alias:
            aliases = self._records(token).aliases.items()
            serials = frozenset(s for s, its in aliases if serial in ("", s) and alias in ("", its))
        wanted = Filter(made, arrived, serials, emp_code)
        rows, total = await transactions.page(wanted, ordering, paging.skip, paging.size)
        return self._as_records(token, rows), total

    def _as_records(self, token: Token, rows: list[Transaction]) -> list[Record]:
        company, records = self._hub.companies[token.company], self._records(token)
        people = employees(company, records.branch_of) if rows else {}
        emp_code_of = emp_codes(company)
        codes = (emp_code_of(row.serial, row.punch) for row in rows)
        return [
            records.transaction(row, code, people.get(code), is_raw=token.has_raw_states)
            for row, code in zip(rows, codes, strict=True)
        ]

    def _list(self, token: Token, kind: str) -> list[Record]:
        """Returns all of any list but the transactions, in an order that holds between pages."""
        records = self._records(token)
        people = partial(employees, self._hub.companies[token.company], records.branch_of)
        match kind.rpartition("/")[2]:
            case "terminals":
                return self._terminals(token, records)
            case "employees":
                by_id = sorted(people().items(), key=lambda item: id_of(item[0]))
                return [records.employee(code, person) for code, person in by_id]
            case "departments":
                names = {"", *(person.department for person in people().values())}
                return [records.department(name) for name in sorted(names)]
            case "areas":
                return records.areas()
        # The hub knows nobody's position.
        return []

    def _terminals(self, token: Token, records: CompanyRecords) -> list[Record]:
        """Lists every log that may have punches, as some clients ask for one terminal at a time."""
        view, found = self._hub.overview(Actor(token.name, token.company)), []
        for serial in sorted(records.aliases):
            row, host, contact = view.fleet.machines.get(serial), "", None
            # A machine that has moved to another company shows nothing of its time there.
            if row and row.company == token.company:
                host, contact = row.host, tables.machine_line(view, row).last_contact
            found.append(records.terminal(serial, host, contact, view.now))
        return found


async def _login_of(request: Request) -> _Login:
    """Reads a login's body, which is JSON or a form. Raises `HttpRefusal`."""
    body = await body_of(request, LOGIN_BYTES_MAX)
    if body.lstrip().startswith(b"{"):
        return decode_body(body, _Login)
    return msgspec.convert(dict(parse_qsl(body.decode(errors="replace"))), _Login)


class _WholePathRoute(Route):
    """A route that refuses the methods that it lacks, which would otherwise go on to ADMS."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        match, found = super().matches(scope)
        return Match.FULL if match is Match.PARTIAL else match, found


def _route(path: str, handler: Callable[[Request], Awaitable[Record]], method: str) -> Route:
    """Returns a route that sends `handler`'s result as JSON, or its refusal as BioTime would."""

    async def endpoint(request: Request) -> Response:
        status, headers = 200, {"cache-control": "no-store"}
        try:
            answer = await handler(request)
        except (HttpRefusal, Throttled, Failure, ClientDisconnect) as error:
            refusal = as_refusal(error)
            status, answer = refusal.status, {"detail": str(refusal)}
            if refusal.code == "wrong_login":
                answer = {"non_field_errors": [str(refusal)]}
            if refusal.wait_seconds:
                headers["retry-after"] = str(round(refusal.wait_seconds) + 1)
            if status == 401:
                headers["www-authenticate"] = "Token"
        return Response(msgspec.json.encode(answer), status, headers, "application/json")

    return _WholePathRoute(path, endpoint, methods=[method])
