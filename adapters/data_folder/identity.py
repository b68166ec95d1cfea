"""The PC's Ed25519 key, and the files of secrets that are encrypted ("sealed") under it.

The key is made when first needed, and punchlog never replaces it. A sealed file is only as safe as
the key is.
"""

import hmac
import os
import sys
from pathlib import Path

from cryptography.exceptions import InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from punchlog.adapters.data_folder.layout import DataFolder, protect
from punchlog.adapters.os.disk import SystemDisk, save_atomically
from punchlog.events.failures import PunchlogError, UsageError
from punchlog.events.ports import Disk

KEY_FILE = "identity.key"
_NONCE_BYTES = 12
_PEM_START = b"-----BEGIN "


def pc_key(folder: DataFolder) -> Ed25519PrivateKey:
    """Returns the PC's private key, and first creates it if there is none."""
    path = folder.root / KEY_FILE
    if not path.exists():
        _create_key(folder, path)
    elif sys.platform != "win32" and path.stat().st_mode & 0o077:
        path.chmod(0o600)
    return read_key(folder, SystemDisk())


def read_key(folder: DataFolder, disk: Disk) -> Ed25519PrivateKey:
    """Returns the PC's private key. Raises `PunchlogError` if it is missing or unreadable."""
    path = folder.root / KEY_FILE
    try:
        key = serialization.load_pem_private_key(_unseal(disk.read(path)), password=None)
    except (FileNotFoundError, ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise PunchlogError(
            f"{path} is missing or damaged, or was made on another PC. Put it back from a backup. "
            "Or move it away to get a new key, and tell whoever knows the old fingerprint."
        )
    return key


def key_for_any_pc(stored: bytes) -> bytes:
    """Returns a key file's contents as plain PEM, for a backup. Raises `ValueError`."""
    pem = _unseal(stored)
    if not pem.startswith(_PEM_START):
        raise ValueError
    return pem


def key_for_this_pc(from_backup: bytes) -> bytes:
    """Returns what to store of a backup's key. One that could not be read stays as it was."""
    return _seal(from_backup) if from_backup.startswith(_PEM_START) else from_backup


def _create_key(folder: DataFolder, path: Path) -> None:
    # filelock is slow to import, and a key is made only once.
    from filelock import FileLock

    disk = SystemDisk()
    protect(folder, disk)
    with FileLock(folder.run / "identity.lock"):
        if path.exists():
            return
        pem = Ed25519PrivateKey.generate().private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        save_atomically(disk, path, _seal(pem), is_secret=True)


if sys.platform == "win32":
    import pywintypes
    import win32crypt

    _UI_FORBIDDEN = 0x1
    # The key is encrypted for the whole PC, as the service and whoever exports are different users.
    _LOCAL_MACHINE = 0x4

    def _seal(data: bytes) -> bytes:
        flags = _UI_FORBIDDEN | _LOCAL_MACHINE
        return bytes(win32crypt.CryptProtectData(data, "punchlog", None, None, None, flags))

    def _unseal(data: bytes) -> bytes:
        try:
            return bytes(win32crypt.CryptUnprotectData(data, None, None, None, _UI_FORBIDDEN)[1])
        except pywintypes.error as error:
            raise ValueError from error

else:
    _seal = _unseal = bytes


def read_sealed(folder: DataFolder, disk: Disk, name: str) -> bytes | None:
    """Returns a sealed file's decrypted contents, or None if there is no such file."""
    path = folder.sealed(name)
    try:
        data = disk.read(path)
    except FileNotFoundError:
        return None
    nonce, ciphertext = data[:_NONCE_BYTES], data[_NONCE_BYTES:]
    try:
        return _cipher(folder, disk).decrypt(nonce, ciphertext, name.encode())
    except (InvalidTag, ValueError):
        raise UsageError(
            f"{path} is damaged, or belongs with another {KEY_FILE}. Put both back from a backup, "
            "or delete it and set that up again."
        ) from None


def write_sealed(folder: DataFolder, disk: Disk, name: str, data: bytes) -> None:
    """Encrypts `data`, and saves it atomically and durably."""
    if not disk.stat(folder.root / KEY_FILE):
        pc_key(folder)
    nonce = os.urandom(_NONCE_BYTES)
    sealed = nonce + _cipher(folder, disk).encrypt(nonce, data, name.encode())
    save_atomically(disk, folder.sealed(name), sealed)


def _cipher(folder: DataFolder, disk: Disk) -> ChaCha20Poly1305:
    """Returns the cipher for sealed files, whose key is derived from the folder's private key."""
    seed = read_key(folder, disk).private_bytes_raw()
    return ChaCha20Poly1305(hmac.digest(seed, b"punchlog sealed files", "sha256"))
