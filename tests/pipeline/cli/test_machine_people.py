"""The commands for the people on machines, as a person types them."""

from base64 import b64encode
from zipfile import ZipFile

import pytest
from click.testing import CliRunner

from punchlog.adapters.simulators import zkteco
from punchlog.adapters.simulators.machine import SimulatedMachine
from punchlog.adapters.simulators.zkteco.users import sample_finger
from punchlog.pipeline.cli.main import punchlog as top

PIN, CARD = "73915046", "123456789"
FINGER = sample_finger("8", 0)[:30]
SECRETS = PIN.encode(), CARD.encode(), FINGER, b64encode(FINGER), FINGER.hex().encode()


@pytest.fixture
def run(punchlog):
    """Runs the command in this process, as starting Python for each would take too long."""

    def run(*arguments, status=0, **options):
        words = list(map(str, ("--data", punchlog.root, *arguments)))
        done = CliRunner().invoke(top, words, catch_exceptions=False, **options)
        assert done.exit_code == status, done.output
        assert not any(secret in done.output_bytes for secret in SECRETS)
        return done.output

    return run


@pytest.fixture
def spare(door):
    """An empty machine. The door gets somebody with two fingers, a PIN and a card."""
    zkteco.terminal_of(door).enrol("8", "Bela", pin=PIN, card=CARD, fingers=2)
    machine = SimulatedMachine("SPARE001", users={})
    with zkteco.serve(machine) as port:
        machine.table = door.table | {"name": "Back", "serial": machine.serial, "port": port}
        yield machine


def test_a_joiner_is_added_changed_listed_and_removed(run, punchlog, door, spare):
    punchlog.configure(door.table, spare.table)
    adding = "people", "add", "9", "--name", "Mira", "--all-machines"
    assert "Back: add Mira (9)" in run(*adding, input="n\n", status=1)
    assert spare.users == {}
    run(*adding, input="y\n", env={"PUNCHLOG_PIN": PIN})
    run("people", "change", "9", "--role", "admin", "--machine", "Back", "--yes")
    run("people", "copy", "8", "--from", "Front door", "--yes")
    rows = [line.split() for line in run("people", "list", "--all-machines").splitlines()]
    assert ["Back", "9", "Mira", "admin", "0", "0", "0"] in rows
    assert ["Back", "8", "Bela", "user", "2", "0", "1"] in rows
    assert "last administrator" in run("people", "remove", "9", "--all-machines", "-y", status=1)
    assert ("9" in door.users, "9" in spare.users) == (False, True)
    listed = run("people", "list", "9")
    assert "Back" in listed and "Front door" not in listed


def test_a_replacement_gets_the_people_and_no_file_gets_their_secrets(run, punchlog, door, spare):
    punchlog.configure(door.table)
    assert "with 2 fingers" in run("machine", "backup", "Front door")
    with zkteco.serve(door) as closed_port:
        punchlog.configure(door.table | {"port": closed_port})
    assert "waits" in run("people", "remove", "7", "--all-machines", "-y", status=1)
    assert "Cancelled 1 change" in run("machine", "cancel-changes", "Front door")
    new = "127.0.0.1", "--brand", "zkteco", "--port", spare.table["port"]
    assert "machine restore SPARE001" in run("machine", "replace", "Front door", *new)
    run("machine", "restore", "SPARE001", "--yes")
    assert spare.users == door.users
    fingers = [zkteco.terminal_of(each).users.fingers_of("8") for each in (door, spare)]
    assert fingers[0] == fingers[1]

    kept = b"".join(each.read_bytes() for each in punchlog.root.rglob("*") if each.is_file())
    for number, options in enumerate(((), ("--anonymise",))):
        run("export", "--out", out := punchlog.root.parent / f"{number}.zip", *options)
        with ZipFile(out) as export:
            files = b"".join(map(export.read, export.namelist()))
        assert b"user_change_wanted" in files
        kept += files
    assert not any(secret in kept for secret in SECRETS)

    run("people", "remove", "8", "--machines-only", "--machine", "Front door", "--yes")
    assert "Bela" not in run("machine", "restore", "Front door", "--dry-run")
