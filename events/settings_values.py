"""Checks the values of one table of settings.

A message names the key and the fix, and never repeats a secret.
"""

import re
from base64 import b64decode
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from ipaddress import ip_address, ip_network
from types import NoneType
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin
from urllib.parse import urlsplit

import msgspec

from punchlog.events.failures import UsageError
from punchlog.events.problems import Field, Problem
from punchlog.events.settings import Section

S = TypeVar("S", bound=Section)

# Standard Webhooks asks for this much, as one signed message is enough to guess a short secret.
SECRET_BYTES_MIN = 24
SHORT_SECRET = f"is too short to be safe, as it holds under {SECRET_BYTES_MIN} bytes"
HOW_TO_MAKE_SECRET = (
    "Use whsec_ and then 44 random letters and digits, and give the receiver the same secret"
)
# Link-local addresses are left out, as a cloud server gives out its own credentials at one.
_PRIVATE_NETWORKS = tuple(
    map(ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"))
)


def is_private(address: str) -> bool:
    """Whether an IP address is on this computer or a private network. Raises `ValueError`."""
    parsed = ip_address(address)
    return parsed.is_loopback or any(parsed in network for network in _PRIVATE_NETWORKS)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_host(host: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(host))
    with suppress(UnicodeError):
        return re.fullmatch(rb"(?:[\w-]+\.)*[A-Za-z][\w-]*\.?", host.encode("idna")) is not None
    return False


def setting_error(where: str, rule: str, key: str = "", code: str = "") -> UsageError:
    """Returns the error for a table, or one key in it, that breaks a rule."""
    field = Field(f"{key} in {where}" if key else where, key)
    return UsageError(Problem((f"{rule}.",), code, field))


def missing_key_error(where: str, key: str, description: str) -> UsageError:
    rule = f"needs the key {key}, {description}."
    return UsageError(Problem((rule,), "missing", Field(where, key)))


def _suggest(typed: str, choices: Iterable[str], otherwise: str) -> str:
    """Returns "You may mean" and the closest choice, or `otherwise` if none is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = get_close_matches(typed.lower(), by_lower, 1)
    return f"You may mean {by_lower[close[0]]}" if close else otherwise


def check_keys(table: dict[str, Any], keys: Iterable[str], where: str) -> None:
    for key in table.keys() - set(keys):
        advice = _suggest(key, keys, f"The keys there are {', '.join(keys)}")
        raise setting_error(f"{key!r} in {where}", f"is not a setting. {advice}")


def read_section(kind: type[S], table: object, where: str) -> S:
    """Converts a TOML table to the settings struct `kind`. Raises `UsageError`."""
    if not isinstance(table, dict):
        raise setting_error(where, "must be a heading in brackets, with its settings under it")
    fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
    check_keys(table, fields, where)
    values = {}
    for key, field in fields.items():
        if key in table:
            values[field.name] = read_value(key, table[key], field.type, where)
        elif field.required:
            raise missing_key_error(where, key, f"which is {_expected(field.type)}")
    return kind(**values)


def read_value(key: str, value: object, kind: Any, where: str) -> object:
    if kind is str and type(value) is int:
        value = str(value)
    if isinstance(value, str) and key != "password":
        value = value.strip().lower() if get_origin(kind) is Literal else value.strip()
    if isinstance(value, str) and re.search(r"[\x00-\x1f\x7f]", value):
        rule = "has a control character. Use single quotes around backslashes"
        raise setting_error(where, rule, key)
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        raise setting_error(where, f"must be {_expected(kind)}", key) from None


def _expected(kind: Any) -> str:
    """Describes the values of a type in words, for an error message."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return f"one of {', '.join(parts)}"
    if origin is Annotated and parts[1].description:
        return str(parts[1].description)
    if NoneType in parts:
        return _expected(parts[0])
    return "true or false" if kind is bool else "text in quotes"


def check_url(url: str, where: str, key: str = "") -> None:
    try:
        parts = urlsplit(url)
        host = parts.hostname if parts.port != 0 and " " not in url else None
    except ValueError:
        host = None
    if not host or not is_host(host) or parts.scheme not in ("http", "https"):
        rule = 'must be a web address, such as "https://hr.example.com/punches"'
        raise setting_error(where, rule, key)
    if parts.scheme == "http" and not is_loopback(host):
        raise setting_error(where, "must begin with https://, unless it is on this PC", key)
    if "@" in parts.netloc:
        rule = "must not hold a user name or password. The secret proves who calls"
        raise setting_error(where, rule, key)


def secret_key(secret: str) -> bytes:
    """Decodes a Standard Webhooks secret ("whsec_" and then base64) into its signing key."""
    text = secret.removeprefix("whsec_")
    return b64decode(text + "=" * (-len(text) % 4), validate=True)


def check_secret(secret: str, where: str) -> None:
    try:
        key = secret_key(secret)
    except ValueError:
        key = b""
    if not key:
        raise setting_error(where, "must be whsec_ and then base64, as the receiver has", "secret")


def is_short_secret(secret: str) -> bool:
    """Whether a secret that passed `check_secret` is too short. An empty one means none."""
    return 0 < len(secret_key(secret)) < SECRET_BYTES_MIN


def check_new_secret(secret: str, current: str, where: str) -> None:
    """Refuses a short secret, unless it is the `current` one, which its receiver relies on."""
    if is_short_secret(secret) and secret_key(secret) != secret_key(current):
        raise setting_error(where, f"{SHORT_SECRET}. {HOW_TO_MAKE_SECRET}", "secret")
