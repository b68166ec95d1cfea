"""The types with which a destination's module describes itself, in its `KIND` constant.

That module is imported whenever the settings are read, so `open` imports whatever is slow to load.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.events.delivery import Destination, TimeSource
from punchlog.events.machine_rules import SupportsMachineRules, matching_key
from punchlog.events.ports import Disk, Network
from punchlog.events.settings import DestinationConfig, Machine
from punchlog.events.settings_values import setting_error

WHERE = "[destination]"


class DestinationContext(NamedTuple):
    """What a destination is given to work with, besides its settings."""

    folder: DataFolder
    disk: Disk
    network: Network
    time: TimeSource


class SettingField(NamedTuple):
    """One setting, as the setup window and the hub's form ask for it."""

    key: str
    label: str
    hint: str = ""
    example: str = ""
    default: str = ""
    # Hidden while it is typed.
    is_secret: bool = False
    # Whether a form shows the value again. Only a value that can hold no secret is shown, and a
    # webhook's address may have a token in it.
    is_shown_again: bool = False
    # Whether a form offers to make up a Standard Webhooks secret for it.
    can_be_made: bool = False
    # Whether it may be left empty, though it has no default.
    is_optional: bool = False
    # Whether it is true or false, and so a tick box.
    is_tick: bool = False
    # Value -> its label, for a setting that is chosen from a list.
    choices: Mapping[str, str] = {}


class DestinationKind(NamedTuple):
    """One kind of destination: its form, how to parse its settings, and how to open it."""

    title: str
    hint: str
    asks: tuple[SettingField, ...]
    settings: type[DestinationConfig]
    # Takes the [destination] table without `kind`, and the machines. Raises `UsageError`.
    parse: Callable[[dict[str, Any], Sequence[Machine]], DestinationConfig]
    # Takes the settings that `parse` returned.
    open: Callable[[Any, DestinationContext], Destination]
    # If there is one, the form has a box for the settings with no field, with this as its example.
    more_example: str = ""
    # Those of them that may hold a secret, which that box does not show again.
    hidden_keys: tuple[str, ...] = ()


def check_rules_name_machines(site: SupportsMachineRules, names: Mapping[str, str]) -> None:
    """Raises `UsageError` for a table that no machine would use. `names` is serial -> name."""
    used = {matching_key(serial, name, site.machines) for serial, name in names.items()}
    for key, rule in site.machines.items():
        if key not in used and not rule.removed:
            raise setting_error(
                f'[destination.machines."{key}"]',
                "is not the serial or name of a machine. Correct that heading, or add the machine "
                "first. If it was removed, keep the table for its punches, with removed = true",
            )
