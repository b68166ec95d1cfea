"""Uploads fingers to a ZKTeco, many at a time.

    Request                          Meaning
    RELEASE_TABLE                    Empty the machine's buffer
    DATA_FOLLOWS (size)
    DATA, for each 1,024 bytes
    WRITE_UPLOAD or WRITE_FINGER     Store what is in the buffer

A piece has no number, so one that was sent twice would shift every later byte and spoil the
templates. When an answer is lost over UDP, the upload therefore starts again, with fewer fingers.
"""

import struct
from collections.abc import Sequence

from punchlog.adapters.machines.zkteco.session import (
    DATA,
    DATA_FOLLOWS,
    DONE,
    RELEASE_TABLE,
    UDP_TRIES,
    CommandRefused,
    ZktecoSession,
)
from punchlog.adapters.machines.zkteco.user_records import DURESS, upload_buffer
from punchlog.events.machine_users import Template

WRITE_FINGER = 87
WRITE_UPLOAD = 110
_UPLOAD_ARGUMENTS = bytes.fromhex("0c00000000000800")
PIECE_BYTES = 1024
_WHAT = "to store fingers"


def upload_fingers(session: ZktecoSession, fingers: Sequence[tuple[bytes, Template]]) -> None:
    """Writes ordinary fingers, and with each its person's record."""
    if len(fingers) == 1:
        _upload_with_retries(session, upload_buffer(fingers), WRITE_UPLOAD, _UPLOAD_ARGUMENTS)
        return
    try:
        _upload(session, upload_buffer(fingers), WRITE_UPLOAD, _UPLOAD_ARGUMENTS, UDP_TRIES[1])
    except TimeoutError:
        if session.tcp:
            raise
        upload_fingers(session, fingers[: len(fingers) // 2])
        upload_fingers(session, fingers[len(fingers) // 2 :])


def upload_duress_finger(session: ZktecoSession, slot: int, finger: Template) -> None:
    """Writes one finger with its duress flag, for which a bulk upload has no place."""
    arguments = struct.pack("<HBBH", slot, finger.index, DURESS, len(finger.data))
    _upload_with_retries(session, finger.data, WRITE_FINGER, arguments)


def _upload_with_retries(session: ZktecoSession, data: bytes, command: int, body: bytes) -> None:
    for share in (1.0,) if session.tcp else UDP_TRIES:
        try:
            return _upload(session, data, command, body, share)
        except TimeoutError:
            continue
    raise TimeoutError


def _upload(
    session: ZktecoSession, data: bytes, command: int, body: bytes, udp_share: float
) -> None:
    session.ask(RELEASE_TABLE)
    session.order(_WHAT, DATA_FOLLOWS, len(data).to_bytes(4, "little"))
    share = 1 if session.tcp else udp_share
    for at in range(0, len(data), PIECE_BYTES):
        code = session.ask_once(DATA, data[at : at + PIECE_BYTES], share=share).code
        if code != DONE:
            raise CommandRefused(_WHAT, code)
    session.order(_WHAT, command, body)
