"""Backing up and restoring in the window and on the hub, by keyboard in Chromium."""

import shutil

from playwright.sync_api import expect

from tests.pipeline.backup.support import PASSPHRASE, WITH_PASSPHRASE, restore
from tests.support.cli import Punchlog
from tests.support.hub import RealHub
from tests.system.driving import box, check_page, choose_file, enter, fill, press, sees, tick
from tests.system.window import door as door
from tests.system.window import download, go, opened, punch_and_sync, submit
from tests.system.window import page as page
from tests.system.window import punchlog as punchlog

TWICE = {"Passphrase": PASSPHRASE, "Passphrase again": PASSPHRASE}


def save_a_backup(page, path, boxes):
    for label, value in boxes.items():
        enter(page, box(page.locator("#once"), label), value)
    download(page, "Save a backup").save_as(path)
    return path


def test_a_pc_is_backed_up_and_a_new_one_is_restored_from_its_first_step(
    page, punchlog, door, tmp_path
):
    punchlog.configure(door.table)
    punch_and_sync(punchlog, door)
    punch_and_sync(punchlog, door, "7")
    (usb := tmp_path / "usb").mkdir()
    with opened(page, punchlog):
        press(page, "Help")
        press(page, "Backups")
        submit(page, "Back up every day", {"Folder": usb / "typo"} | TWICE)
        sees(page, "That folder is not there")
        submit(page, "Back up every day", {"Folder": usb} | TWICE)
        sees(page, "keeps the latest 7")
        file = save_a_backup(page, tmp_path / "saved.backup", TWICE)
        shutil.rmtree(usb)
        press(page, "Back up now")
        sees(page, "Cannot write in")
        check_page(page, "backups")
        go(page, "/")
        sees(page, "The daily backup failed")
    usb.mkdir()
    door.punch("0042")
    with opened(page, new := Punchlog(tmp_path / "new")):
        press(page, "Restore a backup")
        choose_file(page, file)
        submit(page, "Restore", {"Passphrase": "not the passphrase"})
        sees(page, "not this backup's passphrase")
        check_page(page, "restore")
        choose_file(page, file)
        submit(page, "Restore", {"Passphrase": PASSPHRASE})
        sees(page, "were made after the backup are lost")
        press(page, "Read all now")
        sees(page, "Staff 42")
        go(page, "/restore")
        choose_file(page, file)
        tick(page, "Replace what this PC has")
        submit(page, "Restore", {"Passphrase": PASSPHRASE})
        sees(page, "What was here is now in")
    assert "7" in [each["staff"] for each in new.punches()]


def test_an_operator_backs_the_hub_up(page, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    with RealHub(tmp_path / "server").running() as hub:
        page.goto(hub.url)
        fill(page, {"Name": "admin", "Password": hub.password})
        press(page, "Sign in")
        press(page, "Backups")
        secrets = TWICE | {"Your password": hub.password}
        submit(page, "Back up every day", {"Folder": disk, "How many to keep": 1} | secrets)
        press(page, "Back up now")
        sees(page, "Backed up")
        check_page(page, "hub-backups")
        file = save_a_backup(page, tmp_path / "saved.backup", secrets)
        press(page, "Turn off")
        press(page, "Yes, turn off")
        expect(page.locator("#daily .pill")).to_have_text("Off")
        press(page, "Audit trail")
        sees(page, "Saved a backup of the hub")
    [daily] = disk.iterdir()
    hub.punchlog("restore", daily, "--check", env=WITH_PASSPHRASE)
    restore(tmp_path / "new", file)
    assert (tmp_path / "new/hub/sealed/vault").exists()
    assert not list(hub.punchlog.root.glob("run/download-*"))
