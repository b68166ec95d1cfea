"""search: the whole command, in network namespaces of its own. Needs Linux and root."""

from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bench.measuring import Figure, cost_of
from tests.support.namespaces import an_office


def run():
    with TemporaryDirectory() as scratch, an_office(Path(scratch, "data")) as office:
        for number, brand in enumerate(["zkteco", "hikvision", "dahua"] * 2):
            node = office.plug_in(f"192.168.7.{240 + number}/24")
            node.run_machine(brand, f"SIM{number:010}", answers=brand != "zkteco")
        # Other devices, which refuse every port.
        office.plug_in("192.168.7.99/24").ip(
            *(f"addr add 192.168.7.{last}/24 dev eth0" for last in range(100, 160))
        )
        # The system's own wait for an address that nobody has.
        office.pc.sysctl("neigh/eth0/retrans_time_ms", 1000)
        search = office.punchlog.command("search")
        cost = cost_of(search)
        assert len(office.punchlog.json("search")["found"]) == 6
        yield Figure("a /24 with 6 machines and 61 other devices", cost.seconds, "s", at_most=5)
        yield Figure("  CPU", cost.cpu_seconds, "s")
        yield Figure(
            "  with --further, 2 silent ranges", cost_of([*search, "--further"]).seconds, "s"
        )
        office.punchlog.configure(node.table())
        office.punchlog("sync")
        node.move("192.168.7.230/24")
        find = office.punchlog.command("machine", "find", node.machine.serial)
        yield Figure("`machine find`, for one that has moved", cost_of(find).seconds, "s")
        assert "192.168.7.230" in office.punchlog("machine", "list").stdout
        office.pc.ip("addr flush dev eth0", "addr add 192.168.7.5/16 dev eth0")
        yield Figure("a /16, of which it sweeps a /22", cost_of(search).seconds, "s")
