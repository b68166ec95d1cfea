"""The state of updates."""

from msgspec import Struct


class Updates(Struct):
    pass
