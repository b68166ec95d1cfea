"""Removes personal data from events, for an anonymous export to support.

Each event declares what may be kept of it (see `events.privacy`). Text is never let through by
default: every string in a field that the event does not name is hashed.
"""

from collections.abc import Callable
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Literal, TypeVar, get_origin

from msgspec import Struct
from msgspec.structs import fields, replace

from punchlog.events.delivery import MAYBE_SENT, UNKNOWN_STAFF
from punchlog.events.facts import Event
from punchlog.events.people import MappingRow
from punchlog.events.privacy import treatments
from punchlog.events.punch import FINGERPRINT_BYTES, Punch, RawRecord

# The types that declare what an anonymous export may keep of them.
Declaring = Event | Punch | RawRecord
S = TypeVar("S", bound=Declaring)

REMOVED = "(removed)"
_PLAIN_SETTINGS = frozenset(
    {"port", "read_every", "set_clock", "udp", "swap_status", "https"}
    | {"machines", "heartbeat_every", "adms_port", "sintech_port"}
)


class Anonymiser:
    """Copies an event with its personal data removed or replaced by keyed hashes.

    Equal values stay equal. `key` must be random and then thrown away, because there are so few
    staff numbers that anyone with the key could try them all.
    """

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._plans: dict[type, list[tuple[str, Callable[[Any], Any]]]] = {}
        self.staff = lru_cache(maxsize=65536)(lambda number: self._alias("staff", number))

    def __call__(self, value: S) -> S:
        plan = self._plans.get(type(value))
        if plan is None:
            plan = self._plans[type(value)] = self._plan(value)
        changes = {name: method(old) for name, method in plan if (old := getattr(value, name))}
        return replace(value, **changes) if changes else value

    def _plan(self, value: Declaring) -> list[tuple[str, Callable[[Any], Any]]]:
        """Returns each field that is not kept, with the method that replaces its value."""
        declared = treatments(type(value))
        methods = {name: declared.get(name, "hidden") for name in value.__struct_fields__}
        return [(name, getattr(self, each)) for name, each in methods.items() if each != "keep"]

    def _digest(self, data: bytes, size: int) -> bytes:
        """Returns a keyed hash of `size` bytes."""
        return blake2b(data, key=self._key, digest_size=size).digest()

    def _alias(self, category: str, text: str) -> str:
        """Returns a stand-in such as "user-1a2b3c4d5e6f", always the same for the same text."""
        return f"{category}-{self._digest(f'{category} {text}'.encode(), 6).hex()}"

    def _hashed(self, text: str) -> str:
        """Returns a hex digest, since a raw record's data is hex and a punch's origin equals it."""
        return self._digest(text.encode(), 12).hex()

    def hidden(self, value: Any) -> Any:
        """Returns the value with every string in it hashed, however deeply nested."""
        if isinstance(value, Struct):
            # A field with a fixed set of values tells nothing, and would not read back as an alias.
            free = (each.name for each in fields(value) if get_origin(each.type) is not Literal)
            return replace(value, **{name: self.hidden(getattr(value, name)) for name in free})
        if isinstance(value, dict):
            return {self.hidden(key): self.hidden(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self.hidden, value))
        return self._hashed(value) if type(value) is str and value else value

    def free_text(self, text: str) -> str:
        """Removes free text, which can hold anything: an address, a path, a cell of a file."""
        return REMOVED

    def user(self, name: str) -> str:
        """Returns an alias for a `privacy.User` field, which names who asked for an action."""
        return self._alias("user", name)

    def code(self, code: str) -> str:
        """Returns an alias for a receiver's error code, which may contain a staff number."""
        return code if code in (UNKNOWN_STAFF, MAYBE_SENT) else self._alias("code", code)

    def destination(self, label: str) -> str:
        """Returns a destination's label with its kind kept, and its address as an alias."""
        return f"{label.partition(' ')[0]} {self._alias('place', label)}"

    def names(self, names: dict[str, str]) -> dict[str, str]:
        """Returns a table of staff numbers and names, with aliases for both."""
        # The aliases are sorted because, in the machine's order, the first would be staff number 1.
        aliases = ((self.staff(s), name and self._alias("name", name)) for s, name in names.items())
        return dict(sorted(aliases))

    def rows(self, rows: list[S]) -> list[S]:
        """Returns an anonymous copy of each record in a list."""
        return list(map(self, rows))

    def mappings(self, rows: list[MappingRow]) -> list[MappingRow]:
        """Returns rows of staff numbers and what they are mapped to, with aliases for both."""
        return [(self.staff(staff), number, to and self.staff(to)) for staff, number, to in rows]

    def matches(self, matches: list[tuple[int, Punch]]) -> list[tuple[int, Punch]]:
        """Returns numbered punches with each number kept, and each punch made anonymous."""
        return [(number, self(punch)) for number, punch in matches]

    def fingerprints(self, days: dict[str, bytes]) -> dict[str, bytes]:
        """Returns each day's fingerprints, hashed again with the key."""
        size = FINGERPRINT_BYTES
        return {
            day: b"".join(self._digest(old[i : i + size], size) for i in range(0, len(old), size))
            for day, old in days.items()
        }

    def settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Returns a table of settings without the values that could be private."""
        return {key: self._setting(key, value) for key, value in settings.items()}

    def _setting(self, key: str, value: Any) -> Any:
        """Returns one setting's value if it is safe to show, and otherwise `REMOVED`."""
        if isinstance(value, dict):
            return self.settings(value)
        return value if key in _PLAIN_SETTINGS or not value else REMOVED
