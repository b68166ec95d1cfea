"""The hub of a simulated office that has one, and the loops that are slowed to keep a run quick."""

from unittest.mock import patch

import anyio
import httpx

from punchlog.adapters.simulators import adms
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub import service as hub_service
from punchlog.pipeline.pairing import loops
from punchlog.pipeline.sending import sender as sending
from punchlog.pipeline.service import service
from punchlog.stages.hub.attention import attention
from punchlog.stages.ingest.waiting import Selection
from tests.simulation.pc import WEBHOOK
from tests.support.hub import OWNER, VirtualHub


def slower_loops(patches):
    for module, seconds in (
        (loops, {"COMMANDS": 3600, "HEARTBEAT": 480, "LIST": 3600, "OFFER": 600}),
        (hub_service, {"ALERTS": 7200, "LISTING": 1800, "KEYS": 7200}),
        (sending, {"SEND": 120}),
        (service, {"NOTE_ENDS": 300}),
    ):
        values = {f"{name}_SECONDS": value for name, value in seconds.items()}
        patches.enter_context(patch.multiple(module, **values))


def _kind_of(attention):
    """As a PC would call it."""
    return attention.detail if attention.kind == "machine_problem" else attention.kind


class Provider:
    def __init__(self, office):
        self._office = office
        self.hub = VirtualHub(office.seed)
        self.hub.clock.epoch, self.hub.clock.pc_zone = (
            office.pc.clock.epoch,
            office.pc.clock.pc_zone,
        )
        self.direct = set()
        self.off_until = 0
        self._company = ""

    @property
    def is_up(self):
        return self.hub.service is not None

    async def open(self):
        self._office.tasks.start_soon(self._keep_running)
        await anyio.sleep(1)
        branch = await self.hub.add_branch(zone=self.hub.clock.pc_zone)
        other = self._office.other_payroll
        await self.hub.do(requests.SetDestination("Acme", other.table if other else WEBHOOK))
        await self.hub.join(self._office.pc, branch)
        self._company = self.hub.company().folder

    async def add_direct(self, machine):
        self.direct.add(machine.serial)
        table = {"serial": machine.serial, "brand": "adms", "path": "direct"}
        await self.hub.do(requests.SaveMachine(table))

    def home(self):
        return self.hub.disk, self._company

    async def stop(self, seconds):
        """By a power cut. Returns once it is down."""
        self.off_until = anyio.current_time() + seconds
        self._stops.set()
        await anyio.sleep(1)

    async def _keep_running(self):
        while True:
            self._stops = anyio.Event()
            self._office.forget_loaded(is_direct=True)
            async with self.hub.running():
                await self._stops.wait()
                self.hub.kill()
            self._office.model.process_ended(self.hub.payroll.seconds + 30)
            self.hub.disk.lose_power(self.hub.random)
            self.hub.clock.boots += 1
            while anyio.current_time() < self.off_until:
                await anyio.sleep(min(self.off_until - anyio.current_time(), 600))

    async def push(self, request):
        try:
            async with self.hub.client() as client:
                length = {"content-length": str(len(request.body))}
                got = await client.request(
                    request.method, request.target, content=request.body, headers=length
                )
        except httpx.TransportError:
            return None
        return adms.ServerReply(got.status_code, got.content, got.headers.get("date"))

    async def rows(self, serial):
        log = self.hub.company().log_of(serial)
        return [(p, state) async for rows in log.recorded(Selection()) for _, p, state in rows]

    async def waiting(self):
        """Serial -> the punches that are parked on the hub."""
        return {
            serial: [punch for punch, state in await self.rows(serial) if state == "parked"]
            for serial in list(self.hub.company().journals)
        }

    def problems(self):
        """What the hub has to add to the PC's own. It is right to flag a PC's restored log."""
        return [
            {"kind": _kind_of(each), "machine": each.machine, "message": each.text}
            for each in attention(self.hub.hub.overview(OWNER))
            if each.kind not in ("pc_problem", "log_flagged")
            and (each.kind != "held" or each.machine in self.direct)
        ]
