"""The state of pairing."""

from msgspec import Struct


class Pairing(Struct):
    pass
