"""The box in a destination's form for the settings that have no field, written as TOML."""

import tomllib
from collections.abc import Mapping
from typing import Any

import msgspec
import tomlkit

from punchlog.adapters.destinations.kind import DestinationKind
from punchlog.adapters.destinations.presets import PRESETS
from punchlog.events.failures import UsageError
from punchlog.events.problems import at_field

FIELD = "more"


def chosen_in(kind: DestinationKind, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the stored settings without those that a default or the preset gives anyway.

    The hub stores them all, and the old preset's would otherwise outlive a change to another.
    """
    implied = {
        field.encode_name: field.default_factory()
        if callable(field.default_factory)
        else field.default
        for field in msgspec.structs.fields(kind.settings)
        if not field.required
    }
    if preset := PRESETS.get(stored.get("preset", "")):
        implied |= preset.table
    # Through JSON, tuples become the lists that TOML has.
    implied, given = msgspec.json.decode(msgspec.json.encode([implied, dict(stored)]))
    return {key: value for key, value in given.items() if value != implied.get(key)}


def as_text(kind: DestinationKind, stored: Mapping[str, Any]) -> str:
    """Returns what the box shows: a line for each setting, and for each of its columns."""
    left_out = {*_keys_with_fields(kind), *kind.hidden_keys}
    chosen = chosen_in(kind, stored)
    return "".join(f"{key} = {_inline(v)}\n" for key, v in chosen.items() if key not in left_out)


def replaced(
    kind: DestinationKind, kept: Mapping[str, Any], text: str, *, is_new_address: bool
) -> dict[str, Any]:
    """Returns the kept settings, with the box's in place of those that it showed."""
    try:
        typed = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(at_field(FIELD, f"These cannot be read: {error}.")) from None
    # People paste an example with its heading.
    if typed.keys() == {"destination"} and isinstance(typed["destination"], dict):
        typed = typed["destination"]
    with_fields = _keys_with_fields(kind)
    # Otherwise, a url here could send the saved password to another address.
    if misplaced := sorted(typed.keys() & with_fields):
        raise UsageError(at_field(FIELD, f"Take {misplaced[0]} out, as the form sets that."))
    for key in kind.hidden_keys:
        if is_new_address and kept.get(key) and key not in typed:
            again = f"Type {key} again, or {key} = {{}}. The saved ones go to no new address."
            raise UsageError(at_field(FIELD, again))
    staying = {*with_fields, *kind.hidden_keys}
    return {key: value for key, value in kept.items() if key in staying} | typed


def _keys_with_fields(kind: DestinationKind) -> set[str]:
    return {"kind", *(ask.key for ask in kind.asks)}


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{tomlkit.key(key).as_string()} = {_inline(each)}" for key, each in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + "".join(f"  {_inline(each)},\n" for each in value) + "]"
    return str(tomlkit.item(value).as_string())
