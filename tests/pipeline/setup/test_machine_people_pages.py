"""The people on machines, as the window's forms change them."""

import pytest

from punchlog.adapters.simulators.machine import SimulatedMachine, simulator
from punchlog.adapters.simulators.zkteco.terminal import terminal_of
from punchlog.pipeline.runtime.requests import Sync

PIN, CARD = "97531246", "86420864"


@pytest.fixture
def store(punchlog, door, window):
    """Asha is on the door, with two fingers. The store has only its administrator."""
    door.users, machine = {}, SimulatedMachine("STORE1", users={})
    terminal_of(door).enrol("7", "Asha Rao", fingers=2)
    terminal_of(machine).enrol("1", "Bala Iyer", role="admin", fingers=1)
    with simulator("zkteco").serve(machine) as port:
        punchlog.configure(
            door.table, door.table | {"name": "Store", "serial": "STORE1", "port": port}
        )
        window.ask(Sync())
        yield machine


def test_a_write_shows_its_plan_is_made_once_and_never_shows_a_pin_or_card(store, door, browser):
    assert "Not counted" in browser.open("/people/machines").text
    assert "Asha Rao 7 on Front door 7 Front door 2 0 0" in browser.press("Read now").text
    admins = browser.press("Search", admins="1").text
    assert "Bala Iyer Administrator" in admins and "Asha" not in admins
    browser.open(browser.open("/people/machines", q="asha").link("person="))

    assert "Tick either" in browser.press("Plan the change", pin=PIN, card=CARD).text
    plan = browser.press("Plan the change", pin=PIN, card=CARD, all="on")
    assert "Front door: change Asha Rao (7). That has 1 card, 1 PIN" in plan.text
    assert PIN.encode() not in terminal_of(door).users.record("7")
    form, values = plan.filled("Go ahead")
    assert "changed Asha Rao" in browser.press("Go ahead").text
    assert PIN.encode() in terminal_of(door).users.record("7")
    person = browser.page.path
    assert "carried out already" in browser.post(form.action, values).text

    browser.open(person)
    browser.press("Plan the copy", **{"on STORE1": "on"})
    assert "Store 2 0 1" in browser.press("Go ahead").text
    browser.press("Plan the removal", **{"on DOOR0001": "on"})
    browser.press("Go ahead")
    assert (door.users, store.users["7"]) == ({}, "Asha Rao")
    assert PIN not in browser.heard and CARD not in browser.heard


def test_a_machine_is_replaced_by_another_brand_or_address_and_restored(store, door, browser):
    browser.open("/machine/people", serial=door.serial)
    assert "biometric data" in browser.press("Turn on the backup").text
    assert "1 person, 2 fingers" in browser.press("Turn it on").text
    new = SimulatedMachine("DOOR0002", users={})
    with simulator("zkteco").serve(new) as port:
        browser.open("/machine", serial=door.serial)
        browser.press("Replace the machine", port=str(port))
        page = browser.press("Use the new machine")
        assert "The old one had 1 person: Asha Rao (7)" in page.text and "`" not in page.text
        assert "add Asha Rao (7). That has 2 fingers" in browser.press("Restore the people").text
        assert not new.users
        browser.press("Go ahead")
        assert len(terminal_of(new).users.fingers_of("7")) == 2
    browser.open("/machine", serial=new.serial)
    browser.press("Replace the machine", brand="adms", serial="PUSH1")
    assert (
        "Front door is now the machine with the serial PUSH1"
        in browser.press("Use the new machine").text
    )
    browser.open("/machine/people", serial=door.serial)
    browser.press("Destroy its backup")
    assert "Destroy its backup" not in browser.press("Destroy the backup").text


def test_a_saved_comm_key_goes_to_no_new_address(punchlog, door, browser):
    punchlog.configure(door.table | {"password": "4321"})
    browser.open("/machine", serial=door.serial)
    browser.press("Replace the machine", host="127.0.0.2")
    assert "The saved one goes to no new address" in browser.press("Use the new machine").text
