"""A virtual PC with one machine, which delivers to one of the payrolls."""

from contextlib import asynccontextmanager

import anyio

from punchlog.pipeline.runtime.requests import Reconcile, Resend, ResolvePunches, Sync
from punchlog.stages.ingest.waiting import Selection
from tests.support.payrolls import PAYROLLS

RETRY = ResolvePunches("parked", Selection())
RESEND = Resend(Selection())
FIX = Reconcile(Selection(), fix=True)


class Delivery:
    def __init__(self, pc, payroll):
        self.pc, self.payroll = pc, payroll
        pc.settings["destination"] = payroll.table
        self.machine = pc.install()

    def configure(self, **settings):
        """A setting of None is taken out."""
        table = self.pc.settings["destination"] | settings
        self.pc.settings["destination"] = {k: v for k, v in table.items() if v is not None}
        self.pc.save_settings()

    async def punch(self, *staff, **options):
        self.payroll.expect(*staff)
        for each in staff:
            self.machine.punch(each, **options)
            await anyio.sleep(1)

    async def sync(self, *staff, **options):
        """Makes punches, and runs `sync` in a process of its own."""
        await self.punch(*staff, **options)
        return await self.pc.ask(Sync())

    def people(self):
        return sorted(row["staff"] for row in self.payroll.rows())

    async def states(self):
        return {punch.staff: state for punch, state in await self.pc.rows(self.machine.serial)}

    async def parked(self):
        """Staff number -> the code with which its punch is parked."""

        async def look(app):
            runs = app.journals[self.machine.serial].state.ledger.parked.unpacked()
            return {run.punches[0].staff: run.refusal.code for run in runs}

        return await self.pc.process(look)


@asynccontextmanager
async def delivering(pc, kind, **settings):
    """The machine has had its first read, so that its next punches are new."""
    payroll = PAYROLLS[kind](pc)
    with payroll.connected():
        delivery = Delivery(pc, payroll)
        delivery.configure(**settings)
        await delivery.sync()
        await anyio.sleep(600)
        yield delivery
