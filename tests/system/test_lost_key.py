"""A paired PC whose key is lost, with the real commands and a real hub."""

from punchlog.adapters.simulators import zkteco
from punchlog.adapters.simulators.machine import SimulatedMachine
from tests.support.cli import Punchlog
from tests.support.hub import RealHub


def test_it_pairs_again_and_delivers_its_queue_and_what_was_punched_meanwhile(tmp_path):
    def join(name, *replaces):
        pc("pair", hub.url, hub.json("code", "Main")["codes"][0]["code"], "--name", name)
        hub("pc", "confirm", name, *replaces)
        pc("sync")

    pc, hub, machine = Punchlog(tmp_path / "pc"), RealHub(tmp_path / "hub"), SimulatedMachine()
    with zkteco.serve(machine) as port:
        with hub.running():
            hub("company", "add", "Acme")
            hub("branch", "add", "Main", "--zone", "UTC")
            place = "--host", "127.0.0.1", "--port", port
            hub("machine", "add", machine.serial, "--brand", "zkteco", *place)
            join("Old")
        machine.punch("1")
        pc("sync", status=1)

        (pc.root / "identity.key").unlink()
        machine.punch("2")
        assert "Pair it again" in pc("sync", status=2).stderr
        with hub.running():
            pc("pair", hub.url, "000000", status=1)
            pc("sync", status=1)
            join("New", "--replaces", "Old")
    assert [(each["staff"], each["state"]) for each in pc.punches()] == [
        ("1", "delivered"),
        ("2", "delivered"),
    ]
    assert not (pc.root / "punches.csv").exists()
