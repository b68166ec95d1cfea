"""Decides what a PC tells its platform of the names on a machine, and how a list is versioned."""

import re
from collections.abc import Iterator, Mapping
from hashlib import sha256

import msgspec

from punchlog.events.protocol import NAMES_MAX, SHORT_LENGTH_MAX, NameList, PersonCounts
from punchlog.events.punch import is_staff_number
from punchlog.stages.projectors.machine_users import MachineUsers

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def within_limits(names: Mapping[str, str]) -> dict[str, str]:
    """Returns the names as the protocol allows them, so that one odd name cannot fail a list."""
    return {
        staff: _CONTROL_CHARACTER.sub(" ", name[:SHORT_LENGTH_MAX])
        for staff, name in names.items()
        if is_staff_number(staff)
    }


Counts = Mapping[str, PersonCounts] | None


def counts_of(users: MachineUsers, names: Mapping[str, str]) -> Counts:
    """Returns the role and counts of those of `names` who are on the machine, if that is known."""
    if not users.counted_at:
        return None
    return {
        s: (e.role, e.fingers, e.faces, e.cards) for s, e in users.credentials.items() if s in names
    }


def version_of(names: Mapping[str, str], counts: Counts = None) -> str:
    """Returns a hash of a list of names, whatever its order. An empty list has an empty one."""
    listed = names if counts is None else [names, counts]
    return sha256(msgspec.json.encode(listed, order="sorted")).hexdigest()[:16] if names else ""


def in_parts(serial: str, names: Mapping[str, str], counts: Counts = None) -> Iterator[NameList]:
    """Yields the requests that carry a machine's whole list. Only the last has the version."""
    rows = list(names.items())
    for start in range(0, len(rows), NAMES_MAX):
        version = "" if start + NAMES_MAX < len(rows) else version_of(names, counts)
        part = dict(rows[start : start + NAMES_MAX])
        its_counts = None if counts is None else {s: counts[s] for s in part if s in counts}
        yield NameList(serial, part, version, its_counts, is_first=counts is not None and not start)
