"""A serial is one machine in either case, and keeps the spelling that its ids were made from."""

from punchlog.pipeline.actions.requests import Sync
from tests.support.virtual import on_a_pc, received


@on_a_pc
async def test_a_serial_typed_in_lower_case_is_read_and_correcting_it_changes_nothing(pc):
    machine = pc.install()
    [table] = pc.settings["machine"]
    for spelling, staff in ((machine.serial.lower(), "1"), (machine.serial, "2")):
        table["serial"] = spelling
        pc.save_settings()
        assert not (await pc.ask(Sync())).problems
        machine.punch(staff)
    await pc.ask(Sync())
    assert received(pc) == ["1", "2"]
    assert pc.folder.serials(pc.disk) == [machine.serial.lower()] != [machine.serial]
