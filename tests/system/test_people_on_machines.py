"""The forms that change the people on machines, in Chromium: in the window, and on the hub."""

from playwright.sync_api import expect

from punchlog.adapters.simulators.zkteco.terminal import terminal_of
from tests.system.driving import check_page, control, fill, press, sees
from tests.system.hub_driving import check, taking_commands
from tests.system.hub_driving import client as client
from tests.system.hub_driving import hub as hub
from tests.system.window import CSV, a_machine, go, opened
from tests.system.window import page as page
from tests.system.window import punchlog as punchlog


def enrol(front, back):
    front.users, back.users = {}, {}
    for staff, name in (("7", "Asha Rao"), ("8", "Chitra Das"), ("9", "Dev Nair")):
        terminal_of(front).enrol(staff, name, card=f"55{staff}", fingers=2)
    for door in (front, back):
        terminal_of(door).enrol("1", "Bala Iyer", role="admin", fingers=1)


def plan(page, title, button, *ticks, boxes={}):  # noqa: B006
    """Opens one of the forms on a person's page, and sends it."""
    fold = page.locator("details").filter(has_text=title)
    press(page, fold.locator("summary"))
    for label in ticks:
        press(page, fold.get_by_label(label, exact=True), "Space")
    fill(page, boxes)
    press(page, button)


def reset(machine):
    """It keeps only its administrator."""
    machine.users = {"1": machine.users["1"]}


def test_the_window_changes_people_and_backs_them_up(page, punchlog):
    with a_machine("DOOR0001", "Front door") as front, a_machine("DOOR0002", "Store") as back:
        enrol(front, back)
        punchlog.configure(front.table, back.table, destination=CSV)
        punchlog("sync")
        with opened(page, punchlog):
            go(page, "/people/machines")
            press(page, "Read now")
            sees(page, "Administrator")
            check_page(page, "window-who-is-where")
            press(page, "Asha Rao")
            plan(page, "Add them to", "Plan the addition", "Store", boxes={"PIN": "12x"})
            sees(page, "A PIN has only digits")
            check_page(page, "window-person")
            fill(page, {"PIN": "2468"})
            press(page, "Plan the addition")
            sees(page, "Store: add Asha Rao")
            check_page(page, "window-plan")
            press(page, "Go ahead")
            for title, button, tick, boxes in (
                ("Copy them to", "Plan the copy", "Store", {"Copy from": "Front door"}),
                ("Change them on", "Plan the change", "Store", {"Role": "Administrator"}),
            ):
                plan(page, title, button, tick, boxes=boxes)
                press(page, "Go ahead")
                sees(page, "Store: changed Asha Rao")
            assert terminal_of(back).users.admin_count() == 2

            go(page, "/machine/people", serial=front.serial)
            press(page, "Turn on the backup")
            press(page, "Turn it on")
            sees(page, "4 people, 7 fingers")
            reset(front)
            press(page, "Back up now")
            sees(page, "The machine has lost 3 of them")
            check_page(page, "window-machine")
            press(page, "Plan the restore")
            sees(page, "add 3 people")
            page.go_back()
            press(page, "Let the lost people go")
            press(page, "Let them go")
            sees(page, "1 person, 1 finger")
            press(page, "Turn it off")
            press(page, "Destroy the backup")
            sees(page, "Destroyed the backup")
            front.punch("1")
            press(page, "Plan the clearing")
            press(page, "Go ahead")
            sees(page, "Cleared the log of Front door")

            go(page, "/people/machines", serial=back.serial)
            press(page, "Asha Rao")
            back.password = "99"
            plan(page, "Remove them from", "Plan the removal", "Store")
            press(page, "Go ahead")
            sees(page, "The change waits")
            go(page, "/machine/people", serial=back.serial)
            press(page, "Cancel them")
            press(page, "Cancel the changes")
            sees(page, "Cancelled 1 change")

            go(page, "/machine", serial=back.serial)
            press(page, page.locator("summary").filter(has_text="another brand"))
            fill(page, {"Brand of the new machine": "adms", "Its serial number": "PUSH1"})
            check_page(page, "window-replace")
            press(page, "Replace the machine")
            press(page, "Use the new machine")
            expect(control(page, "Restore the people")).to_be_visible()


def test_the_hub_changes_people_through_a_pc(page, client):
    def go_ahead(outcome):
        press(page, "Go ahead")
        sees(page, outcome)
        press(page, "Back")

    front, back, pc = client.add_machine(), client.add_machine("Store"), client.add_pc()
    enrol(front, back)
    pc("sync")
    with taking_commands(pc):
        client.open(f"/people/machines?place={client.id}")
        press(page, "Read now")
        sees(page, "Administrator")
        check(page, "hub-who-is-where")
        press(page, "Asha Rao")
        expect(page.locator("[type=password]")).to_have_count(0)
        plan(page, "Add them to", "Plan the addition", "Store")
        sees(page, "Store: add Asha Rao")
        check(page, "hub-plan")
        go_ahead("Store: added Asha Rao")
        plan(page, "Copy them to", "Plan the copy", "Store")
        sees(page, "Store: change Asha Rao")
        page.go_back()
        plan(page, "Change them on", "Plan the change", "All that have them")
        sees(page, "only a name and a role")
        check(page, "hub-person")
        client.open(page.url.removeprefix(client.hub.url))
        back.password = "99"
        plan(page, "Remove them from", "Plan the removal", "All machines, and every backup")
        go_ahead("Front door: removed Asha Rao")
        assert "7" not in front.users and "7" in back.users
        press(page, "Store")
        press(page, "Cancel them")
        press(page, "Cancel the changes")
        sees(page, "Cancelled 1 change")

        client.open(front.path)
        press(page, "People and backup")
        press(page, "Turn on the backup")
        press(page, "Turn it on")
        sees(page, "runs each day")
        check(page, "hub-machine")
        reset(front)
        press(page, "Back up now")
        press(page, "Let the lost people go")
        press(page, "Let them go")
        sees(page, "1 person, 1 finger")
        press(page, "Plan the restore")
        sees(page, "nothing to do for Bala Iyer")
        page.go_back()
        press(page, "Turn it off")
        press(page, "Destroy the backup")
        sees(page, "Destroyed the backup")
        front.punch("1")
        press(page, "Plan the clearing")
        press(page, "Go ahead")
        sees(page, "Cleared the log of Front door")

        client.hub("people", "add", "12", "--name", "Mira", "--machine", front.serial, "--yes")
        assert front.users["12"] == "Mira"
