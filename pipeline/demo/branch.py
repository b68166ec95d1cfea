"""One office of the demo's fleet: simulated machines, and a real connector that reads them."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from random import Random
from zoneinfo import ZoneInfo

from punchlog.adapters.data_folder import ipc
from punchlog.adapters.data_folder.layout import DataFolder, protect
from punchlog.adapters.simulators.machine import SimulatedMachine, simulator
from punchlog.events.failures import PunchlogError
from punchlog.events.ports import Clock
from punchlog.pipeline.actions.perform import perform
from punchlog.pipeline.app import App, open_app
from punchlog.pipeline.demo.people import MadePunch, shift_punches
from punchlog.pipeline.pairing.loops import HeartbeatReporter
from punchlog.pipeline.platform_link import open_link
from punchlog.pipeline.runtime.logs import World
from punchlog.pipeline.runtime.requests import ActionRequest, Backfill, Result, Sync

HISTORY_DAYS = 14
READ_SECONDS = 3
PASSWORD = "4321"


@dataclass
class SimulatedBranch:
    """One branch of the hub demo, with its simulated machines and their staff."""

    company: str
    name: str
    pc_name: str
    # A machine's name -> its brand.
    brands: dict[str, str]
    people: int
    machines: list[SimulatedMachine] = field(default_factory=list)

    def install(self, stack: ExitStack, number: int, clock: Clock) -> list[dict[str, object]]:
        """Starts the branch's simulated machines, and returns each one's settings."""
        zone, tables = ZoneInfo(clock.zone()), []
        for index, (name, brand) in enumerate(self.brands.items()):
            staff = range(1000 * number + index + 1, 1000 * number + self.people, len(self.brands))
            machine = SimulatedMachine(
                f"SIM{brand[:2].upper()}{number:04}{index + 1:04}",
                password=PASSWORD,
                users={str(each): f"Staff {each}" for each in staff},
                office_time=lambda: clock.utc().astimezone(zone).replace(tzinfo=None),
            )
            _add_history(machine)
            self.machines.append(machine)
            port = stack.enter_context(simulator(brand).serve(machine))
            table = {"name": name, "brand": brand, "serial": machine.serial, "password": PASSWORD}
            tables.append(table | {"host": "127.0.0.1", "port": port, "read_every": READ_SECONDS})
        return tables

    def punch(self, random: Random) -> None:
        """Has a random person punch on a random machine of the branch."""
        machine = random.choice(self.machines)
        machine.punch(random.choice(list(machine.users)), status=int(machine.clock().hour > 12))


def _add_history(machine: SimulatedMachine) -> None:
    """Gives a machine its history: most people work on weekdays, and fewer at weekends."""
    random, now = Random(machine.serial), machine.clock()
    today = now.replace(hour=0, minute=0, second=0)
    made: list[MadePunch] = []
    for back in range(HISTORY_DAYS):
        weekday = (today - timedelta(days=back)).weekday()
        share = {5: 0.55, 6: 0.2}.get(weekday, Random(back).uniform(0.8, 0.98))
        for person, staff in enumerate(machine.users):
            if random.random() < share:
                punches = shift_punches(person, today, back, random)
                made += [(time, staff, status) for time, status in punches]
    for time, staff, status in sorted(made):
        if time < now:
            machine.punch(staff, time, status)


@asynccontextmanager
async def open_pc_app(folder: DataFolder, world: World) -> AsyncIterator[App]:
    """Opens a simulated PC's application, and marks its service as running."""
    protect(folder, world.disk)
    async with open_app(folder, world) as app:
        ipc.announce(folder, 0, 0, {})
        yield app


async def perform_or_fail(app: App, request: ActionRequest) -> Result:
    result = await perform(app, request)
    if problem := result.usage_error or " ".join(result.problems):
        raise PunchlogError(f"The demo could not set up an office. {problem}")
    return result


async def bring_in_history(app: App) -> None:
    await perform_or_fail(app, Sync(by="the demo"))
    first_day = str(app.time.utc().date() - timedelta(days=HISTORY_DAYS + 1))
    for machine in app.settings.machines:
        await perform_or_fail(app, Backfill(machine.serial, first_day, "", by="the demo"))


async def send_heartbeat(app: App) -> None:
    """Sends a heartbeat now, as the next regular one could take up to a minute."""
    async with open_link(app) as link:
        await HeartbeatReporter(link).beat()
