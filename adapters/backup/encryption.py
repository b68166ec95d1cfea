"""Encrypts a backup under a passphrase, as a stream.

A file is `MAGIC`, a salt, and a Cobblestone-128 message (C2SP's chunked encryption, which detects
any change, reordering or truncation). Its key is Argon2id of the passphrase, and its context is the
magic and the salt. Argon2's costs are fixed by the format, so that no file can choose them.
"""

import io
import os
import unicodedata
from collections.abc import Callable
from typing import IO, Any

from cryptography.cobblestone import Cobblestone128Decryptor, Cobblestone128Encryptor
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from msgspec import Struct

from punchlog.events.backup import PASSPHRASE_LENGTH_MIN
from punchlog.events.failures import PunchlogError, UsageError
from punchlog.events.problems import at_field

MAGIC_OF_ANY_FORMAT = b"punchlog backup "
MAGIC = MAGIC_OF_ANY_FORMAT + b"1\n"
SALT_BYTES = 16
PIECE_BYTES = 1024 * 1024
# Cobblestone begins with a salt and a commitment, which alone show whether the key is right.
_KEY_CHECK_BYTES = 56
DAMAGED = "That backup is damaged or incomplete. Copy it again, or use another."


class BackupKey(Struct, frozen=True):
    """The key that a passphrase gives with one salt. It may encrypt any number of backups."""

    salt: bytes
    key: bytes

    def __repr__(self) -> str:
        return "BackupKey()"


def new_key(passphrase: str) -> BackupKey:
    """Returns a key with a new salt. Raises `UsageError` if the passphrase is too short."""
    if len(passphrase.strip()) < PASSPHRASE_LENGTH_MIN:
        rule = f"The passphrase needs at least {PASSPHRASE_LENGTH_MIN} characters."
        raise UsageError(at_field("passphrase", f"{rule} Four unrelated words make a good one."))
    return _derive(passphrase, os.urandom(SALT_BYTES))


def _derive(passphrase: str, salt: bytes) -> BackupKey:
    # Another system's keyboard may compose an accent differently, and a pasted space is invisible.
    typed = unicodedata.normalize("NFKC", passphrase).strip().encode(errors="surrogatepass")
    # These are the costs that RFC 9106 recommends where memory is limited.
    argon2 = Argon2id(salt=salt, length=16, iterations=3, lanes=4, memory_cost=64 * 1024)
    return BackupKey(salt, argon2.derive(typed))


class EncryptingWriter:
    """Passes what is written to `output`, encrypted, in large pieces. `finish` ends the file."""

    def __init__(self, key: BackupKey, output: Callable[[bytes], None]) -> None:
        self._output = output
        self._encryptor = Cobblestone128Encryptor(key.key, MAGIC + key.salt)
        self._waiting = bytearray(MAGIC + key.salt)

    def write(self, data: bytes) -> int:
        self._waiting += self._encryptor.update(data)
        if len(self._waiting) >= PIECE_BYTES:
            self.flush()
        return len(data)

    def flush(self) -> None:
        piece, self._waiting = bytes(self._waiting), bytearray()
        self._output(piece)

    def finish(self) -> None:
        self._waiting += self._encryptor.finalize()
        self.flush()


class DecryptingReader(io.RawIOBase):
    """Gives only bytes that are authentic. The file is whole only if it is read to its end."""

    def __init__(self, file: IO[bytes], passphrase: str) -> None:
        """Raises `UsageError` if this is no backup, or if the passphrase is wrong."""
        header = file.read(len(MAGIC) + SALT_BYTES)
        if not header.startswith(MAGIC_OF_ANY_FORMAT):
            raise UsageError(at_field("file", "That file is not a punchlog backup."))
        if len(key_check := file.read(_KEY_CHECK_BYTES)) < _KEY_CHECK_BYTES:
            raise PunchlogError(DAMAGED)
        if not header.startswith(MAGIC):
            raise UsageError(at_field("file", "A newer punchlog made that backup. Install that."))
        self._decryptor = Cobblestone128Decryptor(
            _derive(passphrase, header[len(MAGIC) :]).key, header
        )
        try:
            self._ready = memoryview(self._decryptor.update(key_check))
        except InvalidTag:
            wrong = "That is not this backup's passphrase, or the file's beginning is damaged."
            raise UsageError(at_field("passphrase", wrong)) from None
        self._file, self._has_ended = file, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (self._ready or self._has_ended):
            piece = self._file.read(PIECE_BYTES)
            try:
                plain = self._decryptor.update(piece) if piece else self._decryptor.finalize()
            except InvalidTag:
                raise PunchlogError(DAMAGED) from None
            self._ready, self._has_ended = memoryview(plain), not piece
        size = min(len(buffer), len(self._ready))
        buffer[:size], self._ready = self._ready[:size], self._ready[size:]
        return size
