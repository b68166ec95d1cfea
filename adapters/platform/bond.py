"""What a paired PC keeps of its platform. It is sealed, as the list holds machines' passwords."""

import msgspec

from punchlog.adapters.host.folder import DataFolder
from punchlog.events.ports import Disk
from punchlog.events.protocol import MachineList

SEALED_NAME = "platform"


class Bond(msgspec.Struct, frozen=True):
    url: str
    connector: str
    listing: MachineList


def load_bond(folder: DataFolder, disk: Disk) -> Bond | None:
    """None while the PC stands alone."""
    if not disk.stat(folder.sealed(SEALED_NAME)):
        return None
    # A standalone PC's commands start without cryptography.
    from punchlog.adapters.host.sealed import read_sealed

    return msgspec.json.decode(read_sealed(folder, disk, SEALED_NAME) or b"null", type=Bond | None)


def save_bond(folder: DataFolder, disk: Disk, bond: Bond | None) -> None:
    from punchlog.adapters.host.sealed import write_sealed

    write_sealed(folder, disk, SEALED_NAME, msgspec.json.encode(bond))
