"""The demo: a morning at a simulated office, with an outage, a kill and a timesheet."""

import subprocess
import sys
import time
from base64 import b64encode
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from secrets import token_bytes
from tempfile import TemporaryDirectory
from typing import Any

import tomlkit

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.simulators import receiver
from punchlog.adapters.simulators.machine import SimulatedMachine, simulator
from punchlog.adapters.simulators.receiver import SimulatedResponse
from punchlog.events.brands import PUSHING_BRANDS
from punchlog.events.clock import DAY
from punchlog.events.failures import PunchlogError
from punchlog.events.timesheet import TimesheetDay
from punchlog.events.words import spaced
from punchlog.pipeline.actions.submit import submit
from punchlog.pipeline.demo.people import staffed_machine
from punchlog.pipeline.demo.ports import free_port
from punchlog.pipeline.hub.missing import folder_timesheet
from punchlog.pipeline.people.requests import AddPunch
from punchlog.pipeline.queries.store import ReadOnlyStore
from punchlog.pipeline.runtime.requests import ActionRequest, Backfill
from punchlog.stages.status.summary import status
from punchlog.stages.timesheet.query import TimesheetQuery

MACHINE_NAMES = {
    "zkteco": "Front door",
    "hikvision": "Warehouse",
    "dahua": "Workshop",
    "adms": "Canteen",
    "sintech": "Gate",
}
PEOPLE = 40
# Five days of punches, which are all on the first machine.
HISTORY_PUNCHES = 5 * 2 * PEOPLE
# The timesheet is shown for this many people.
PEOPLE_SHOWN = 5
WAIT_SECONDS = 60
LAST_LINES = 10
# A machine's serial, a staff number and a time.
MadePunch = tuple[str, str, str]


class SimulatedOffice:
    """Runs the demo's machines, payroll receiver and service, and tracks the punches made."""

    def __init__(self, stack: ExitStack, root: Path) -> None:
        self.root = root
        self.payroll = stack.enter_context(receiver.serve(receiver.Receiver()))
        self.made: list[MadePunch] = []
        self.added: list[MadePunch] = []
        self.machines: list[SimulatedMachine] = []
        self._console = root / "console.txt"
        self._service: subprocess.Popen[bytes] | None = None
        relays = {"adms": free_port(), "sintech": free_port()}
        tables = [self._install(stack, brand, relays.get(brand, 0)) for brand in MACHINE_NAMES]
        secret = "whsec_" + b64encode(token_bytes(32)).decode()
        settings = {
            "destination": {"kind": "webhook", "url": self.payroll.url, "secret": secret},
            "relays": {"bind": "127.0.0.1"} | {f"{b}_port": port for b, port in relays.items()},
            "machine": tables,
        }
        (root / "punchlog.toml").write_text(tomlkit.dumps(settings), "utf-8")
        stack.callback(self.kill_service)

    def _install(self, stack: ExitStack, brand: str, relay_port: int) -> dict[str, object]:
        history = 0 if self.machines else HISTORY_PUNCHES
        machine = staffed_machine(brand, people=PEOPLE, punches=history)
        machine.password = "" if brand in PUSHING_BRANDS else "4321"
        self.machines.append(machine)
        port = stack.enter_context(simulator(brand).serve(machine, relay_port))
        name = MACHINE_NAMES[brand]
        table: dict[str, object] = {"name": name, "brand": brand, "serial": machine.serial}
        if brand not in PUSHING_BRANDS:
            table |= {"host": "127.0.0.1", "port": port, "password": "4321", "read_every": 1}
        return table

    def start_service(self) -> None:
        command = [sys.executable, "-m", "punchlog.pipeline", "--data", str(self.root), "run"]
        with self._console.open("ab") as console:
            self._service = subprocess.Popen(command, stderr=console)

    def wait_for(
        self, what: str, is_done: Callable[[], object], seconds: float = WAIT_SECONDS
    ) -> None:
        deadline = time.monotonic() + seconds
        while not is_done():
            if time.monotonic() > deadline:
                last_lines = self._console.read_text(errors="replace").splitlines()[-LAST_LINES:]
                gave_up = f"The demo waited {seconds} s for {what}, and gave up. The service said:"
                raise PunchlogError("\n  ".join([gave_up, *last_lines]))
            time.sleep(0.1)

    def kill_service(self) -> None:
        if self._service:
            self._service.kill()
            self._service.wait()

    def punch(self, people: range) -> int:
        """Has that range of each machine's users punch once, and returns the number of punches."""
        for machine in self.machines:
            for staff in list(machine.users)[people.start : people.stop]:
                record = machine.punch(staff)
                self.made.append((machine.serial, staff, record.time.isoformat()))
        return len(people) * len(self.machines)

    def submit(self, request: ActionRequest) -> None:
        """Has the service do what a command would ask of it."""
        result = submit(DataFolder(self.root), request, lambda doing, done, total: None)
        if problem := result.usage_error or " ".join(result.problems):
            raise PunchlogError(f"The demo could not go on. {problem}")

    def received(self) -> Counter[MadePunch]:
        """Counts how often the simulated payroll has received each punch."""
        return Counter((p["machine"], p["staff"], p["time"][:19]) for p in self.payroll.punches())


def run_demo(
    say: Callable[[str], None],
    status_text: Callable[[dict[str, Any]], str],
    days_text: Callable[[list[TimesheetDay]], str],
) -> bool:
    """Runs the demo, prints its counts, and returns whether each punch arrived exactly once."""
    with TemporaryDirectory(prefix="punchlog-demo-") as root, ExitStack() as stack:
        office = SimulatedOffice(stack, Path(root).resolve())
        _morning(office, say)
        _timesheet(office, say, days_text)
        say(f"\n{status_text(_status(office))}\n")
    received, sent = office.received(), office.made + office.added
    lost = sum(each not in received for each in sent)
    doubled = received.total() - len(received)
    say("Counted at the machines, and at the payroll system:")
    say(f"  punched    {len(office.made)}\n  added      {len(office.added)}")
    say(f"  delivered  {len(received)}\n  lost       {lost}\n  doubled    {doubled}")
    return sorted(received.elements()) == sorted(sent)


def _total(office: SimulatedOffice, key: str) -> int:
    return sum(machine[key] for machine in _status(office)["machines"])


def _wait_for_deliveries(office: SimulatedOffice) -> None:
    # If the punches do not all arrive, the counts at the end say so.
    with suppress(PunchlogError):
        expected = len(office.made) + len(office.added)
        office.wait_for("the rest", lambda: _total(office, "delivered") == expected)


def _status(office: SimulatedOffice) -> dict[str, Any]:
    """Returns the simulated office's status, as `status --json` gives it."""
    return status(ReadOnlyStore(DataFolder(office.root)).office())


def _morning(office: SimulatedOffice, say: Callable[[str], None]) -> None:
    """Plays the demo's story, and tells each step through `say`."""
    total = partial(_total, office)
    brands = ", ".join(MACHINE_NAMES)
    say(f"A simulated office on this PC, with a machine of each brand: {brands}.\n")
    office.start_service()
    # A Sintech terminal is not heard from until someone punches.
    office.wait_for(
        "the first reads", lambda: all(m["last_read"] for m in _status(office)["machines"][:-1])
    )
    say(f"1. The service starts. It leaves the {total('older')} older punches where they are.")

    made = office.punch(range(10))
    office.wait_for("the first deliveries", lambda: total("delivered") == made)
    say(f"2. People make {made} punches, and payroll receives {len(office.received())}.")

    office.payroll.answer = lambda call: SimulatedResponse(503)
    made = office.punch(range(10, 20))
    office.wait_for("the queue to fill", lambda: total("recorded") == len(office.made))
    say(f"3. Payroll goes down. People make {made} punches, and {total('queued')} wait on disk.")

    office.kill_service()
    say(f"4. The service is killed. People make {office.punch(range(20, 30))} more punches.")

    office.payroll.answer = lambda call: SimulatedResponse()
    office.start_service()
    say("5. The service starts again, and payroll comes back.")


def _timesheet(
    office: SimulatedOffice,
    say: Callable[[str], None],
    days_text: Callable[[list[TimesheetDay]], str],
) -> None:
    """Brings in the older punches, shows two days' timesheet, and adds a forgotten punch."""
    door = office.machines[0]
    older = door.records[:HISTORY_PUNCHES]
    office.submit(Backfill(door.serial, str(older[0].time.date()), "", True, by="the demo"))
    office.made += [(door.serial, each.staff, each.time.isoformat()) for each in older]
    # These are counted from the latest punch, as midnight may have passed since the demo began.
    first_day, last_day = (str(older[-1].time.date() - back * DAY) for back in (2, 1))
    query = TimesheetQuery(first_day=first_day, last_day=last_day, serial=door.serial)
    shown = list(door.users)[:PEOPLE_SHOWN]

    def days() -> list[TimesheetDay]:
        _wait_for_deliveries(office)
        sheet = folder_timesheet(ReadOnlyStore(DataFolder(office.root)), query).read()
        return [each for each in sheet.days if each.staff in shown]

    before = days()
    say("6. HR brings in the older punches, and opens their timesheet. One person works nights:")
    say(f"\n{days_text(before)}\n")
    forgot = next(each for each in before if not each.last)
    time = f"{forgot.day}T17:00:00"
    reason = "Forgot to punch out"
    office.submit(AddPunch(forgot.person, spaced(time), reason, door.serial, by="the demo"))
    office.added.append((door.serial, forgot.staff, time))
    say(f"7. {forgot.name} forgot to punch out. HR adds the punch, and it goes to payroll too:")
    say("\n" + days_text([each for each in days() if "added" in each.notes]))
