"""Setup operations that find, add, change and remove machines."""

from socket import AF_INET

import psutil
from msgspec.structs import asdict, replace

from punchlog.adapters.config import settings_editor
from punchlog.adapters.os.disk import SystemDisk
from punchlog.events.brands import BRANDS, PUSHING_BRANDS
from punchlog.events.discovery import is_private
from punchlog.events.failures import UsageError
from punchlog.events.problems import at_field
from punchlog.events.settings import Machine
from punchlog.pipeline.actions import enrolling
from punchlog.pipeline.actions.machine_input import (
    MachineFields,
    lacks_password_for_new_host,
    split_address,
    validate_machine,
)
from punchlog.pipeline.queries.store import ReadOnlyStore
from punchlog.pipeline.runtime.requests import (
    ApplySettings,
    ContactPlatform,
    Find,
    ReadNewMachine,
    Result,
    SearchNetwork,
    SetClock,
)
from punchlog.pipeline.runtime.settings import find_machine
from punchlog.pipeline.setup.context import Save, SetupContext
from punchlog.stages.features.discovery import at_current_address

_DEFAULTS = {
    key: str(value) for key, value in asdict(Machine("zkteco", "")).items() if key != "brand"
}
_FOR_CONNECTING = ("host", "port", "username", "password", "https", "udp")


def search(window: SetupContext, further: bool = False) -> Result:
    return window.ask(SearchNetwork(further))


def relays(window: SetupContext) -> Result:
    """Returns this PC's addresses and relay ports, to type into a machine that pushes."""

    cards = psutil.net_if_addrs().values()
    hosts = [each.address for card in cards for each in card if each.family == AF_INET]
    settings = ReadOnlyStore(window.folder).settings.relays
    ports = {brand: settings.address_of(brand)[1] for brand in PUSHING_BRANDS}
    return Result(data=ports | {"hosts": list(filter(is_private, hosts))})


def try_new_machine(window: SetupContext, typed: MachineFields) -> Save:
    """Checks a new machine's settings and, if it is one that is read, connects to it."""
    # The settings file gets only what differs from the defaults.
    table = {key: value for key, value in typed.items() if str(value) != _DEFAULTS.get(key)}
    table = enrolling.checked_table(window.folder, table, window.ask)

    def save() -> Result:
        result = enrolling.save_new(window.folder, table, window.ask)
        result.lines[0] = f"Added {result.data['name']}."
        # Check in now: the machine's punches wait until the platform lists it, and someone is
        # watching for the first one.
        if window.is_paired:
            window.ask(ContactPlatform())
        return result

    return save


def try_change(window: SetupContext, machine: str, typed: MachineFields) -> Save:
    """Checks a machine's changed settings, and connects with them if they are for connecting."""
    seen = ReadOnlyStore(window.folder)
    if window.is_paired:
        raise UsageError("This PC is paired. Change the machine on the platform.")
    listed = find_machine(machine, seen.settings)
    in_use = at_current_address(listed, seen.replica(listed.serial).state)
    changes = split_address(typed | {"brand": listed.brand})
    # An unticked box leaves the choice to the machine's records, unless it was made by hand.
    if listed.swap_status is None and not changes.get("swap_status"):
        changes.pop("swap_status", None)
    new = validate_machine(asdict(in_use) | changes, "the machine")
    if listed.password and lacks_password_for_new_host(changes, listed.host, in_use.host):
        text = (
            f"Type its {BRANDS[listed.brand].sign_in} again. The saved one goes to no new address."
        )
        raise UsageError(at_field("password", text))
    differing = {key: value for key, value in asdict(new).items() if value != getattr(in_use, key)}
    is_tried = new.is_read and not differing.keys().isdisjoint(_FOR_CONNECTING)
    if is_tried and not new.has_serial(serial := enrolling.identify(new, window.folder).serial):
        text = f"That is the address of another machine, {serial}, and not of {listed.name}."
        raise UsageError(at_field("host", text))

    def save() -> Result:
        settings_editor.change_machine(window.folder, SystemDisk(), listed.serial, differing)
        request = ReadNewMachine(listed.serial, has_signed_in=True) if is_tried else ApplySettings()
        return replace(window.ask(request), lines=[f"Saved {new.name}."])

    return save


def remove_machine(window: SetupContext, machine: str) -> Result:
    return enrolling.remove(window.folder, machine, window.ask)


def replace_machine(
    window: SetupContext, machine: str, typed: MachineFields | None = None
) -> Result:
    """`typed` has whatever differs from the old machine, such as the brand."""
    seen = ReadOnlyStore(window.folder)
    old = find_machine(machine, seen.settings)
    in_use = at_current_address(old, seen.replica(old.serial).state)
    given = split_address({key: value for key, value in (typed or {}).items() if value})
    is_inherited = old.password and given.get("brand", old.brand) == old.brand
    if is_inherited and lacks_password_for_new_host(given, old.host, in_use.host):
        text = f"Type its {BRANDS[old.brand].sign_in}. The saved one goes to no new address."
        raise UsageError(at_field("password", text))
    return enrolling.replace_in_settings(window.folder, machine, given, window.ask)


def follow_machine(window: SetupContext, machine: str) -> Result:
    return window.ask(Find(machine))


def set_clock(window: SetupContext, machine: str) -> Result:
    return window.ask(SetClock(machine))
