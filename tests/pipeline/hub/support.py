"""A PC that is only a key and an HTTP client, so that a test can send anything."""

import inspect
import json
from base64 import b64encode
from functools import wraps

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from punchlog.adapters.platform.client import signed_headers
from punchlog.events.punch import Punch, punch_ids
from punchlog.pipeline.hub import requests
from tests.simulation.pc import Pc
from tests.simulation.virtual import run_virtually
from tests.support.hub import VirtualHub

ZONE = "Asia/Kolkata"


def on_a_hub(test):
    """The test's first argument is a new `VirtualHub`, which is not yet running."""

    @wraps(test)
    def run(**fixtures):
        async def main():
            await test(VirtualHub(), **fixtures)

        run_virtually(main)

    signature = inspect.signature(test)
    run.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
    del run.__wrapped__
    return run


def punch(serial, staff, time="2027-03-01T09:00:00", original=""):
    [punch_id] = punch_ids(serial, [Punch(staff, original or time, 0, 1)])
    row = {"id": punch_id, "staff": staff, "time": f"{time}+05:30", "status": 0, "verify": 1}
    return row | ({"original_time": f"{original}+05:30"} if original else {})


def refusal(response):
    return response.status_code, response.json().get("code")


class Caller:
    def __init__(self, hub, sender="203.0.113.7"):
        self.hub, self.sender = hub, sender
        self.key, self.id = Ed25519PrivateKey.generate(), "new"

    def signed(self, method, path, message=None, ahead=0):
        body = b"" if message is None else json.dumps(message).encode()
        at = self.hub.clock.utc().timestamp() + ahead
        headers = signed_headers(self.key, self.id, method, path, at, body)
        return {"method": method, "url": path, "headers": headers, "content": body}

    async def send(self, request):
        async with self.hub.client(self.sender) as client:
            return await client.request(**request)

    async def call(self, method, path, message=None, ahead=0):
        return await self.send(self.signed(method, path, message, ahead))

    async def pair(self, code, name="Desk"):
        public_key = b64encode(self.key.public_key().public_bytes_raw()).decode()
        answer = await self.call(
            "POST", "/v1/pair", {"code": code, "public_key": public_key, "name": name}
        )
        if answer.is_success:
            self.id = answer.json()["connector"]
        return answer

    async def upload(self, serial, *punches):
        return await self.call(
            "POST", "/v1/punches", {"id": "b1", "machine": serial, "punches": punches}
        )

    async def beat(self, **fields):
        return await self.call("POST", "/v1/heartbeat", {"version": "0.1.0", **fields})


async def office(hub, serial="A1", company="Acme", branch="Main", branch_zone=ZONE, **values):
    """A confirmed caller, in a new branch with one machine."""
    place, caller = await hub.add_branch(branch, company, branch_zone), Caller(hub)
    await caller.pair(await hub.code(place), f"{branch} desk")
    await hub.do(requests.Confirm(caller.id))
    table = {"serial": serial, "brand": "zkteco", "host": "10.0.0.1", "branch": place}
    await hub.do(requests.SaveMachine(table | values))
    return caller


def new_pc(seed=0):
    return Pc(seed, zone="Asia/Kolkata")


async def on_the_hub(hub, pc, brand="zkteco", **values):
    """A machine in the PC's office that only the hub lists."""
    machine = pc.install(brand)
    table = pc.settings["machine"].pop()
    pc.save_settings()
    await hub.do(requests.SaveMachine(table | values))
    return machine
