"""The hub's forms for a table, a folder and an API: what they keep, hide and refuse."""

import pytest

from punchlog.events.failures import UsageError
from punchlog.pipeline.hub import requests
from tests.pipeline.hub.pages.browsing import signed_in
from tests.pipeline.hub.support import office, on_a_hub
from tests.support.payrolls import PASSWORD, HttpPayroll, SqlPayroll


async def save(browser, hub, kind, **typed):
    [company] = hub.hub.fleet.companies
    await browser.open(f"/companies/{company}/destination?kind={kind}")
    return await browser.press("Save the destination", **typed)


async def all_it_shows(browser, hub, kind):
    [company] = hub.hub.fleet.companies
    paths = ("/companies", f"/companies/{company}", f"/companies/{company}/destination?kind={kind}")
    return "".join([(await browser.client.get(path)).text for path in (*paths, "/audit")])


@on_a_hub
async def test_a_change_of_preset_changes_the_columns_and_keeps_the_hidden_address(hub):
    payroll = SqlPayroll(hub)
    with payroll.connected():
        async with hub.running():
            await office(hub)
            browser, sender = await signed_in(hub), hub.company().sender
            more = 'default_direction = "in"'
            await save(
                browser, hub, "sql", url=payroll.table["url"], preset="zoho-people", more=more
            )
            assert sender.settings.table == "Attendance"
            assert PASSWORD not in await all_it_shows(browser, hub, "sql")
            assert "Enter the device id" in (await save(browser, hub, "sql", preset="essl")).text
            await save(browser, hub, "sql", preset="essl", device_id="3")
            saved = sender.settings
            assert (saved.columns[0].name, saved.default_direction) == ("DeviceLogId", "in")
            assert (saved.table[:10], saved.address.password) == ("DeviceLogs", PASSWORD)
            await save(browser, hub, "sql")
            assert sender.settings == saved


@on_a_hub
async def test_saved_keys_and_headers_are_not_shown_and_go_to_no_new_address(hub):
    table = HttpPayroll(hub).table
    more = """punches_field = "logs"\nheaders = { X-Token = "hush-hush" }
        columns = [{ name = "a \\"b", value = "staff" }, { name = "at", value = "time" }]"""
    async with hub.running():
        await office(hub)
        browser, sender = await signed_in(hub), hub.company().sender
        await save(
            browser, hub, "http", url=table["url"], api_key=PASSWORD, more=more, allow_http="on"
        )
        saved, shown = sender.settings, await all_it_shows(browser, hub, "http")
        assert saved.allow_http and saved.headers and len(saved.columns) == 2
        assert PASSWORD not in shown and "hush-hush" not in shown
        elsewhere = "https://elsewhere.test/"
        for typed, words in (
            ({}, "is saved"),
            ({"url": elsewhere, "more": "headers = {}"}, "goes to no new address"),
            ({"url": elsewhere, "api_key": "new"}, "go to no new address"),
            ({"more": f'url = "{elsewhere}"'}, "Take url out"),
            ({"more": "columns = ["}, "cannot be read"),
        ):
            assert words in (await save(browser, hub, "http", **typed)).text
            assert sender.settings == saved


@on_a_hub
async def test_from_a_page_files_go_only_in_the_companys_own_outbox(hub):
    async with hub.running():
        await office(hub)
        browser, company = await signed_in(hub), hub.company()
        for folder in ("/hub", "../other/outbox", "logs", "~"):
            await save(browser, hub, "files", folder=folder)
            assert company.sender.settings.kind != "files"
        await save(browser, hub, "files")
        outbox = company.folder.root / "outbox"
        assert ".punchlog" in hub.disk.names(outbox)
        await hub.do(requests.SaveCompany("Other"))
        with pytest.raises(UsageError, match="Acme writes to that folder"):
            await hub.do(requests.SetDestination("Other", {"kind": "files", "folder": str(outbox)}))
