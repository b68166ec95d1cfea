"""The registry of destinations. A module is imported only when it is needed."""

from collections.abc import Sequence
from importlib import import_module

import msgspec

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.destinations import plain_http
from punchlog.adapters.destinations.kind import WHERE, DestinationContext, DestinationKind
from punchlog.events.delivery import Destination, TimeSource
from punchlog.events.ports import Disk, Network
from punchlog.events.settings import AnyDestination, DestinationConfig, Machine, Platform
from punchlog.events.settings_values import check_new_secret, setting_error

# `kind` in the settings -> the module here that has its `KIND`.
_MODULES = {
    "csv": "csv_file",
    "webhook": "webhook",
    "frappe": "frappe.settings",
    "odoo": "odoo.settings",
    "sql": "sql.settings",
    "files": "files.settings",
    "http": "http.settings",
}


def kind_named(name: str) -> DestinationKind:
    if name not in _MODULES:
        raise setting_error(WHERE, f"must be one of {', '.join(_MODULES)}", "kind")
    kind: DestinationKind = import_module(f"{__package__}.{_MODULES[name]}").KIND
    return plain_http.extend(kind) if "allow_http" in kind.settings.__struct_fields__ else kind


def all_kinds() -> dict[str, DestinationKind]:
    return {name: kind_named(name) for name in _MODULES}


def parse_destination(
    table: object, machines: Sequence[Machine] = (), current_secret: str = ""
) -> DestinationConfig:
    """Parses a destination that a person is choosing now. Raises `UsageError`.

    A webhook's secret may be short only if it is `current_secret`, the one that is in use.
    """
    chosen = parse_saved_destination(table, machines)
    check_new_secret(signing_secret(chosen), current_secret, WHERE)
    return chosen


def parse_saved_destination(table: object, machines: Sequence[Machine]) -> DestinationConfig:
    """Parses the destination in a settings file. A short secret there must not stop delivery."""
    if not isinstance(table, dict):
        raise setting_error("destination", f"must be written once, as the heading {WHERE}")
    table = dict(table)
    name = str(table.pop("kind", "" if "url" in table else "csv")).strip().lower()
    return kind_named(name).parse(table, machines)


def signing_secret(destination: AnyDestination) -> str:
    """Returns a webhook's secret, or "" for any other kind of destination."""
    return getattr(destination, "secret", "") if destination.kind == "webhook" else ""


def decode_destination(stored: str) -> DestinationConfig:
    """Decodes destination settings that were already checked, and then stored as JSON."""
    table = msgspec.json.decode(stored)
    return msgspec.convert(table, kind_named(table["kind"]).settings)


def open_destination(
    settings: AnyDestination, folder: DataFolder, disk: Disk, network: Network, time: TimeSource
) -> Destination:
    context = DestinationContext(folder, disk, network, time)
    if isinstance(settings, Platform):
        from punchlog.adapters.destinations.platform import PlatformDestination

        return PlatformDestination(settings, context)
    return kind_named(settings.kind).open(settings, context)
