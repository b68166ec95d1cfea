"""Parses and checks punchlog.toml."""

import re
import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from ipaddress import IPv4Address, ip_address
from json import detect_encoding
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from msgspec.structs import replace

from punchlog.adapters.destinations.registry import parse_saved_destination
from punchlog.events import settings
from punchlog.events.attendance import parse_attendance
from punchlog.events.brands import BRANDS, PULLED_BRANDS, brand_named
from punchlog.events.failures import UsageError
from punchlog.events.problems import Field, Problem
from punchlog.events.settings import Machine, Settings
from punchlog.events.settings_values import (
    check_keys,
    check_secret,
    check_url,
    missing_key_error,
    read_section,
    setting_error,
)

FILE_NAME = "punchlog.toml"
SIZE_MAX = 1024 * 1024
MACHINES_MAX = 1000
# tomllib's time and memory grow with the square of a key's dots, so these are looked for first.
_KEY_WITH_50_DOTS = re.compile(
    r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){50}"""
)
_HEADINGS = ("destination", "relays", "heartbeat", "machine", "handover", "updates", "attendance")


def decode_settings(data: bytes, file: str = FILE_NAME) -> str:
    if len(data) > SIZE_MAX:
        raise UsageError(f"{file} is over 1 MB, so it cannot be a settings file.")
    try:
        return data.decode(detect_encoding(data))
    except UnicodeDecodeError:
        raise UsageError(
            f"{file} is not UTF-8. In Notepad, choose Save As, and Encoding: UTF-8."
        ) from None


def parse_settings(text: str, file: str = FILE_NAME) -> Settings:
    """Parses and checks a settings file. Raises `UsageError`, which names the file."""
    too_deep = f"{file} is nested far deeper than any setting is, so it cannot be a settings file."
    if _KEY_WITH_50_DOTS.search(text):
        raise UsageError(too_deep)
    try:
        return _parse_document(tomllib.loads(text))
    except RecursionError:
        raise UsageError(too_deep) from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file}: {error}. {_syntax_advice(text, str(error))}") from None
    except UsageError as error:
        field = replace(error.problem.field or Field(""), file=file)
        raise UsageError(replace(error.problem, field=field)) from None


def _parse_document(document: dict[str, Any]) -> Settings:
    check_keys(document, _HEADINGS, "the top of the file")
    tables = document.get("machine", [])
    if not isinstance(tables, list):
        raise setting_error("[machine]", "must be written [[machine]], with two brackets")
    if len(tables) > MACHINES_MAX:
        rule = f"is there {len(tables):,} times, and one PC takes at most {MACHINES_MAX:,} machines"
        raise setting_error("[[machine]]", f"{rule}. Share them among several PCs")
    machines = tuple(parse_machine(table, f"machine {n}") for n, table in enumerate(tables, 1))
    _check_distinct(machines)
    return Settings(
        parse_saved_destination(document.get("destination", {}), machines),
        _parse_relays(document.get("relays", {})),
        _parse_heartbeat(document["heartbeat"]) if "heartbeat" in document else None,
        machines,
        read_section(settings.HandoverSettings, document.get("handover", {}), "[handover]"),
        read_section(settings.UpdateSettings, document.get("updates", {}), "[updates]"),
        parse_attendance(document["attendance"]) if "attendance" in document else None,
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


def parse_machine(table: object, where: str) -> Machine:
    """Checks and normalises a [[machine]] table. Errors call it `where` if it has no name."""
    if isinstance(table, dict) and isinstance(table.get("name"), str):
        where = f"machine {table['name']!r}"
    if isinstance(table, dict) and isinstance(table.get("brand"), str):
        try:
            table = table | {"brand": brand_named(table["brand"])}
        except ValueError as error:
            raise setting_error(where, str(error), "brand") from None
    machine = read_section(Machine, table, where)
    brand = BRANDS[machine.brand]
    serial = _parse_mac(machine.serial, where) if brand.is_known_by_mac else machine.serial
    if not 0 < len(serial) <= 64:
        raise setting_error(where, "must be the machine's serial number", "serial")
    if machine.brand in PULLED_BRANDS and not machine.host:
        raise missing_key_error(where, "host", 'its address, such as host = "192.168.1.201"')
    host = _parse_host(machine.host, where)
    is_comm_key = re.fullmatch(r"\d{0,9}", machine.password.strip(), re.ASCII)
    if brand.sign_in == "comm key" and not is_comm_key:
        rule = "must be the comm key: digits only, or 0 for none"
        raise setting_error(where, rule, "password", "not_a_comm_key")
    if machine.zone:
        _check_zone(machine.zone, where)
    return replace(machine, serial=serial, name=machine.name or serial, host=host)


def _parse_host(text: str, where: str) -> str:
    example = 'such as "192.168.1.201"'
    if re.fullmatch(r"[0-9.]+", text):
        try:
            # Machines show 192.168.001.010, whose zeros the resolver would take for octal.
            return str(IPv4Address(re.sub(r"\b0+(?=[0-9])", "", text)))
        except ValueError:
            rule = f"must be four numbers up to 255, {example}"
            raise setting_error(where, rule, "host") from None
    if not re.fullmatch(r"(?:[\w-]{1,63}(?:\.[\w-]{1,63})*)?", text, re.ASCII):
        rule = f"must be only an address, {example}; port is a key"
        raise setting_error(where, rule, "host", "not_an_address")
    return text


def _parse_mac(text: str, where: str) -> str:
    digits = re.sub(r"[-:. ]", "", text).upper()
    if not re.fullmatch("[0-9A-F]{12}", digits):
        raise setting_error(where, 'must be its MAC, such as "02:00:00:11:22:33"', "serial")
    return ":".join(re.findall("..", digits))


def _check_zone(zone: str, where: str) -> None:
    try:
        ZoneInfo(zone)
    except (LookupError, ValueError, OSError):
        # A loose guess would offer Indian/Mahe for India, and another abbreviation for IST.
        places = {name.lower(): name for name in sorted(available_timezones()) if "/" in name}
        typed = zone.lower().replace(" ", "_")
        close = [place for place in places if place.endswith(f"/{typed}")]
        close = close or get_close_matches(typed, places, 1, cutoff=0.8)
        advice = f"You may mean {places[close[0]]}" if close else 'Write it like "Asia/Kolkata"'
        raise setting_error(where, f"is not a time zone. {advice}", "zone") from None


def _check_distinct(machines: Iterable[Machine]) -> None:
    # A command may pick a machine by serial or by name, and folder names ignore case on Windows.
    taken: set[str] = set()
    for machine in machines:
        identifiers = {machine.serial.casefold(), machine.name.casefold()}
        for text in identifiers & taken:
            key = "serial" if text == machine.serial.casefold() else "name"
            rule = "is used by two machines. Change or remove one."
            field = Field(f"{key} {text!r}", key)
            raise UsageError(Problem((rule,), "taken", field, {"value": text}))
        taken.update(identifiers)


def _parse_relays(table: object) -> settings.Relays:
    relays = read_section(settings.Relays, table, "[relays]")
    try:
        ip_address(relays.bind)
    except ValueError:
        rule = 'must be an address of this PC, or "0.0.0.0"'
        raise setting_error("[relays]", rule, "bind") from None
    return relays


def _parse_heartbeat(table: object) -> settings.Heartbeat:
    heartbeat = read_section(settings.Heartbeat, table, "[heartbeat]")
    check_url(heartbeat.url, "[heartbeat]", "url")
    if heartbeat.failure_url:
        check_url(heartbeat.failure_url, "[heartbeat]", "failure_url")
    if heartbeat.secret:
        check_secret(heartbeat.secret, "[heartbeat]")
    return heartbeat
