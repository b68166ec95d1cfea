"""What `status` says of the machines that have called this PC."""

from punchlog.adapters.simulators import adms
from tests.pipeline.test_pushing import pushing
from tests.support.virtual import on_a_pc, problems


@on_a_pc
async def test_a_stranger_that_is_then_added_in_lower_case_is_one_no_longer(pc):
    machine = pc.install("adms")
    [table] = pc.settings["machine"]
    for serial, expected in (("OTHER", True), (machine.serial.lower(), False)):
        table["serial"] = serial
        pc.save_settings()
        async with pc.running():
            await pushing(pc, adms.Device(machine), 20)
            assert ("unknown_machine" in await problems(pc)) == expected
