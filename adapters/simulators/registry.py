"""Which simulator imitates which brand."""

from contextlib import AbstractContextManager
from importlib import import_module
from typing import Protocol, cast

from punchlog.adapters.simulators.machine import SimulatedMachine

BRANDS = ("zkteco", "hikvision", "dahua", "adms", "sintech")


class Simulator(Protocol):
    """What the module `simulators.<brand>` provides."""

    # Switch -> what it does.
    FAULTS: dict[str, str]

    def serve(self, machine: SimulatedMachine, port: int = 0) -> AbstractContextManager[int]:
        """Run on loopback, on background threads, and yield the port.

        A machine that is read listens on `port` (0 picks one). A machine that pushes calls it.
        """


def simulator(brand: str) -> Simulator:
    return cast(Simulator, import_module(f"{__package__}.{brand}"))
