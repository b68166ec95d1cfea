"""Every form of the hub works with its defaults untouched, and only what it needs typed in."""

from playwright.sync_api import expect

from punchlog.adapters.destinations.registry import all_kinds
from punchlog.adapters.simulators import receiver
from punchlog.events.brands import BRANDS
from tests.simulators import frappe
from tests.support.cli import SECRET, Punchlog
from tests.system.driving import box, choose_file, control, fill, press, sees
from tests.system.hub_driving import as_upload, check, now, sign_in
from tests.system.hub_driving import hub as hub
from tests.system.hub_driving import page as page
from tests.system.other_payrolls import others as others


def submit(page, label, values={}):  # noqa: B006
    """Sends a form, answers its question if it has one, and expects no error."""
    fill(page, values)
    asks = control(page, label).get_attribute("popovertarget")
    if asks:
        press(page, label)
    with page.expect_navigation() as sent:
        press(page, f"Yes, {label.lower()}" if asks else label)
    assert sent.value.ok, (label, page.get_by_role("alert").all_inner_texts())
    assert not page.get_by_role("alert").all_inner_texts(), label


def add_and_save_each_brand(page, url):
    for number, brand in enumerate(BRANDS):
        page.goto(f"{url}/machines/new")
        fill(page, {"Brand": brand})
        serial = "02:00:00:11:22:33" if brand == "sintech" else f"SERIAL{number:04}"
        submit(page, "Add the machine", {"Serial number": serial})
        expect(page.locator("#about")).to_contain_text(BRANDS[brand].title)
        submit(page, "Save")
        sees(page, "Nothing changed.")


def set_each_destination(page, company, others):
    with receiver.serve(receiver.Receiver()) as hook, frappe.serve(frappe.FrappeSite()) as site:
        keys = {"API key": site.api_key, "API secret": site.api_secret}
        needed = {
            "sql": others["sql"][0],
            "files": {},
            "http": others["http"][0],
            "odoo": others["odoo"][0],
            "csv": {},
            "webhook": {"Webhook address": hook.url, "Secret": SECRET},
            "frappe": {"Site's address": site.url, **keys},
        }
        assert needed.keys() == all_kinds().keys()
        for kind, values in needed.items():
            # The second time it is a change, for which nothing needs typing.
            for typed in (values, {}):
                page.goto(f"{company}/destination?kind={kind}")
                submit(page, "Save the destination", typed)
                sees(page, "The destination is saved.")
            submit(page, "Try it")
            submit(page, "Send again", {"From": f"{now():%Y-%m-%d}"})
        submit(page, "Save the rules")
        check(page, "company-frappe")
        press(page, "Change the destination")
        submit(page, "Stop sending")
        press(page, "API and alerts")
        submit(page, "Send alerts there", {"Address": hook.url})
        submit(page, "Turn off")


def give_each_command(page):
    for label in ("Sync now", "Run doctor", "Search the network"):
        submit(page, label)
    for label in box(page, "Command").locator("option").all_inner_texts():
        fill(page, {"Command": label})
        required = page.locator("input:required").filter(visible=True).count()
        submit(page, "Send to the PC", {"From": f"{now():%Y-%m-%d}"} if required else {})


def test_every_form_with_its_defaults(page, hub, tmp_path, others):
    # The PC never runs, so it carries out no command and calls no machine.
    pc = Punchlog(tmp_path / "office")
    sign_in(page, hub.url, hub.password)
    press(page, "Companies")
    submit(page, "Add the company", {"Name of a new company": "Acme"})
    company = page.url
    submit(page, "Add the branch", {"Name of a new branch": "Main"})
    submit(page, "Rename")
    press(page, "Main")
    branch = page.url
    submit(page, "Save")
    for place in (branch, company):
        page.goto(place)
        submit(page, "Archive")
        submit(page, "Bring it back")

    for make, decide in (("Make the codes", "Turn down"), ("Make a code", "Confirm")):
        page.goto(f"{hub.url}/pairing")
        submit(page, make)
        Punchlog(pc.root / decide)(*page.locator(".copyable code").inner_text().split()[1:])
        submit(page, decide)
    pcs_page = page.url

    press(page, "Add a machine")
    submit(page, "Add the machine", {"Serial number": "FIRST1"})
    machine = page.url
    page.goto(pcs_page)
    give_each_command(page)
    for label in ("Set its clock", "Find it", "Bring them in"):
        page.goto(machine)
        submit(page, label, {"From": f"{now():%Y-%m-%d}"} if label == "Bring them in" else {})
    page.goto(machine)
    submit(page, "Replace the machine", {"New machine\u2019s serial": "SECOND2"})
    for label in ("Yes, replace it", "Retire", "Archive", "Bring it back", "Put back in use"):
        submit(page, label)
    add_and_save_each_brand(page, hub.url)
    page.goto(f"{hub.url}/machines/import")
    choose_file(page, as_upload("branch,zone", "Yard,UTC"))
    submit(page, "Check the file")
    submit(page, "Import")
    set_each_destination(page, company, others)

    submit(page, "Make a token", {"Name of a new token": "Payroll"})
    submit(page, "Revoke")
    for name, show, save in (
        ("Find a punch", "Search", "Download CSV"),
        ("Report", "Show", "Save for Excel"),
    ):
        press(page, name)
        submit(page, show)
        with page.expect_download() as saved:
            press(page, save)
        assert saved.value.path().stat().st_size
    page.goto(pcs_page)
    submit(page, "Revoke")
    press(page, "Accounts")
    submit(page, "Add the account", {"Name": "reader"})
    submit(page, "Reset password")
    submit(page, "Remove")
    press(page, "Change your password")
    new = dict.fromkeys(("New password", "The new one again"), "a long new password")
    submit(page, "Change the password", {"Present password": hub.password, **new})
    submit(page, "Sign out")
    sees(page, "Sign in to the hub")
