"""Brings a machine's punches into the log before something is done that could erase them."""

from punchlog.events.settings import Machine
from punchlog.pipeline.reading.read import read_machine
from punchlog.pipeline.runtime.logs import MachineSet


async def collect_punches(machines: MachineSet, machine: Machine) -> None:
    """Reads a machine, so that removing a person from it loses no punch. Raises `Failure`."""
    await read_machine(machines, machine)
