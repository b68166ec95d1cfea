"""A PC with ZKTeco machines whose people are written to."""

from itertools import count

from punchlog.adapters.simulators.zkteco import terminal_of
from punchlog.pipeline.machine_users.files import UserFiles
from punchlog.pipeline.machine_users.requests import ChangeOnMachines
from punchlog.pipeline.runtime.requests import Sync
from punchlog.stages.people.changes import PersonChange
from tests.support.hub import give_key

PIN, CARD = "73915046", "123456789"
NAMES = {"2": "Bela", "3": "Chen", "4": "Dara", "5": "Esme"}


def empty(pc, *faults):
    if not pc.network.hosts:
        give_key(pc.disk, pc.folder)
    machine = pc.install()
    machine.faults |= set(faults)
    machine.users.clear()
    return machine


async def staffed(pc, *faults):
    machine = empty(pc, *faults)
    terminal_of(machine).enrol("1", "Anil", role="admin", pin=PIN, card=CARD, fingers=2)
    for staff, name in NAMES.items():
        terminal_of(machine).enrol(staff, name, fingers=2)
    await pc.ask(Sync())
    return machine


def people_on(machine):
    """Each person's record without its slot, and their fingers."""
    users = terminal_of(machine).users
    return {staff: (users.record(staff)[2:], users.fingers_of(staff)) for staff in machine.users}


def adding(number, name, *machines, **more):
    change, serials = PersonChange(number=number, name=name), tuple(m.serial for m in machines)
    return ChangeOnMachines(kind="add", person="", machines=serials, change=change, **more)


def asking(kind, person, *machines, **more):
    serials = tuple(each.serial for each in machines)
    return ChangeOnMachines(kind=kind, person=person, machines=serials, **more)


async def backed_up(pc, machine):
    """The number of templates that the backup has of each person, or None if there is no backup."""

    async def read(app):
        return await UserFiles(app.logs).backup(machine.serial)

    backup = await pc._with_app(read)
    return backup and {user.staff: len(user.templates) for user in backup.users}


def cut_power_at(pc, terminal, packet):
    """Cuts the PC's power once the machine has carried out that many commands, and one more."""
    sent = count()

    def cut_power(command):
        if next(sent) == packet:
            pc.cut_power()
        return pc.is_killed

    terminal.before_command, terminal.after_command = lambda command: pc.is_killed, cut_power
