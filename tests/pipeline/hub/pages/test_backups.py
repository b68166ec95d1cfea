"""Who may use the hub's page of backups, and what the hub says of a failure."""

from msgspec import json

from punchlog.events.backup import DailyBackup
from punchlog.pipeline.hub import requests
from tests.pipeline.backup.support import PASSPHRASE
from tests.pipeline.hub.pages.browsing import PASSWORD, Browser, signed_in
from tests.pipeline.hub.support import on_a_hub


@on_a_hub
async def test_only_those_who_run_the_hub_may_and_they_give_their_password_again(hub):
    async with hub.running():
        branch = await hub.add_branch()
        await hub.do(
            requests.SaveAccount("clerk", PASSWORD, hub.hub.fleet.branches[branch].company)
        )
        failed = DailyBackup("/usb", 7, "s", hub.hub.now(), error="Cannot write in /usb.")
        hub.disk.put(hub.folder.around_hub.daily_backup, json.encode(failed))
        chief, clerk = await signed_in(hub), Browser(hub)
        reader = await signed_in(hub, "reader", is_read_only=True)
        await clerk.sign_in("clerk")
        assert "The daily backup failed" in (await chief.open("/")).text
        assert "backup" not in (await clerk.open("/")).text.lower()
        for browser in (clerk, reader):
            for path in ("/backups", "/backups?file=1"):
                assert (await browser.open(path)).status == 403
            for do in ("download", "daily", "now", "off"):
                # The passphrase is left out, so that a broken guard still could back nothing up.
                form = {"do": do, "password": PASSWORD, "csrf": browser.token}
                assert (await browser.post("/backups", form)).status_code == 403
        for do in ("download", "daily"):
            form = {"do": do, "password": "wrong", "passphrase": PASSPHRASE, "csrf": chief.token}
            answer = await chief.post("/backups", form)
            assert "That is not your password" in answer.text and "horse" not in answer.text
        assert (await chief.open("/backups?file=1")).status == 404
