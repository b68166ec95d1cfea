"""A virtual PC with an old agent on it, and a service manager that runs that."""

import inspect
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import anyio
import httpx

from punchlog.adapters.data_folder.layout import DataFolder
from punchlog.adapters.handover import agent_file
from punchlog.adapters.handover.tool_config import SERVICE
from punchlog.adapters.os import services, trust
from punchlog.adapters.os.services import ServiceError, ServiceState
from punchlog.adapters.simulators.machine import SimulatedMachine
from punchlog.adapters.store.scan import Scan
from punchlog.events.facts import type_name
from punchlog.events.settings import HandoverSettings, Machine
from punchlog.pipeline.hub import service as hub_service
from punchlog.pipeline.hub.requests import SaveMachine, SetDestination
from punchlog.pipeline.pairing import loops
from punchlog.pipeline.runtime.requests import Adopt
from punchlog.pipeline.sending import sender as sending
from punchlog.pipeline.service import service
from punchlog.stages.features import handover
from tests.simulation.pc import WEBHOOK, Pc
from tests.simulation.virtual import Host, Site, run_virtually
from tests.simulators.frappe import FrappeSite
from tests.simulators.old_agent import SimulatedOldAgent
from tests.simulators.old_tool import OldTool
from tests.support.hub import URL, VirtualHub

MINUTE, HOUR = 60, 3600
# Half an hour of reading, and a check or two.
TO_THE_END = 42 * MINUTE
TOOL = Path("/home/reception/Downloads/sync-tool")
CONFIG = str(TOOL / "local_config.py")
AGENT_FILE = agent_file.agent_file_path(Path(), HandoverSettings())
SIGN_IN = {"username": "admin", "password": "old secret 1"}
STAFF = [str(number) for number in range(101, 111)]
# Hours pass in these tests, and polls that play no part in a takeover would be most of their cost.
SLOWED = (
    (loops, "OFFER_SECONDS", 600),
    (loops, "COMMANDS_SECONDS", HOUR),
    (loops, "HEARTBEAT_SECONDS", 240),
    (loops, "LIST_SECONDS", 900),
    (hub_service, "LISTING_SECONDS", 600),
    (hub_service, "ALERTS_SECONDS", 600),
    (sending, "SEND_SECONDS", 120),
    (service, "KEEP_TIME_SECONDS", 600),
    (service, "RETRY_SAVING_SECONDS", HOUR),
)


class Services:
    """One service. `at` is called around each change, so that a test can crash there."""

    def __init__(self, name, is_busy=lambda: False):
        self.name, self.is_busy = name, is_busy
        self.now, self.is_disabled = ServiceState.RUNNING, False
        self.refusal = None
        self.calls = []
        self.at = lambda step: None

    def state(self, name):
        if self.now is ServiceState.STOPPING and not self.is_busy():
            self.now = ServiceState.STOPPED
        return self.now if name == self.name else ServiceState.NOT_INSTALLED

    def stop(self, name, seconds):
        self._change(("stop", name, seconds), now=ServiceState.STOPPING)
        if self.state(name) is not ServiceState.STOPPED:
            raise ServiceError(f"The service {name} did not stop within {seconds} seconds.")

    def disable(self, name):
        self._change(("disable", name), is_disabled=True)

    def boot(self):
        if self.now is not ServiceState.NOT_INSTALLED:
            self.now = ServiceState.STOPPED if self.is_disabled else ServiceState.RUNNING

    def _change(self, call, **changes):
        assert call[1] == self.name
        if self.refusal == call[0]:
            raise ServiceError(f"Cannot {call[0]} the service: Access is denied.")
        self.at(f"before {call[0]}")
        self.calls.append(call)
        vars(self).update(changes)
        self.at(f"after {call[0]}")


class OldPc(Pc):
    """The settings editor locks a real file, so the data folder needs a real place."""

    def __init__(self, root, seed=0):
        super().__init__(seed, "Asia/Kolkata")
        self.folder = DataFolder(Path(root) / "data")
        self.folder.run.mkdir(parents=True)
        self.disk.make_folder(self.folder.run)
        self.services = Services(SERVICE)
        self.doubt = ""
        self.read_seconds = 3 * MINUTE
        self.runs_outside_service = False
        self.settings = {"machine": []}

    @contextmanager
    def as_the_host(self):
        with ExitStack() as patches:
            for change in (
                (services, "system_services", lambda: self.services),
                (trust, "distrust", lambda path: self.doubt),
                (Machine, "read_seconds", property(lambda machine: self.read_seconds)),
                *SLOWED,
            ):
                patches.enter_context(patch.object(*change))
            yield self

    async def serve(self, app):
        await super().serve(app, settings_seconds=MINUTE)

    def plug_in(self, brand="zkteco"):
        """A machine that is on the network, and in nobody's settings."""
        number = len(self.network.hosts) + 1
        machine = SimulatedMachine(f"SIM{number:010}", office_time=self.wall)
        self.network.hosts[f"10.0.0.{number}"] = Host(brand, machine)
        return f"10.0.0.{number}", machine

    @asynccontextmanager
    async def both_running(self):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self.keep_old_running)
            async with self.running():
                yield
            tasks.cancel_scope.cancel()

    def cut_power(self, fate=None):
        super().cut_power(fate)
        self.services.boot()

    def logged(self, serial=None):
        return [line.event for line in Scan(self.disk, self.folder.log_of(serial))]

    def steps(self):
        """The takeover's own events in the PC's log, less the waits."""
        ours = [each for each in self.logged() if type(each).__module__.endswith(".handover")]
        return [name for each in ours if (name := type_name(type(each))) != "handover_waiting"]

    async def view(self, function):
        async def look(app):
            return function(app.office(is_running=self.service is not None))

        return await self._with_app(look)

    async def waits(self):
        return [w["kind"] for each in await self.view(handover.progress) for w in each["waits"]]

    async def stage(self):
        return (await self.view(handover.progress))[0]["stage"]

    async def words(self):
        return "\n".join(await self.view(handover.lines))


class ToolPc(OldPc):
    """Frappe's tool reads two machines here. The site's zone is not the machines'."""

    def __init__(self, root, seed=0):
        super().__init__(root, seed)
        self.site = FrappeSite(zone="Asia/Dubai", now=self.clock.true_utc, commit_seconds=0.5)
        self.network.sites["hr.test"] = Site(self.site.hire(*STAFF))
        self.tool = OldTool(self.site, self.wall, self.clock.pc_zone, self._save)
        self.services.is_busy = lambda: self.tool.is_in_round
        self.door, self.gate = self.add("door", "AUTO"), self.add("gate", "IN")
        self._round = anyio.CancelScope()

    def add(self, label, direction):
        host, machine = self.plug_in()
        self.tool.add(label, host, machine, punch_direction=direction)
        return machine

    def configure_tool(self, **settings):
        self.tool.settings |= settings
        self.tool.save_config()

    def _save(self, name, data):
        self.disk.remove(TOOL / name) if data is None else self.disk.put(TOOL / name, data)

    async def adopt(self, **options):
        preview = await self.ask(Adopt(CONFIG, **options))
        assert preview.data, preview
        return await self.ask(Adopt(CONFIG, preview.data["sha256"], **options))

    def cut_power(self, fate=None):
        super().cut_power(fate)
        self._round.cancel()

    async def keep_old_running(self):
        while True:
            runs = self.runs_outside_service or self.services.now is ServiceState.RUNNING
            if runs and self.tool.is_due:
                with anyio.CancelScope() as self._round:
                    await self.tool.make_round()
            await anyio.sleep(30)

    def sent_by_us(self):
        """The tool does not ask for English."""
        ids = {person["name"]: device_id for device_id, person in self.site.employees.items()}
        ours = [c for each in self.site.requests if "_lang" in each.values for c in each.check_ins]
        return [ids[c["employee"]] if "employee" in c else c["employee_field_value"] for c in ours]

    def at_site(self):
        return sorted(staff for staff, _, _ in self.site.stored())


class AgentPc(OldPc):
    """The installed agent reads two machines here, which the hub knows only by their serials."""

    def __init__(self, root, seed=0):
        super().__init__(root, seed)
        self.hub, self.agent = VirtualHub(seed), SimulatedOldAgent(URL)
        self.services = Services(agent_file.SERVICE)
        self.door, self.gate = self.add("zkteco", comm_key=4321), self.add("hikvision", **SIGN_IN)
        self.door.password, self.gate.password = "4321", SIGN_IN["password"]

    def add(self, brand, **more):
        host, machine = self.plug_in(brand)
        self.agent.add(machine, host, brand, **more)
        self.save_agent()
        return machine

    def save_agent(self):
        self.disk.put(AGENT_FILE, self.agent.settings_file())

    async def enrol(self, *, confirm=True):
        branch = await self.hub.add_branch()
        for entry in self.agent.entries[:2]:
            values = {"serial": entry["serial"], "brand": entry["vendor"], "branch": branch}
            await self.hub.do(SaveMachine(values))
        await self.hub.do(SetDestination("Acme", WEBHOOK))
        self.connector = await self.hub.join(self, confirm=confirm)

    async def keep_old_running(self):
        async with self.hub.client() as client:
            while True:
                if self.runs_outside_service or self.services.now is ServiceState.RUNNING:
                    self.agent.read()
                    with suppress(httpx.TransportError):
                        await self.agent.report(client)
                await anyio.sleep(2 * MINUTE)

    def at_payroll(self):
        return sorted(punch["staff"] for punch in self.hub.payroll.receiver.punches())


def on_an_old_pc(kind):
    """The test's first argument is a new PC of that kind."""

    def decorate(test):
        @wraps(test)
        def run(**fixtures):
            async def main():
                with TemporaryDirectory() as root, kind(root).as_the_host() as pc:
                    await test(pc, **fixtures)

            run_virtually(main)

        signature = inspect.signature(test)
        run.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
        del run.__wrapped__
        return run

    return decorate
