"""Mistakes that are easy to make while setting up a hub, and how its pages meet them."""

import re
from contextlib import ExitStack

from playwright.sync_api import expect

from punchlog.adapters.simulators import receiver
from tests.support.cli import SECRET, until
from tests.support.hub import RealHub
from tests.system.driving import box, control, enter, fill, press, sees, tick
from tests.system.hub_driving import check, download, sign_in
from tests.system.hub_driving import client as client
from tests.system.hub_driving import hub as hub
from tests.system.hub_driving import page as page

HEADING = "company,branch,zone,name,brand,serial"


def test_an_imported_row_with_a_blank_company_is_refused_and_goes_to_nobody(page, client):
    client.check_file(HEADING, ",Dock,UTC,Gate,adms,B1", "New Client,Yard,UTC,Door,adms,B2")
    sees(page, "Line 2: It needs a company.")
    check(page, "import-mistake")
    client.open("/machines?q=B1")
    sees(page, "Nothing matches")


def test_an_import_names_a_misspelt_company_first_and_it_can_be_archived(page, client):
    client.post("/companies", "add", name="Example Mills")
    client.check_file("company,branch,zone", "Exampel Mills,Dock,UTC")
    sees(page, "The new company Exampel Mills has nearly the same name as Example Mills")
    expect(page.locator(".preview-box details").first).to_contain_text("New companies: 1 Exampel")
    check(page, "import-preview")
    press(page, "Import")
    sees(page, "Added 1 company")
    for steps in (["Dock"], []):
        for name in ("Companies", "Exampel Mills", *steps, "Archive", "Yes, archive"):
            with page.expect_navigation() if name != "Archive" else ExitStack():
                press(page, name)
        sees(page, "is archived.")
    client.open("/companies")
    expect(control(page, "Exampel Mills")).to_have_count(0)


def test_replacing_a_machine_with_its_neighbour_first_asks_and_names_both(page, client):
    door, gate = client.add_machine(), client.add_machine("Gate")
    client.open(door.path)
    fill(page, {"New machine\u2019s serial": gate.serial})
    press(page, "Replace the machine")
    sees(page, f"Replace Front door with Gate ({gate.serial})?")
    sees(page, "That machine is in use already")
    check(page, "replace")
    press(page, "Cancel")
    sees(page, "One is saved")
    expect(control(page, "Retire")).to_be_visible()


def test_a_destinations_form_keeps_what_was_typed_makes_a_secret_and_offers_a_file(page, client):
    door, pc = client.office()
    client.open(f"{client.path}/destination")
    check(page, "destination-kinds")
    press(page, page.get_by_role("link", name="A webhook"))
    with receiver.serve(receiver.Receiver()) as payroll:
        fill(page, {"Webhook address": payroll.url, "Secret": "mysecret"})
        press(page, "Save the destination")
        expect(box(page, "Secret")).to_have_attribute("aria-invalid", "true")
        expect(box(page, "Webhook address")).to_have_value(payroll.url)
        check(page, "destination-mistake")
        press(page, "Make up a secret")
        expect(box(page, "Secret")).to_have_value(re.compile(r"whsec_\S{44}"))
        press(page, "Save the destination")
        sees(page, "The destination is saved.")
    assert not re.search(r"#[0-9a-f]{6}", page.inner_text("main"))
    press(page, "Change the destination")
    press(page, page.get_by_role("link", name="A CSV file"))
    press(page, "Save the destination")
    sees(page, "The destination is saved.")
    door.punch("0042")
    pc("sync")
    until(lambda: "0042" in page.request.get(f"{client.hub.url}{client.path}/file").text())
    name, [row] = download(page, "Download that file")
    assert name == f"{client.name.replace(' ', '-')}-punches.csv" and "0042" in row.values()


def test_a_new_account_only_reads_one_company_and_a_removed_ones_token_is_flagged(
    page, browser, hub, client
):
    client.another()
    client.open("/accounts")
    expect(box(page, "It sees")).to_have_value("")
    for name in ("reader", "maker"):
        fill(page, {"Name": name})
        fill(page, {"It sees": client.name})
        if name == "maker":
            tick(page, "It may also change things")
        press(page, "Add the account")
        expect(page.get_by_role("row").filter(has_text=name)).to_contain_text(client.name)
    expect(page.get_by_role("row").filter(has_text="reader")).to_contain_text("Only read")
    check(page, "account-added")
    with browser.new_context() as context:
        other = context.new_page()
        sign_in(other, hub.url, page.locator(".copyable code").inner_text(), "maker")
        press(other, "API and alerts")
        fill(other, {"Name of a new token": "Payroll"})
        press(other, "Make a token")
        sees(other, "Made by maker")
    page.reload()
    press(page, page.get_by_role("row").filter(has_text="maker").get_by_text("Remove", exact=True))
    sees(page, "until they are revoked: Payroll")
    with page.expect_navigation():
        press(page, "Yes, remove")
    press(page, "API and alerts")
    expect(page.get_by_role("row").filter(has_text="Payroll")).to_contain_text(
        re.compile(r"Made by maker\s*Its maker was removed")
    )
    check(page, "token-flagged")


def test_a_machine_leaves_a_branch_with_two_pcs_at_the_first_try(page, client):
    door, yard = client.add_machine(), client.add_branch("Yard")
    client.add_pc(), client.add_pc()
    yards_pc = client.add_pc(yard)
    client.open(door.path)
    fill(page, {"Branch": yard})
    press(page, "Save")
    expect(page.locator(".lead")).to_contain_text("Yard")
    expect(page.locator("#about")).to_contain_text(yards_pc.name)


def test_a_checked_file_is_kept_for_its_import(page, client):
    client.check_file(HEADING, f"{client.name},Main,UTC,Gate,adms,KEPT1")
    sees(page, "fleet.csv is kept")
    press(page, "Import")
    sees(page, "0 branches and 1 machine")


def test_a_form_sent_after_a_restart_says_that_it_was_not_sent(page, tmp_path):
    hub = RealHub(tmp_path / "server")
    with hub.running():
        sign_in(page, hub.url, hub.password)
        press(page, "Companies")
        fill(page, {"Name of a new company": "Acme"})
    with hub.running():
        press(page, "Add the company")
        sees(page, "that form was not sent")
        fill(page, {"Name": "admin", "Password": hub.password})
        press(page, "Sign in")
        sees(page, "No company yet")


def test_mistakes_are_told_at_their_fields_in_plain_words(page, client):
    def mistake_at(label):
        expect(box(page, label)).to_have_attribute("aria-invalid", "true")
        text = page.locator(".mistake").inner_text()
        assert not re.search(r"\[destination|is a key|_|\.[A-Z]|`|--|^Url", text), text

    client.open(f"{client.path}/destination?kind=webhook")
    fill(page, {"Webhook address": "ftp://127.0.0.1/punches", "Secret": SECRET})
    press(page, "Save the destination")
    mistake_at("Webhook address")
    client.open(f"/machines/new?branch={client.main}")
    fill(page, {"Serial number": "P1", "Address": "127.0.0.1", "Port": "eighty"})
    press(page, "Add the machine")
    mistake_at("Port")
    check(page, "machine-mistake")
    client.open("/integrations")
    fill(page, {"Address": "ftp://127.0.0.1/alerts"})
    press(page, "Send alerts there")
    mistake_at("Address")


def test_a_zones_two_names_are_one_zone(page, client):
    client.add_branch("Pune", "Asia/Calcutta")
    client.check_file("company,branch,zone", f"{client.name},Pune,Asia/Kolkata")
    sees(page, "The hub has all of it already.")


def test_a_pc_is_turned_down_on_its_own_page(page, client):
    pc = client.add_pc(confirm=False)
    client.open(f"/pcs/{pc.id}")
    press(page, "Turn down")
    press(page, "Yes, turn down")
    expect(page.locator(".notice.good")).to_contain_text(pc.name)
    client.open("/pairing")
    expect(page.locator(".newcomer").filter(has_text=pc.name)).to_have_count(0)


def test_each_list_is_filtered_by_what_is_typed(page, client):
    client.add_machine(), client.add_pc()
    lists = "accounts attention audit commands companies integrations machines pairing waiting"
    for path in ("/", client.path, *(f"/{name}" for name in lists.split())):
        # A short list shows its filter only once it is filtered.
        client.open(f"{path}?q=e")
        enter(page, page.get_by_role("searchbox"), "no such word")
        page.keyboard.press("Enter")
        sees(page, "Nothing matches “no such word”")
