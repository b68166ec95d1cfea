"""The old agents that report to the hub."""

from msgspec import Struct


class LegacyAgents(Struct):
    pass
