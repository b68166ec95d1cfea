"""The hub's buttons that show only while something is wrong, in Chromium."""

import shutil
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.simulators import frappe
from tests.support.cli import until
from tests.system.driving import check_page, control, press, sees
from tests.system.hub_driving import check, taking_commands
from tests.system.hub_driving import client as client
from tests.system.hub_driving import hub as hub
from tests.system.hub_driving import page as page


def clear_the_flags(page):
    press(page, "Clear the flags")
    press(page, "Yes, clear the flags")
    sees(page, "Cleared the flags")
    expect(control(page, "Clear the flags")).to_have_count(0)


def test_the_flag_of_a_pc_that_was_put_back_from_a_backup_is_cleared(page, client, tmp_path):
    door, pc = client.office()
    shutil.copytree(pc.root, tmp_path / "backup")
    door.punch("7")
    pc("sync")
    shutil.rmtree(pc.root)
    (tmp_path / "backup").rename(pc.root)
    pc("sync", status=None)
    client.open(f"/pcs/{pc.id}")
    sees(page, "Its logs have changed")
    check(page, "flagged")
    clear_the_flags(page)
    press(page, "Audit trail")
    sees(page, f"Cleared the flags on the logs of {pc.name}")


def test_a_pc_lists_all_its_held_punches_and_once_revoked_is_cleared_of_them(page, client):
    door, pc = client.office()
    for minute in range(25):
        door.punch("7", datetime(2000, 1, 1, 0, minute))
    pc("sync", status=None)
    client.open(f"/waiting?q={door.serial}")
    press(page, "Have the PC list them")
    sees(page, "Its answer will show here")
    with taking_commands(pc):
        expect(page.locator(".command li")).to_have_count(25)
    expect(page.locator(".command")).to_contain_text("2000-01-01 00:24:00")

    press(page, "Revoke")
    press(page, "Yes, revoke")
    client.open(f"/pcs/{pc.id}")
    sees(page, "was revoked with 25 held punches")
    clear_the_flags(page)
    expect(page.get_by_text("was revoked with")).to_have_count(0)


def test_sending_that_has_stopped_is_resumed(page, client):
    door, pc = client.office()
    # Without the role it stores its own time, which must not happen to be that of the punch.
    site = frappe.FrappeSite(zone="UTC", now=lambda: datetime.now(UTC) + timedelta(seconds=10))
    with frappe.serve(site.hire("7", "0042")):
        client.post(f"{client.path}/destination?kind=frappe", "destination", **site.destination())
        # A site that tells its roles would be sent nothing.
        site.has_hr_role = site.tells_roles = False
        for staff in ("7", "0042"):
            door.punch(staff)
        pc("sync")
        until(lambda: "Resume sending" in page.request.get(client.hub.url + client.path).text())
        client.open(client.path)
        check_page(page, "halted")
        site.has_hr_role = True
        site.delete(*site.check_ins)
        press(page, "Resume sending")
        sees(page, "Sending is resumed.")
        until(lambda: sorted(staff for staff, _, _ in site.stored()) == ["0042", "7"])


def test_differences_are_checked_again_once_mended_or_are_kept(page, hub, client):
    def change_the_file():
        path.write_bytes(changed)
        hub("company", "reconcile", client.name, status=None)
        client.open(client.path)
        sees(page, "Have the differences been mended")

    door, pc = client.office()
    client.post(f"{client.path}/destination?kind=csv", "destination", path="punches.csv")
    door.punch("7")
    pc("sync")
    path = hub.punchlog.root / "hub" / "companies" / client.id / "punches.csv"
    until(lambda: path.exists() and b",7," in path.read_bytes())
    right = path.read_bytes()
    changed = right.replace(b",7,", b",8,")

    change_the_file()
    check(page, "differs")
    path.write_bytes(right)
    press(page, "Check again")
    sees(page, "No differences.")
    expect(control(page, "Check again")).to_have_count(0)

    change_the_file()
    press(page, "Keep them")
    press(page, "Yes, keep them")
    sees(page, "No differences.")
    expect(control(page, "Keep them")).to_have_count(0)
    assert path.read_bytes() == changed
