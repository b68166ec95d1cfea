"""restore: writing 1,000 people with two fingers each to an empty ZKTeco, and reading all back.

Each client is a whole process, and the simulator runs in this one, so only the client's CPU counts.
punchlog runs `machine restore`, which also decrypts the backup, plans, and makes a new backup.
pyzk makes its fewest calls: one `save_user_template` a person, and then one read of each table.
"""

import pickle
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from punchlog.adapters.simulators import zkteco
from punchlog.adapters.simulators.machine import SimulatedMachine
from punchlog.adapters.simulators.zkteco.users import sample_finger
from tests.bench.measuring import Figure, cost_of
from tests.support.cli import Punchlog

PEOPLE = {
    str(n): (f"Person {n}", [sample_finger(str(n), index) for index in range(2)])
    for n in range(1, 1001)
}
RUNS = 5

PYZK = """
import pickle, sys
from zk import ZK
from zk.finger import Finger
from zk.user import User

with open(sys.argv[2], "rb") as file:
    people = pickle.load(file)
client = ZK("127.0.0.1", int(sys.argv[1]), ommit_ping=True).connect()
client.disable_device()
for slot, (staff, (name, fingers)) in enumerate(people.items(), 1):
    templates = [Finger(slot, index, 1, data) for index, data in enumerate(fingers)]
    client.save_user_template(User(slot, name, 0, user_id=staff), templates)
client.enable_device()
users = {user.uid: (user.user_id, (user.name, [])) for user in client.get_users()}
for finger in client.get_templates():
    users[finger.uid][1][1].append(finger.template)
client.disconnect()
assert dict(users.values()) == people
"""


def by_punchlog(folder, port):
    old = SimulatedMachine("OLD")
    for staff, (name, fingers) in PEOPLE.items():
        zkteco.terminal_of(old).enrol(staff, name, fingers=fingers)
    punchlog = Punchlog(folder / "data")
    with zkteco.serve(old) as old_port:
        punchlog.configure(
            *(
                {
                    "name": serial,
                    "serial": serial,
                    "brand": "zkteco",
                    "host": "127.0.0.1",
                    "port": p,
                }
                for serial, p in (("OLD", old_port), ("NEW", port))
            )
        )
        punchlog("machine", "backup", "OLD")
    return punchlog.command("machine", "restore", "NEW", "--from", "OLD", "--yes")


def by_pyzk(folder, port):
    (folder / "people").write_bytes(pickle.dumps(PEOPLE))
    return [sys.executable, "-c", PYZK, port, folder / "people"]


def cpu_of(prepare):
    machine = SimulatedMachine("NEW")
    with TemporaryDirectory() as folder, zkteco.serve(machine) as port:
        seconds = cost_of(prepare(Path(folder), port)).cpu_seconds
    fingers_of = zkteco.terminal_of(machine).users.fingers_of
    stored = {
        staff: (name, [data for _, data in fingers_of(staff).values()])
        for staff, name in machine.users.items()
    }
    assert stored == PEOPLE
    return seconds


def run():
    pairs = [(cpu_of(by_punchlog), cpu_of(by_pyzk)) for _ in range(RUNS)]
    ours, theirs = map(median, zip(*pairs, strict=True))
    yield Figure("machine restore, CPU", ours, "s")
    yield Figure("pyzk, CPU", theirs, "s")
    yield Figure("punchlog's CPU over pyzk's", ours / theirs, "x", at_most=0.5)
