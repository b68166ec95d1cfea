"""npm's zkteco-js reads the people whom we wrote, and we read those whom it wrote."""

import json
from pathlib import Path

import anyio
import pytest

from tests.adapters.machines.test_zkteco_users import person, read, staffed, write

PEER = Path(__file__).with_name("zkteco_js_peer.js")
LIBRARY = Path(__file__).parents[2] / "build/zkteco-js/node_modules/zkteco-js"


@pytest.mark.anyio
async def test_we_and_zkteco_js_read_what_the_other_wrote():
    office = staffed()
    office.machine.punch("1")
    with office.on_sockets():
        await write(office, person("B40", "Mira", role="manager", pin="007", cards=("4000000000",)))
        command = ["node", PEER, LIBRARY, str(office.settings["port"])]
        done = await anyio.run_process(command)
        people = await read(office)
    assert json.loads(done.stdout.splitlines()[-1])[-1] == {
        "uid": 3,
        "userId": "B40",
        "name": "Mira",
        "role": 6,
        "password": "007",
        "cardno": 4_000_000_000,
    }
    new = people["A200"]
    assert (new.name, new.role, new.pin, new.cards) == ("From Node", "admin", "0042", ("777",))
    assert (list(people), office.machine.records) == (["1", "B40", "A200"], [])
