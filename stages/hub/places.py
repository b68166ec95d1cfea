"""Finds the machines that a company or a branch has now, or once had."""

from msgspec.structs import replace

from punchlog.events.failures import UsageError
from punchlog.events.fleet import MachineRow
from punchlog.stages.hub.fleet import Fleet
from punchlog.stages.hub.stays import Stay

_SUGGESTED_MAX = 8


def last_stay(fleet: Fleet, serial: str, company: str, branch: str = "") -> Stay | None:
    """Returns the machine's latest stay in the company, or in that branch of it."""
    stays = reversed(fleet.stays.get(serial, ()))
    return next((s for s in stays if s.company == company and branch in ("", s.branch)), None)


def serials_ever_in(fleet: Fleet, company: str, branch: str = "") -> list[str]:
    return [serial for serial in fleet.stays if last_stay(fleet, serial, company, branch)]


def former_rows(fleet: Fleet) -> list[MachineRow]:
    """Returns a retired row for each company that a machine has left, where punches may wait."""
    return [
        replace(row, company=s.company, branch=s.branch, name=s.name, zone=s.zone, is_active=False)
        for serial, row in fleet.machines.items()
        for s in {stay.company: stay for stay in fleet.stays[serial]}.values()
        if s.company != row.company
    ]


def machines_called(fleet: Fleet, typed: str, company: str, branch: str = "") -> list[str]:
    """Returns the serials of the place's machines that have this serial or name.

    One that is in use there now goes before any that was retired or has moved away.
    """
    row = fleet.machine(typed.strip())
    if row and last_stay(fleet, row.serial, company, branch):
        return [row.serial]
    wanted, named, in_use = typed.strip().casefold(), [], []
    for serial, stays in fleet.stays.items():
        stay = last_stay(fleet, serial, company, branch)
        if stay and wanted in (stay.name.casefold(), serial.casefold()):
            named.append(serial)
            if stay is stays[-1] and not stay.retired_at:
                in_use.append(serial)
    return in_use or named


def check_only_one(serials: list[str], typed: str) -> None:
    """Raises `UsageError` if a typed name fits several machines."""
    if len(serials) > 1:
        listed = ", ".join(serials[:_SUGGESTED_MAX])
        more = ", and more" if serials[_SUGGESTED_MAX:] else ""
        raise UsageError(f"Several machines are called {typed!r}. Give its serial: {listed}{more}.")
