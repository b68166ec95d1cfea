"""What a paired PC keeps of its platform. It is sealed, as the list holds machines' passwords."""

import msgspec

from punchlog.adapters.host.folder import DataFolder
from punchlog.events.failures import UsageError
from punchlog.events.ports import Disk
from punchlog.events.protocol import MachineList

SEALED_NAME = "platform"


class Bond(msgspec.Struct, frozen=True):
    url: str
    connector: str
    listing: MachineList


class LostBond(UsageError):
    """As on Windows, when the data folder has been copied to another PC."""

    def __init__(self, folder: DataFolder) -> None:
        super().__init__(
            f"This PC was paired under a key that is lost, or {folder.sealed(SEALED_NAME)} is "
            "damaged. Its punches are kept. Pair it again with `punchlog pair`, and have it "
            "confirmed as replacing the PC that it was."
        )


def load_bond(folder: DataFolder, disk: Disk) -> Bond | None:
    """None while the PC stands alone."""
    if not disk.stat(folder.sealed(SEALED_NAME)):
        return None
    # A standalone PC's commands start without cryptography.
    from punchlog.adapters.host.identity import KEY_FILE
    from punchlog.adapters.host.sealed import read_sealed

    if not disk.stat(folder.root / KEY_FILE):
        raise LostBond(folder)
    try:
        data = read_sealed(folder, disk, SEALED_NAME)
    except UsageError:
        raise LostBond(folder) from None
    return msgspec.json.decode(data or b"null", type=Bond | None)


def save_bond(folder: DataFolder, disk: Disk, bond: Bond | None) -> None:
    from punchlog.adapters.host.sealed import write_sealed

    write_sealed(folder, disk, SEALED_NAME, msgspec.json.encode(bond))
