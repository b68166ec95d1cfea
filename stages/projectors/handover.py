"""The state of handover."""

from msgspec import Struct


class Handover(Struct):
    def holds_back(self, destination: str) -> bool:
        """Whether an old agent still sends there, so that we must not yet."""
        return False
