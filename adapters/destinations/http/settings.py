"""Reads the settings of a payroll's own web API as a destination."""

# msgspec copies an empty default for each instance.
# ruff: noqa: RUF012

import re
from collections.abc import Sequence
from hashlib import sha256
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import replace

from punchlog.adapters.destinations import kind
from punchlog.adapters.destinations.columns.settings import (
    DEVICE_ID_FIELD,
    WithColumns,
    read_with_columns,
)
from punchlog.adapters.destinations.kind import WHERE, SettingField
from punchlog.adapters.destinations.presets import preset_field
from punchlog.events.delivery import Destination
from punchlog.events.settings import BATCH_PUNCHES, Machine
from punchlog.events.settings_values import check_url, setting_error

_A_TABLE = "a table, such as { %s }"
Headers = Annotated[dict[str, str], Meta(description=_A_TABLE % 'X-Company = "acme"')]
Fields = Annotated[dict[str, str | int | bool], Meta(description=_A_TABLE % 'site = "HQ"')]
Success = Annotated[dict[str, str | int | bool], Meta(description=_A_TABLE % '"data.ok" = true')]
Statuses = Annotated[
    tuple[Annotated[int, Meta(ge=200, le=499)], ...],
    Meta(description="a list of statuses from 200 to 499, such as [201, 409]"),
]
Size = Annotated[
    int, Meta(ge=0, le=BATCH_PUNCHES, description=f"a number from 1 to {BATCH_PUNCHES}")
]
Rate = Annotated[int, Meta(ge=0, le=60_000, description="a whole number, or 0 for no limit")]

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"(?:[!-~](?:[ -~]*[!-~])?)?")
_OWN_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "accept-encoding")


class Http(WithColumns, frozen=True, tag="http"):
    """The settings of a payroll's own web API as a destination."""

    url: str
    allow_http: bool = False
    method: Literal["post", "put"] = "post"
    api_key: str = ""
    api_key_header: str = "Authorization"
    headers: Headers = {}
    body: Literal["json", "form"] = "json"
    # Whether a request holds a list of punches, or the fields of a single one.
    shape: Literal["list", "single"] = "list"
    # The field that holds them. With none, they are the body itself.
    punches_field: str = ""
    fields: Fields = {}
    # With 0, it follows from `shape` and `accepted_count`.
    punches_per_request: Size = 0
    requests_per_minute: Rate = 0
    # With none, any 2xx.
    success_statuses: Statuses = ()
    success: Success = {}
    success_text: str = ""
    accepted_count: str = ""

    def may_keep_repeats(self, *, has_old_outbox: bool) -> bool:
        return True

    @property
    def label(self) -> str:
        # The URL's path may hold a token, so only a hash of it is shown.
        return f"http {self.place} #{sha256(self.url.encode()).hexdigest()[:6]}"

    @property
    def request_punches(self) -> int:
        # A count does not say which punches were taken, and finding out would send them twice.
        goes_alone = self.shape == "single" or self.accepted_count
        return self.punches_per_request or (1 if goes_alone else BATCH_PUNCHES)


def _parse(table: dict[str, Any], machines: Sequence[Machine]) -> Http:
    api = read_with_columns(Http, table, machines)
    check_url(api.url, WHERE, "url")
    _check_header(api.api_key_header, "", "api_key_header")
    _check_header(api.api_key_header, api.api_key, "api_key")
    for name, value in api.headers.items():
        _check_header(name, value, "headers")
    if api.shape == "single" and api.punches_per_request > 1:
        raise setting_error(WHERE, 'must be 1 with shape = "single"', "punches_per_request")
    if api.shape == "list" and (api.body == "form" or api.fields) and not api.punches_field:
        rule = "must name the field for the list of punches, in a form or beside other fields"
        raise setting_error(WHERE, rule, "punches_field")
    return replace(api, headers={name.lower(): value for name, value in api.headers.items()})


def _check_header(name: str, value: str, key: str) -> None:
    if not _HEADER_NAME.fullmatch(name) or name.lower() in _OWN_HEADERS:
        rule = f"must name a header, such as X-API-Key, other than {', '.join(_OWN_HEADERS)}"
        raise setting_error(WHERE, rule, key)
    if not _HEADER_VALUE.fullmatch(value):
        raise setting_error(WHERE, "must be plain ASCII on one line, to go in a header", key)


def _open(settings: Http, context: kind.DestinationContext) -> Destination:
    from punchlog.adapters.destinations.http.destination import HttpDestination

    return HttpDestination(settings, context)


KIND = kind.DestinationKind(
    title="A payroll's own API",
    hint="For Keka, or another payroll that takes JSON or a form.",
    asks=(
        SettingField("url", "API address", example="https://cin01.a.keka.com/v1/logs"),
        SettingField(
            "api_key",
            "API key",
            "With any word before it, such as Bearer.",
            is_secret=True,
            is_optional=True,
        ),
        preset_field("http"),
        DEVICE_ID_FIELD,
    ),
    settings=Http,
    parse=_parse,
    open=_open,
    more_example='punches_field = "logs"\nsuccess = { ok = true }\nrequests_per_minute = 10',
    hidden_keys=("headers", "fields"),
)
