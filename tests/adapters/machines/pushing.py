"""An inbox in memory, and a way to run a relay over it."""

from contextlib import asynccontextmanager
from datetime import UTC, datetime

import anyio

from punchlog.events.machines import MachineRequests


class FakeInbox:
    def __init__(self, *machines):
        self.ours = list(machines)
        self.time = datetime(2026, 11, 9, 3, 15, 5, tzinfo=UTC)
        self.orders = MachineRequests()
        # What `store` raises, and an event that it waits for.
        self.failure = None
        self.disk = None
        self.writes_begun = 0
        self.contacts = 0
        # What is being refused -> why.
        self.refusals = {}
        self.user_stores = {}
        self.punches, self.raws, self.users, self.notices, self.stored_for = [], [], [], [], []

    def machines(self, brand):
        return [machine for machine in self.ours if machine.brand == brand]

    async def may_speak(self, machine, sender):
        return True

    def now(self, machine):
        return self.time

    async def store(self, machine, punches, raws, **kind):
        self.writes_begun += 1
        if self.disk:
            await self.disk.wait()
        if self.failure:
            raise self.failure
        self.punches += punches
        self.raws += raws
        self.stored_for.append(machine.serial)

    async def store_users(self, machine, users):
        self.users += users

    def user_store(self, machine):
        return self.user_stores.get(machine.serial)

    def offer_user_store(self, machine, store):
        self.user_stores[machine.serial] = store

    def withdraw_user_stores(self):
        self.user_stores.clear()

    async def called(self, machine, **queue):
        self.contacts += 1
        orders, self.orders = self.orders, MachineRequests()
        return orders

    async def heard(self, machine):
        self.contacts += 1

    async def refused(self, machine, what, reason):
        self.refusals[what] = reason

    async def accepted(self, machine, what):
        self.refusals.pop(what, None)

    async def notice(self, brand, sender, serial, advice=""):
        self.notices.append((sender, serial, advice))

    def everything_kept(self):
        raws = [bytes.fromhex(raw.data) for raw in self.raws]
        return repr([self.punches, self.raws, raws, self.users, self.notices])


@asynccontextmanager
async def running(serve, inbox, port=0, **limits):
    async def start(task_status):
        await serve(inbox, "127.0.0.1", port, task_status=task_status, **limits)

    with anyio.fail_after(20):
        async with anyio.create_task_group() as tasks:
            yield await tasks.start(start)
            tasks.cancel_scope.cancel()


@asynccontextmanager
async def simulating(simulator, machine, port):
    """Its thread is joined off the loop, which may have to answer its last call."""
    serving = simulator.serve(machine, port, pace=0.004)
    serving.__enter__()
    try:
        yield
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(serving.__exit__, None, None, None)


async def until(condition):
    with anyio.fail_after(10):
        while not condition():
            await anyio.sleep(0.005)
