"""The state of whereabouts."""

from msgspec import Struct


class Whereabouts(Struct):
    pass
