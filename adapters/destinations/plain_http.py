"""Makes `allow_http` work, for each kind of destination whose settings have that key.

A name is accepted here. The transport then checks the address that each connection really reaches.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from punchlog.adapters.destinations.kind import WHERE, DestinationKind, SettingField
from punchlog.events.settings import DestinationConfig, Machine
from punchlog.events.settings_values import is_loopback, is_private, setting_error

_FIELD = SettingField(
    "allow_http",
    "Allow http://, for a server on the office network that has no certificate",
    is_shown_again=True,
    is_optional=True,
    is_tick=True,
)


def extend(kind: DestinationKind) -> DestinationKind:
    """Returns the kind with a field for `allow_http`, and with a `parse` that honours it."""
    return kind._replace(asks=(*kind.asks, _FIELD), parse=partial(_parse, kind))


def _parse(
    kind: DestinationKind, table: dict[str, Any], machines: Sequence[Machine]
) -> DestinationConfig:
    scheme, _, rest = str(table.get("url", "")).strip().partition("://")
    if scheme.lower() != "http":
        return kind.parse(table, machines)
    # Every other rule for an address is the same for both schemes, and the kind itself has those.
    settings: Any = kind.parse(table | {"url": f"https://{rest}"}, machines)
    url = "http" + settings.url.removeprefix("https")
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        if not is_private(host):
            rule = "must begin with https://, unless it is on this PC or at a private address"
            raise setting_error(WHERE, rule, "url")
    if not (settings.allow_http or is_loopback(host)):
        rule = (
            "must begin with https://, unless it is on this PC. For a server on the office network "
            "that has no certificate, turn on allow_http"
        )
        raise setting_error(WHERE, rule, "url")
    plain: DestinationConfig = replace(settings, url=url)
    return plain
