"""Which reader serves which brand. A module is imported only when a machine needs it."""

from pkgutil import resolve_name

from punchlog.events.ports import Network
from punchlog.events.reading import Reader
from punchlog.events.settings import Machine

_READERS = {
    "zkteco": "zkteco.reader:ZktecoReader",
    "hikvision": "hikvision.reader:HikvisionReader",
    "dahua": "dahua.reader:DahuaReader",
    # The backstop read of a pushing machine uses the pull protocol.
    "adms": "zkteco.reader:ZktecoReader",
}


def open_reader(machine: Machine, network: Network) -> Reader:
    reader: Reader = resolve_name(f"{__package__}.{_READERS[machine.brand]}")(machine, network)
    return reader
