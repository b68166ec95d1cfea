"""Reads punchlog.toml. A message names the key and the fix, and never repeats a secret."""

import json
import re
import tomllib
from base64 import b64decode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from ipaddress import ip_address
from typing import Any, TypeVar, get_args
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

import msgspec

from punchlog.events.failures import UsageError
from punchlog.events.settings import (
    PULLED_BRANDS,
    Brand,
    Chosen,
    CsvFile,
    Direction,
    Frappe,
    FrappeMachine,
    Handover,
    Heartbeat,
    Machine,
    Relays,
    Section,
    Settings,
    Updates,
    Webhook,
    key_for,
)

S = TypeVar("S", bound=Section)

SIZE_MAX = 1024 * 1024
_DESTINATIONS: dict[str, type[Chosen]] = {"csv": CsvFile, "webhook": Webhook, "frappe": Frappe}
_HEADINGS = ("destination", "relays", "heartbeat", "machine", "handover", "updates")
_PORT = "a number from 1 to 65535"
_SECONDS = "a number of seconds from 1 to 86400"
_STATUSES = "a list of numbers from 0 to 255, such as [0, 4]"
_EXPECTED = {
    "brand": f"one of {', '.join(get_args(Brand))}",
    "port": _PORT,
    "adms_port": _PORT,
    "sintech_port": _PORT,
    "read_every": _SECONDS,
    "every": _SECONDS,
    "version": "the site's major version, such as 15",
    "direction": f"one of {', '.join(get_args(Direction))}",
    "in_statuses": _STATUSES,
    "out_statuses": _STATUSES,
    "latitude": "a number from -90 to 90, such as 12.9716",
    "longitude": "a number from -180 to 180, such as 77.5946",
    "double_tap_seconds": "a number of seconds from 0 to 3600",
}


def decode_settings(data: bytes) -> str:
    if len(data) > SIZE_MAX:
        raise UsageError("punchlog.toml is over 1 MB, so it cannot be a settings file.")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise UsageError(
            "punchlog.toml is not UTF-8. In Notepad, choose Save As, and Encoding: UTF-8."
        ) from None


def parse_settings(text: str) -> Settings:
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"punchlog.toml: {error}. {_syntax_advice(text, str(error))}") from None
    _check_keys(document, _HEADINGS, "the top of the file")
    tables = document.get("machine", [])
    if not isinstance(tables, list):
        raise _mistake("[machine]", "must be written [[machine]], with two brackets")
    machines = tuple(parse_machine(table, f"machine {n}") for n, table in enumerate(tables, 1))
    _check_distinct(machines)
    destination = parse_destination(document.get("destination", {}))
    if isinstance(destination, Frappe):
        _check_rules_are_used(destination, machines)
    return Settings(
        destination,
        _relays(document.get("relays", {})),
        _heartbeat(document["heartbeat"]) if "heartbeat" in document else None,
        machines,
        _section(Handover, document.get("handover", {}), "[handover]"),
        _section(Updates, document.get("updates", {}), "[updates]"),
    )


def _syntax_advice(text: str, error: str) -> str:
    found = re.search(r"line (\d+)", error)
    line = text.split("\n")[int(found[1]) - 1] if found else text.rstrip().rpartition("\n")[2]
    if "overwrite" in error or "twice" in error:
        return "Something is set twice. Each machine needs a line [[machine]] of its own."
    if "\N{NO-BREAK SPACE}" in line:
        return "That line has a no-break space, as text copied from a web page may. Type it again."
    key = re.match(r"\s*([a-z_]{1,20})\s*=", line)
    name = key[1] if key else "name"
    if "\\" in line:
        return f"Put a value that has backslashes in single quotes: {name} = 'C:\\payroll'."
    return f'Write each setting as {name} = "value", with straight quotes around text.'


def _mistake(where: str, problem: str) -> UsageError:
    return UsageError(f"punchlog.toml: {where} {problem}.")


def _suggest(typed: str, choices: Iterable[str], otherwise: str) -> str:
    by_lower = {choice.lower(): choice for choice in choices}
    close = get_close_matches(typed.lower(), by_lower, 1)
    return f"You may mean {by_lower[close[0]]}" if close else otherwise


def _check_keys(table: dict[str, Any], keys: Iterable[str], where: str) -> None:
    for key in table.keys() - set(keys):
        advice = _suggest(key, keys, f"The keys there are {', '.join(keys)}")
        raise _mistake(f"{key!r} in {where}", f"is not a setting. {advice}")


def _section(kind: type[S], table: object, where: str) -> S:
    if not isinstance(table, dict):
        raise _mistake(where, "must be a heading in brackets, with its settings under it")
    fields = {field.name: field for field in msgspec.structs.fields(kind)}
    _check_keys(table, fields, where)
    values = {}
    for key, field in fields.items():
        if key in table:
            values[key] = _value(key, table[key], field.type, where)
        elif field.required:
            expected = _EXPECTED.get(key, "text in quotes")
            raise _mistake(where, f"needs the key {key}, which is {expected}")
    return kind(**values)


def _value(key: str, value: object, kind: Any, where: str) -> object:
    if kind is str and type(value) is int:
        value = str(value)
    if isinstance(value, str) and key != "password":
        value = value.strip().lower() if key in ("brand", "direction") else value.strip()
    if isinstance(value, str) and re.search(r"[\x00-\x1f\x7f]", value):
        raise _mistake(
            f"{key} in {where}", "has a control character. Use single quotes around backslashes"
        )
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        expected = _EXPECTED.get(key, "true or false" if kind is bool else "text in quotes")
        raise _mistake(f"{key} in {where}", f"must be {expected}") from None


def parse_machine(table: object, where: str) -> Machine:
    if isinstance(table, dict) and isinstance(table.get("name"), str):
        where = f"machine {table['name']!r}"
    machine = _section(Machine, table, where)
    serial = _mac(machine.serial, where) if machine.brand == "sintech" else machine.serial
    if not 0 < len(serial) <= 64:
        raise _mistake(f"serial in {where}", "must be the machine's serial number")
    if machine.brand in PULLED_BRANDS and not machine.host:
        raise _mistake(where, 'needs the key host, its address, such as host = "192.168.1.201"')
    if not re.fullmatch(r"(?:[\w-]{1,63}(?:\.[\w-]{1,63})*)?", machine.host, re.ASCII):
        raise _mistake(
            f"host in {where}", 'must be only an address, such as "192.168.1.201"; port is a key'
        )
    is_comm_key = re.fullmatch(r"\d{0,9}", machine.password.strip(), re.ASCII)
    if machine.brand in ("zkteco", "adms") and not is_comm_key:
        raise _mistake(f"password in {where}", "must be the comm key: digits only, or 0 for none")
    if machine.zone:
        _check_zone(machine.zone, where)
    return msgspec.structs.replace(machine, serial=serial, name=machine.name or serial)


def _mac(text: str, where: str) -> str:
    digits = re.sub(r"[-:. ]", "", text).upper()
    if not re.fullmatch("[0-9A-F]{12}", digits):
        raise _mistake(f"serial in {where}", 'must be its MAC, such as "02:00:00:11:22:33"')
    return ":".join(re.findall("..", digits))


def _check_zone(zone: str, where: str) -> None:
    try:
        ZoneInfo(zone)
    except (LookupError, ValueError, OSError):
        # The nearest to an abbreviation such as IST is another one, half a world away.
        places = [name for name in available_timezones() if "/" in name]
        advice = _suggest(zone, places, 'Write it like "Asia/Kolkata"')
        raise _mistake(f"zone in {where}", f"is not a time zone. {advice}") from None


def _check_distinct(machines: Iterable[Machine]) -> None:
    # Either one picks a machine in a command, and folder names ignore case on Windows.
    taken: set[str] = set()
    for machine in machines:
        mine = {machine.serial.casefold(): "serial", machine.name.casefold(): "name"}
        for text in mine.keys() & taken:
            key = "serial" if text == machine.serial.casefold() else "name"
            raise _mistake(f"{key} {text!r}", "is used by two machines. Change or remove one")
        taken.update(mine)


def parse_destination(table: object) -> Chosen:
    where = "[destination]"
    if not isinstance(table, dict):
        raise _mistake("destination", f"must be written once, as the heading {where}")
    table = dict(table)
    kind = str(table.pop("kind", "" if "url" in table else "csv")).strip().lower()
    if kind not in _DESTINATIONS:
        raise _mistake(f"kind in {where}", f"must be one of {', '.join(_DESTINATIONS)}")
    if kind == "frappe":
        return _frappe(table, where)
    destination: Chosen = _section(_DESTINATIONS[kind], table, where)
    if isinstance(destination, Webhook):
        check_url(destination.url, f"url in {where}")
        _check_secret(destination.secret, where)
    elif isinstance(destination, CsvFile) and not destination.path:
        raise _mistake(f"path in {where}", 'must name a file, such as "punches.csv"')
    return destination


def _frappe(table: dict[str, Any], where: str) -> Frappe:
    machines = _entries(table.get("machines", {}), "[destination.machines]")
    shifts = _entries(table.get("shifts", {}), "[destination.shifts]")
    site = _section(Frappe, table | {"machines": {}, "shifts": {}}, where)
    check_url(site.url, f"url in {where}")
    for key in ("api_key", "api_secret"):
        if not re.fullmatch(r"[!-9;-~]+", getattr(site, key)):
            raise _mistake(f"{key} in {where}", "must be as Frappe shows it, under API Access")
    return msgspec.structs.replace(
        site,
        # People paste the address of whichever page they have open.
        url=re.sub(r"(?<!/)/(app|desk|api|login)(/.*)?$", "", re.sub("/*([?#].*)?$", "", site.url)),
        machines={key: _frappe_machine(each, key) for key, each in machines.items()},
        shifts={name: _shift_machines(each, name) for name, each in shifts.items()},
    )


def _entries(table: object, where: str) -> dict[str, object]:
    """A table whose keys are the user's own."""
    if not isinstance(table, dict):
        raise _mistake(where, "must be a heading in single brackets, with its entries under it")
    entries = {key.strip(): value for key, value in table.items()}
    if "" in entries or len({key.casefold() for key in entries}) < len(table):
        raise _mistake(where, "has an entry with no name, or two with the same")
    return entries


def _frappe_machine(table: object, key: str) -> FrappeMachine:
    where = f'[destination.machines."{key}"]'
    if not isinstance(table, dict):
        raise _mistake(f"{key} in [destination.machines]", f"must be the heading {where}")
    rule = _section(FrappeMachine, table | {"staff_map": {}}, where)
    if (rule.latitude is None) != (rule.longitude is None):
        raise _mistake(where, "needs both latitude and longitude, or neither")
    if rule.direction != "status" and rule != msgspec.structs.replace(
        rule, in_statuses=FrappeMachine().in_statuses, out_statuses=FrappeMachine().out_statuses
    ):
        raise _mistake(where, 'lists statuses, which count only with direction = "status"')
    inside = f"staff_map of {where}"
    staff_map = {
        staff: str(_value(repr(staff), person, str, inside))
        for staff, person in _entries(table.get("staff_map", {}), inside).items()
    }
    if "" in staff_map.values():
        raise _mistake(inside, "maps a staff number to nothing")
    return msgspec.structs.replace(rule, staff_map=staff_map)


def _shift_machines(value: object, name: str) -> tuple[str, ...]:
    where = "[destination.shifts]"
    listed = value if isinstance(value, list | tuple) else [value]
    machines = tuple(str(_value(repr(name), each, str, where)) for each in listed)
    if not machines or "" in machines:
        raise _mistake(f"{name!r} in {where}", 'must list its machines, as ["Front door", "Gate"]')
    return machines


def _check_rules_are_used(site: Frappe, machines: tuple[Machine, ...]) -> None:
    """A slip in a heading would send a machine's punches without its prefix, to other people."""
    for machine in machines:
        by_name = key_for("", machine.name, site.machines)
        if by_name and by_name != key_for(machine.serial, machine.name, site.machines):
            raise _mistake(f"machine {machine.name!r}", "has two tables in [destination.machines]")
    # A spare table does no harm while every machine has one.
    if not all(key_for(machine.serial, machine.name, site.machines) for machine in machines):
        check_rules_name_machines(site, {machine.serial: machine.name for machine in machines})


def check_rules_name_machines(site: Frappe, names: Mapping[str, str]) -> None:
    """`names` is serial -> name. Raises `UsageError` for a table that none of them would use."""
    used = {key_for(serial, name, site.machines) for serial, name in names.items()}
    for key, rule in site.machines.items():
        if key not in used and not rule.removed:
            raise _mistake(
                f'[destination.machines."{key}"]',
                "is not the serial or name of a machine. Correct that heading, or add the machine "
                "first. If it was removed, keep the table for its punches, with removed = true",
            )


def _relays(table: object) -> Relays:
    relays = _section(Relays, table, "[relays]")
    try:
        ip_address(relays.bind)
    except ValueError:
        raise _mistake("bind in [relays]", 'must be an address of this PC, or "0.0.0.0"') from None
    return relays


def _heartbeat(table: object) -> Heartbeat:
    heartbeat = _section(Heartbeat, table, "[heartbeat]")
    check_url(heartbeat.url, "url in [heartbeat]")
    if heartbeat.failure_url:
        check_url(heartbeat.failure_url, "failure_url in [heartbeat]")
    if heartbeat.secret:
        _check_secret(heartbeat.secret, "[heartbeat]")
    return heartbeat


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _is_host(host: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(host))
    with suppress(UnicodeError):
        return re.fullmatch(rb"(?:[\w-]+\.)*[A-Za-z][\w-]*\.?", host.encode("idna")) is not None
    return False


def check_url(url: str, where: str) -> None:
    try:
        parts = urlsplit(url)
        host = parts.hostname if parts.port != 0 and " " not in url else None
    except ValueError:
        host = None
    if not host or not _is_host(host) or parts.scheme not in ("http", "https"):
        raise _mistake(where, 'must be a web address, such as "https://hr.example.com/punches"')
    if parts.scheme == "http" and not is_loopback(host):
        raise _mistake(where, "must begin with https://, unless it is on this PC")
    if "@" in parts.netloc:
        raise _mistake(where, "must not hold a user name or password. The secret proves who calls")


def secret_key(secret: str) -> bytes:
    text = secret.removeprefix("whsec_")
    return b64decode(text + "=" * (-len(text) % 4), validate=True)


def _check_secret(secret: str, where: str) -> None:
    try:
        key = secret_key(secret)
    except ValueError:
        key = b""
    if not key:
        raise _mistake(f"secret in {where}", "must be whsec_ and then base64, as the receiver has")
