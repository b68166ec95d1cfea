"""Keeps a Frappe site's rules and shifts pointing at the right machines."""

from collections.abc import Iterator

from msgspec.structs import replace

from punchlog.events.failures import UsageError
from punchlog.events.fleet import MachineRow
from punchlog.events.frappe import Frappe, key_for
from punchlog.stages.hub.fleet import Fleet, machine_key


def by_serial(site: Frappe, rows: list[MachineRow]) -> Frappe:
    """On the hub a name may be changed, or be given to a machine in another branch too."""

    def serials(key: str) -> list[str]:
        """The machine that is meant, and then those of its name whose place it took."""
        named = [
            row
            for row in rows
            if key_for(row.serial, row.name, [key])
            or machine_key(row.brand, key) == machine_key(row.brand, row.serial)
        ]
        meant = [row for row in named if row.is_active] or named
        if len(meant) > 1:
            choices = ", ".join(row.serial for row in meant[:8])
            raise UsageError(f"Several machines are called {key!r}. Give its serial: {choices}.")
        if not meant:
            return [key]
        earlier = (row for row in named if row.replaced_by and row.branch == meant[0].branch)
        return [row.serial for row in (*meant, *earlier)]

    machines = {serial: rule for key, rule in site.machines.items() for serial in serials(key)}
    shifts = {name: tuple(serials(key)[0] for key in keys) for name, keys in site.shifts.items()}
    return replace(site, machines=machines, shifts=shifts)


def up_to_date(site: Frappe, fleet: Fleet) -> Frappe:
    """Serials as they are spelt now, and a replacement under the rule of the machine before it.

    A shift needs no more: it follows a replacement through the machines' own logs.
    """

    def spelt(key: str) -> str:
        return row.serial if (row := fleet.machine(key)) else key

    rules = {spelt(key): rule for key, rule in site.machines.items()}
    for serial, rule in list(rules.items()):
        for heir in _heirs(fleet, serial):
            if heir in rules:
                break
            rules[heir] = replace(rule, removed=False)
    shifts = {name: tuple(map(spelt, keys)) for name, keys in site.shifts.items()}
    return replace(site, machines=rules, shifts=shifts)


def _heirs(fleet: Fleet, serial: str) -> Iterator[str]:
    while (row := fleet.machines.get(serial)) and (serial := row.replaced_by):
        yield serial
