"""The Windows calls, under a Wine that is started inside the office's namespace and stays there."""

import json
import shutil

from tests.support.namespaces import office as office
from tests.support.wine import WindowsPc, windows_path

SEARCH = """
import ctypes, json, anyio, msgspec
from punchlog.adapters.discovery import windows
from punchlog.adapters.discovery.lan import SystemLan
from punchlog.adapters.network.system import SystemNetwork
from punchlog.events.lan import Adapter, Plan

lan = SystemLan()
assert lan.adapters() == [Adapter("eth0", ("192.168.7.5/28",))]
assert lan.source_for("192.168.1.9") == "192.168.7.5"
assert windows.routers("eth0") == {"192.168.7.1"}
row = windows._row("eth0", "192.168.7.5/28")
assert windows._api.GetUnicastIpAddressEntry(ctypes.byref(row)) == 0
assert (ctypes.sizeof(row), row.prefix_length, row.duplicate_state) == (80, 28, 4)
heard = anyio.run(lan.search, Plan(adapters=lan.adapters()), SystemNetwork(), lambda *done: None)
print(json.dumps(msgspec.to_builtins(heard.sightings)))
"""


def test_windows_reads_its_networks_and_finds_each_brand(office, tmp_path):
    office.pc.move("192.168.7.5/28", office.ROUTER)
    for last, brand in enumerate(["zkteco", "hikvision", "dahua"], 10):
        node = office.plug_in(f"192.168.7.{last}/28")
        node.run_machine(brand, brand.upper(), answers=brand != "zkteco")
    (tmp_path / "search.py").write_text(SEARCH)
    # A prefix of its own has a Wine server of its own, which is what opens the sockets.
    pc = WindowsPc(tmp_path / "prefix")
    try:
        done = office.pc.inside(pc.python, windows_path(tmp_path / "search.py"))
    finally:
        pc.cut_power()
        shutil.rmtree(pc.prefix, ignore_errors=True)
    found = json.loads(done.stdout)
    assert sorted((each["host"], each["serial"]) for each in found) == [
        ("192.168.7.10", "ZKTECO"),
        ("192.168.7.11", "HIKVISION"),
        ("192.168.7.12", "DAHUA"),
    ]
    assert len({each["mac"] for each in found} - {""}) == 3
