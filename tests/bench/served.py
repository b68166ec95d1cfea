"""A copy of one of the benchmarks' offices, with machines and a webhook that answer."""

from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

from punchlog.adapters.simulators import receiver, zkteco
from punchlog.adapters.simulators.machine import SimulatedMachine
from tests.bench.long_logs import ZONE
from tests.bench.offices import KEPT_IN
from tests.support.cli import webhook


@contextmanager
def a_served_copy(office):
    """Yields the copy, and its machines, which hold no punches."""
    made = office.made()
    with ExitStack() as stack:
        copy = made.copy(Path(stack.enter_context(TemporaryDirectory(dir=KEPT_IN)), "data"))
        machines = [SimulatedMachine(serial, office_time=_office_time) for serial in copy.serials]
        ports = [stack.enter_context(zkteco.serve(machine)) for machine in machines]
        copy.configure(ports, webhook(stack.enter_context(receiver.serve(receiver.Receiver()))))
        yield copy, machines


def _office_time():
    return datetime.now(ZoneInfo(ZONE)).replace(tzinfo=None)
