"""Which code serves which kind of destination. A module is imported only when it is needed."""

from pkgutil import resolve_name

from punchlog.adapters.host.folder import DataFolder
from punchlog.events.delivery import Destination, TimeSource
from punchlog.events.ports import Disk, Network
from punchlog.events.settings import AnyDestination, CsvFile, Frappe, Platform, Webhook

_DESTINATIONS = {
    CsvFile: "csv_file:CsvDestination",
    Webhook: "webhook:WebhookDestination",
    Frappe: "frappe:FrappeDestination",
    Platform: "platform:PlatformDestination",
}


def open_destination(
    settings: AnyDestination, folder: DataFolder, disk: Disk, network: Network, time: TimeSource
) -> Destination:
    opener = resolve_name(f"{__package__}.{_DESTINATIONS[type(settings)]}")
    destination: Destination = opener(settings, folder, disk, network, time)
    return destination
