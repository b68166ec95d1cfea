"""What simulated machines share, whatever their protocol, and where each brand's simulator is."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from importlib import import_module
from typing import NamedTuple, Protocol, TypeVar, cast

T = TypeVar("T")

BRANDS = ("zkteco", "hikvision", "dahua", "adms", "sintech")
IDLE_SECONDS = 0.02


class SimulatedRecord(NamedTuple):
    # Counts every record that the machine has made, from 1.
    number: int
    staff: str
    time: datetime
    status: int
    verify: int


@dataclass
class SimulatedMachine:
    """A machine's clock, users and log, which any brand's simulator can serve."""

    serial: str = "SIM0000000001"
    username: str = "admin"
    password: str = ""
    # Staff number -> name.
    users: dict[str, str] = field(default_factory=dict)
    # The faults that are switched on. Each brand's simulator lists its own in `FAULTS`.
    faults: set[str] = field(default_factory=set)
    capacity: int = 100_000
    # The office's true wall clock, with no zone.
    office_time: Callable[[], datetime] = datetime.now
    clock_error: timedelta = timedelta()
    records: list[SimulatedRecord] = field(default_factory=list)
    records_made: int = 0

    def clock(self) -> datetime:
        return (self.office_time() + self.clock_error).replace(microsecond=0)

    def set_clock(self, wall: datetime) -> None:
        self.clock_error = wall - self.office_time()

    def punch(
        self, staff: str, time: datetime | None = None, status: int = 0, verify: int = 1
    ) -> SimulatedRecord:
        """Adds a record. A full log drops its oldest, so its count stays the same."""
        self.records_made += 1
        record = SimulatedRecord(self.records_made, staff, time or self.clock(), status, verify)
        self.records.append(record)
        del self.records[: -self.capacity]
        return record

    def clear(self) -> None:
        """Empties the machine's log."""
        self.records.clear()


class Simulator(Protocol):
    """What the module `simulators.<brand>` provides."""

    # Each fault that can be switched on -> what it does.
    FAULTS: dict[str, str]

    def serve(self, machine: SimulatedMachine, port: int = 0) -> AbstractContextManager[int]:
        """Runs the machine on loopback, on background threads, and yields the port.

        A machine that is read listens on `port` (0 picks one). A machine that pushes connects to
        it.
        """


def simulator(brand: str) -> Simulator:
    """Returns the module that simulates a brand."""
    return cast(Simulator, import_module(f"{__package__}.{brand}"))


def records_after(machine: SimulatedMachine, number: int, count: int) -> list[SimulatedRecord]:
    """Returns the oldest `count` records after record `number` that the log still holds."""
    if machine.records_made <= number:
        return []
    # Copy the log in one slice, since another thread may be adding to it. The margin lets the slice
    # start too early, but never too late.
    recent = machine.records[-(machine.records_made - number + 1000) :]
    return [record for record in recent if record.number > number][:count]


@contextmanager
def repeat_in_background(step: Callable[[], bool]) -> Iterator[None]:
    """Repeats `step` on a background thread, and pauses whenever it had nothing to send."""
    stopped = threading.Event()

    def run() -> None:
        while not stopped.is_set():
            if not step():
                stopped.wait(IDLE_SECONDS)

    thread = threading.Thread(target=run, name="simulated machine", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def one_per_machine(make: Callable[[], T]) -> Callable[[SimulatedMachine], T]:
    """Returns a function that gives a brand's own state for a machine, made at its first use."""
    made: dict[int, T] = {}

    def of(machine: SimulatedMachine) -> T:
        if id(machine) not in made:
            made[id(machine)] = make()
            weakref.finalize(machine, made.pop, id(machine))
        return made[id(machine)]

    return of
