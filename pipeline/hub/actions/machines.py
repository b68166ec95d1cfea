"""Actions that add, change, replace and retire machines, for a person or for a PC's offer."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from datetime import datetime
from ipaddress import ip_address
from typing import Any

from msgspec.structs import asdict, replace

from punchlog.adapters.config.settings_file import parse_machine
from punchlog.events.brands import BRANDS, PULLED_BRANDS
from punchlog.events.clock import is_same_zone, wall_text
from punchlog.events.failures import UsageError
from punchlog.events.fleet import PATHS, Branch, Change, Connector, MachineRow, MachineSaved
from punchlog.events.machine_rules import SupportsMachineRules
from punchlog.events.problems import advise, at_field
from punchlog.events.protocol import OFFERED_MAX, ListedMachine
from punchlog.events.settings import Machine
from punchlog.pipeline.actions import machine_input
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub.actions.companies import destination_event
from punchlog.pipeline.hub.actions.typed import hub_worded_errors
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.hub.receiving import respell_serial
from punchlog.pipeline.runtime.requests import Result
from punchlog.stages.features.pairing import SHARED_KEYS
from punchlog.stages.hub import access, machines
from punchlog.stages.hub.access import Actor
from punchlog.stages.hub.fleet import Fleet, machine_key
from punchlog.stages.hub.machine_rules import after_replacing

_HUB_KEYS = ("path", "pc", "branch", "mac", "calls_from", "shared")
_ROW_KEYS = ("serial", "brand", "name", "zone", "host", "port", "username", *machines.TUNING)
_TEXT_LENGTH_MAX = 200


class MachineChanges:
    """Collects the machine changes of one atomic step in `events`.

    Each machine is checked against the fleet, and against the others of this step.
    """

    def __init__(self, hub: Hub, actor: Actor, secrets: dict[str, str]) -> None:
        self._hub = hub
        self._actor = actor
        self._secrets = secrets
        self._now = hub.now()
        self._keys: set[str] = set()
        rows = hub.fleet.machines.values()
        self._names = {(r.branch, r.name.casefold()): r.serial for r in rows if r.is_active}
        self._pcs: dict[str, list[str]] = {}
        for pc in hub.fleet.connectors.values():
            if pc.standing == "confirmed":
                self._pcs.setdefault(pc.branch, []).append(pc.id)
        self.events: list[MachineSaved] = []

    def known(self, values: Mapping[str, Any]) -> MachineRow | None:
        """Returns the fleet's row, active or retired, for the machine that `values` describes."""
        fleet = self._hub.fleet
        if "brand" not in values and (row := fleet.machine(values.get("serial", ""))):
            return row
        machine = _parsed(values)
        serial = fleet.serials.get(machine_key(machine.brand, machine.serial))
        return fleet.machines[serial] if serial else fleet.machine(machine.serial)

    def add(
        self,
        branch: Branch,
        values: Mapping[str, Any],
        *,
        is_chosen: bool,
        since: datetime | None = None,
    ) -> MachineRow:
        """Adds a machine, or brings back a retired one, and returns its row.

        `is_chosen` says that a path in `values` is a person's choice.
        """
        old = self.known(values)
        if old and old.is_active:
            is_seen = self._actor.sees(old.company)
            place = self._hub.fleet.place(old.branch) if is_seen else "another company"
            raise UsageError(at_field("serial", f"The machine {old.serial} is in {place} already."))
        serial = {"serial": old.serial} if old else {}
        row = self._row(None, branch, {"zone": branch.zone, **values, **serial}, is_chosen)
        if old:
            row = replace(row, former=old.former)
            since = since or (old.since if old.company == row.company else None)
        return self._save(old, replace(row, since=since))

    def replace_machine(
        self, old: MachineRow, values: Mapping[str, Any], since: datetime
    ) -> MachineRow:
        """Retires `old`, and returns its replacement, with `old`'s settings except for `values`."""
        if old.replaced_by:
            raise UsageError(
                at_field("machine", f"{old.serial} was replaced already, by {old.replaced_by}.")
            )
        if old.is_active:
            self._names.pop((old.branch, old.name.casefold()), None)
        branch = self._hub.fleet.branches[old.branch]
        brand = values.get("brand", old.brand)
        successor = self.known({"brand": brand, "serial": values["serial"]})
        # Someone may have added the replacement already, on the hub or on its PC.
        if successor and successor.is_active and successor.branch == old.branch:
            if values.keys() - {"serial", "brand"}:
                raise UsageError(
                    at_field(
                        "serial", f"{successor.name} is on the hub already. Give only its serial."
                    )
                )
        else:
            settings = self._settings_of(old, values) | dict(values)
            successor = self.add(branch, settings, is_chosen=old.is_path_chosen, since=since)
        retired = replace(old, is_active=False, secret="", replaced_by=successor.serial)
        self.events[:0] = machines.save_machine_row(old, retired, self._actor.name, self._now)
        return successor

    def _settings_of(self, old: MachineRow, values: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the settings of `old` that its replacement inherits."""
        settings = {key: getattr(old, key) for key in (*_ROW_KEYS, "path")}
        settings["password"] = self._hub.vault.get(old.secret)
        kept = machine_input.inherited_settings(settings, values)
        if "password" in kept:
            _check_password_stays(old, machine_input.split_address(values))
        if old.connector in self._pcs.get(old.branch, ()):
            kept["pc"] = old.connector
        return kept | {"calls_from": old.calls_from, "shared": old.is_shared}

    def change(
        self, old: MachineRow, branch: Branch, values: Mapping[str, Any], *, is_chosen: bool
    ) -> MachineRow:
        if branch.company != old.company:
            raise UsageError(
                at_field(
                    "branch", "To move a machine to another company, retire it and add it there."
                )
            )
        if not old.is_active:
            raise UsageError(f"{old.name} is retired. To use it again, add it again.")
        kept = {key: getattr(old, key) for key in _ROW_KEYS}
        if branch.id != old.branch:
            kept["zone"] = branch.zone
            # A form sends the PC that the machine has had until now, which is no choice.
            if (typed := values.get("pc")) and self._names_its_pc(old, typed):
                values = {**values, "pc": ""}
        row = self._row(old, branch, {**kept, **values, "serial": old.serial}, is_chosen)
        _check_password_stays(old, {**values, "host": row.host})
        if machine_key(row.brand, row.serial) != machine_key(old.brand, old.serial):
            raise UsageError(
                at_field(
                    "brand", "That brand has other serials, so it is another machine. Replace it."
                )
            )
        return self._save(old, row)

    def _names_its_pc(self, old: MachineRow, typed: str) -> bool:
        pc = access.resolve_connector(self._hub.fleet, self._actor, typed)
        return pc.id == old.connector

    def _save(self, old: MachineRow | None, row: MachineRow) -> MachineRow:
        if (key := machine_key(row.brand, row.serial)) in self._keys:
            raise UsageError(at_field("serial", f"The machine {row.serial} is there twice."))
        machines.check_row(self._hub.fleet, row)
        if self._names.setdefault((row.branch, row.name.casefold()), row.serial) != row.serial:
            raise UsageError(
                at_field("name", f"Its branch has a machine called {row.name} already.")
            )
        self._keys.add(key)
        self.events += machines.save_machine_row(old, row, self._actor.name, self._now)
        return row

    def _row(
        self, old: MachineRow | None, branch: Branch, values: Mapping[str, Any], is_chosen: bool
    ) -> MachineRow:
        """Returns a machine's checked row. `is_chosen` says that a person chose its path."""
        access.check_not_archived(self._hub.fleet, branch)
        machine = _parsed(values)
        zone = machine.zone or branch.zone
        path = str(values.get("path") or "").strip().lower()
        if path and path not in PATHS:
            raise UsageError(at_field("path", f"The path must be one of {', '.join(PATHS)}."))
        blank = MachineRow(
            serial="", company="", branch="", name="", brand="file", zone="", path="read"
        )
        base = old or replace(blank, path=machines.paths_of(machine.brand)[0])
        changes: dict[str, Any] = {
            **{key: getattr(machine, key) for key in _ROW_KEYS},
            "company": branch.company,
            "branch": branch.id,
            "name": access.checked_name(machine.name, "a machine"),
            "zone": old.zone if old and is_same_zone(old.zone, zone) else zone,
            "path": path or base.path,
            "is_path_chosen": base.is_path_chosen or (is_chosen and bool(path)),
            "is_active": True,
            "swap_status": bool(machine.swap_status),
            "connector": self._pc(base, branch, values),
            "is_shared": bool(values.get("shared", base.is_shared)),
            "mac": _mac(values.get("mac", base.mac)),
            "calls_from": _address(values.get("calls_from", base.calls_from)),
        }
        if "password" in values and machine.password != self._hub.vault.get(base.secret):
            changes["secret"] = self._hub.new_id("secret") if machine.password else ""
            self._secrets[changes["secret"]] = machine.password
        return replace(base, **changes)

    def _pc(self, old: MachineRow, branch: Branch, values: Mapping[str, Any]) -> str:
        """Returns the id of the PC that is to have the machine, or "" if the branch has no PC."""
        pcs = self._pcs.get(branch.id, [])
        if values.get("pc"):
            pc = access.resolve_connector(self._hub.fleet, self._actor, values["pc"])
            if pc.standing != "confirmed":
                raise UsageError(
                    at_field("pc", f"{pc.name} is {pc.standing}, so it can have no machine.")
                )
            return pc.id
        if old.connector in pcs:
            return old.connector
        if len(pcs) > 1 and values.get("path", old.path) != "direct":
            raise UsageError(
                at_field(
                    "pc", f"{branch.name} has {len(pcs)} PCs. Say which is to have the machine."
                )
            )
        return pcs[0] if pcs else ""


def _check_password_stays(old: MachineRow, values: Mapping[str, Any]) -> None:
    if old.secret and machine_input.lacks_password_for_new_host(values, old.host):
        raise UsageError(
            at_field("password", "Give its password again. The stored one goes to no new address.")
        )


def _parsed(values: Mapping[str, Any]) -> Machine:
    """Checks a machine's values by the rules of a PC's settings, and returns the machine."""
    table = {key: value for key, value in values.items() if key not in _HUB_KEYS}
    for key, value in values.items():
        if isinstance(value, str) and len(value) > _TEXT_LENGTH_MAX:
            raise UsageError(
                at_field(
                    key, f"No value of a machine is longer than {_TEXT_LENGTH_MAX} characters."
                )
            )
    with hub_worded_errors():
        # The address may be left empty, for a network search or an old agent's settings to fill in.
        return machine_input.validate_machine(table, "the machine", may_lack="host")


def _mac(typed: str) -> str:
    """Returns a typed MAC in its standard form, or "" for none. Raises `UsageError`."""
    try:
        return typed and parse_machine({"brand": "sintech", "serial": typed}, "").serial
    except UsageError:
        raise UsageError(at_field("mac", "The MAC must be like 02:00:00:11:22:33.")) from None


def _address(typed: str) -> str:
    """Returns a typed IP address in its standard form, or "" for none. Raises `UsageError`."""
    try:
        return typed and str(ip_address(typed.strip()))
    except ValueError:
        raise UsageError(
            at_field("calls_from", "The address that it calls from must be an IP address.")
        ) from None


async def save_machine(hub: Hub, actor: Actor, request: requests.SaveMachine) -> Result:
    secrets: dict[str, str] = {}
    values, rows = request.values, []

    def save(fleet: Fleet) -> list[MachineSaved]:
        draft = MachineChanges(hub, actor, secrets)
        old = access.resolve_machine(fleet, actor, request.machine) if request.machine else None
        typed = values.get("branch") or (old.branch if old else "")
        if not typed and values.get("pc"):
            typed = access.resolve_connector(fleet, actor, values["pc"]).branch
        branch = access.resolve_branch(fleet, actor, typed)
        if old:
            rows.append(draft.change(old, branch, values, is_chosen=True))
        else:
            rows.append(draft.add(branch, values, is_chosen=True))
        return draft.events

    events = await hub.change(save, secrets)
    return _result(hub.fleet.machines[rows[0].serial], events)


def _result(row: MachineRow, events: Sequence[MachineSaved]) -> Result:
    """Returns the result of saving a machine, with warnings on what it still lacks."""
    result = Result([f"{event.describe('')}." for event in events] or ["Nothing changed."])
    result.data = {"serial": row.serial, "pc": row.connector}
    if row.path != "direct" and not row.connector:
        result.warnings.append("Its branch has no PC yet. The first that is confirmed will get it.")
    if row.path == "read" and row.brand in PULLED_BRANDS and not row.host:
        result.warnings.append("It cannot be read until it has an address.")
    return result


async def replace_machine(hub: Hub, actor: Actor, request: requests.ReplaceMachine) -> Result:
    old = access.resolve_machine(hub.fleet, actor, request.machine)
    typed = request.values.get("serial", "").strip()
    if not typed:
        raise UsageError(at_field("serial", "Give the new machine's serial."))
    if hub.fleet.machine(typed) is old:
        return await _respell(hub, actor, old, typed)
    secrets: dict[str, str] = {}
    since = machines.successor_start(old, _last_read(hub, old), hub.now())
    company, events = hub.companies[old.company], list[MachineSaved]()

    def decide(fleet: Fleet) -> list[Change]:
        draft, destination = MachineChanges(hub, actor, secrets), company.sender.settings
        row = access.resolve_machine(fleet, actor, old.serial)
        successor = draft.replace_machine(row, request.values, since)
        events.extend(draft.events)
        if isinstance(destination, SupportsMachineRules):
            was_in_use = successor is fleet.machines.get(successor.serial)
            changed = after_replacing(
                destination, row.serial, successor.serial, was_in_use=was_in_use
            )
            if changed != destination:
                owner = fleet.companies[row.company]
                return [*events, destination_event(hub, actor, owner, changed, secrets)]
        return [*events]

    await hub.change(decide, secrets)
    row = hub.fleet.machines[events[0].row.replaced_by]
    result = _result(row, events[:1])
    result.lines.append(
        f"{row.name} ({row.serial}) has its place, also in any Frappe rule or shift."
    )
    has_names = company.log_of(old.serial).state.profile.names
    if (
        has_names
        and row.connector
        and row.connector == old.connector
        and BRANDS[row.brand].takes_users
    ):
        result.add_line(
            advise("Its PC knows who was on the old one.", "hub_restore_machine", serial=row.serial)
        )
    start = row.since or company.log_of(row.serial).state.watermarks.start
    if start and start > since:
        first, last = (wall_text(each, row.zone).replace("T", " ") for each in (since, start))
        result.warnings.append(
            f"{row.name} was added on {last}, and {old.name} had ended on {first}. "
            "If anyone punched on it in between, ask for a backfill."
        )
    return result


def _last_read(hub: Hub, row: MachineRow) -> datetime | None:
    pc = hub.fleet.connectors.get(row.connector)
    health = hub.view_of(pc).health_of(row) if pc else None
    watermark = hub.machine_log(row).state.watermarks.caught_up
    return (health and health.last_read) or watermark


async def _respell(hub: Hub, actor: Actor, old: MachineRow, typed: str) -> Result:
    """Corrects a serial's spelling, such as its case, which does not make it another machine."""
    pc = hub.fleet.connectors.get(old.connector)
    async with (await hub.pc(pc)).lock if pc else nullcontext():
        events = await hub.change(lambda fleet: respell_serial(hub, typed, actor.name))
    return _result(events[0].row if events else old, events)


async def retire_machine(hub: Hub, actor: Actor, request: requests.RetireMachine) -> Result:
    def retire(fleet: Fleet) -> list[MachineSaved]:
        old = access.resolve_machine(fleet, actor, request.machine)
        retired = replace(old, is_active=False, secret="")
        return machines.save_machine_row(old, retired, actor.name, hub.now())

    events = await hub.change(retire)
    lines = [f"{event.describe('')}. Its punches are kept." for event in events]
    return Result(lines or ["It is retired already."])


async def add_offered_machines(hub: Hub, pc: Connector, offered: list[ListedMachine]) -> None:
    """Adds the machines that a PC offers to its branch, and changes none that the hub has."""
    secrets: dict[str, str] = {}
    actor = Actor(f"the PC {pc.name}", pc.company)

    def add(fleet: Fleet) -> list[MachineSaved]:
        draft = MachineChanges(hub, actor, secrets)
        room = OFFERED_MAX - len(fleet.ever_had.get(pc.id, ()))
        for listed in offered:
            values = {key: value for key, value in asdict(listed).items() if key in SHARED_KEYS}
            # If the name is taken in the branch, the serial is appended, so that the machine's
            # punches are not left waiting.
            for name in (listed.name, f"{listed.name[:30]} {listed.serial}"):
                with suppress(UsageError):
                    if len(draft.events) < room and not draft.known(values):
                        named = values | {"name": name, "pc": pc.id}
                        draft.add(fleet.branches[pc.branch], named, is_chosen=False)
                    break
        return draft.events

    await hub.change(add, secrets)
