"""The state of shifts."""

from msgspec import Struct


class Shifts(Struct):
    pass
