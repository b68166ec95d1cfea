"""Finding, downloading and releasing punches on the hub, where it is easy to be misled."""

import re
from contextlib import ExitStack
from copy import copy
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from punchlog.adapters.simulators import receiver
from tests.support.cli import SECRET
from tests.system.driving import control, enter, fill, press, sees
from tests.system.hub_driving import (
    PATIENCE_MS,
    Client,
    check,
    download,
    now,
    sign_in,
    taking_commands,
)
from tests.system.hub_driving import client as client
from tests.system.hub_driving import hub as hub
from tests.system.hub_driving import page as page


def listed(page):
    """Returns the rows of the punches that count for payroll."""
    return page.locator("#found > .card:not(.marked) tbody tr")


def with_a_month_of_punches(client):
    door = client.add_machine()
    for days in (25, 20, 2, 1):
        for staff in ("0042", "7"):
            door.punch(staff, now() - timedelta(days=days))
    pc = client.add_pc()
    pc("sync")
    pc("backfill", door.serial, "--from", day(30))
    pc("sync")
    return door, pc


@pytest.fixture(scope="module")
def shared_client(browser, hub, tmp_path_factory):
    with browser.new_context() as context, ExitStack() as simulators:
        sign_in(page := context.new_page(), hub.url, hub.password)
        client = Client(page, hub, tmp_path_factory.mktemp("shared"), simulators)
        client.door, client.pc = with_a_month_of_punches(client)
        yield client


@pytest.fixture
def month(shared_client, page, hub):
    """A client with eight punches, for the tests that leave those as they are."""
    sign_in(page, hub.url, hub.password)
    client = copy(shared_client)
    client.page = page
    return client


def day(back):
    return f"{now() - timedelta(days=back):%Y-%m-%d}"


def test_a_download_has_what_is_typed_and_not_the_earlier_search(page, month):
    month.search({"Name or staff number": "7", "From": day(7)})
    expect(listed(page)).to_have_count(2)
    fill(page, {"Name or staff number": "", "From": day(30)})
    name, rows = download(page)
    assert len(rows) == 8
    assert name == f"punches-{month.name.replace(' ', '-')}-{day(30)}-to-{day(0)}.csv"
    expect(listed(page)).to_have_count(8)


def test_a_moved_machines_past_punches_stay_where_they_were_made(page, client):
    door, _ = with_a_month_of_punches(client)
    yard, other = client.add_branch("Yard"), client.another()
    client.open(door.path)
    fill(page, {"Branch": other.main})
    press(page, "Save")
    sees(page, "retire it and add it there")
    fill(page, {"Branch": yard})
    press(page, "Save")
    expect(page.locator(".lead")).to_contain_text("Yard")
    client.post(door.path, "retire")
    other.post("/machines/new", "save", branch=other.main, brand="zkteco", serial=door.serial)
    for branch in (yard, other.main):
        client.search(place=branch)
        sees(page, "No punch found")
    client.search(place=client.main)
    expect(listed(page)).to_have_count(4)
    assert [row["branch"] for row in download(page)[1]] == ["Main"] * 4


def test_a_name_or_a_number_without_its_zeros_finds_her_punches(page, month):
    for typed in ("fortytwo", "42", "0042"):
        month.search({"Name or staff number": typed})
        expect(listed(page)).to_contain_text(["Staff Fortytwo 0042"] * 2)
        expect(listed(page)).to_have_count(2)


def test_a_release_takes_the_true_time_says_how_it_ended_and_is_audited(page, client):
    door, pc = client.office()
    door.punch("7", datetime(2000, 1, 1, 0, 4))
    pc("sync", status=None)
    true_time = (now() - timedelta(minutes=30)).replace(second=0)
    client.open(f"/waiting?q={door.serial}")
    fill(page, {"True time of the first one": f"{true_time:%Y-%m-%dT%H:%M}"})
    press(page, "Release")
    sees(page, "Nothing is released yet")
    press(page, "Release")
    sees(page, "Its PC has been asked")
    with taking_commands(pc):
        expect(page.locator("#outcomes")).to_contain_text("Sent 1 punch", timeout=PATIENCE_MS)
        expect(control(page, "Release")).to_have_count(0)
        check(page, "released")
    press(page, "Audit trail")
    sees(page, f"{true_time:%Y-%m-%d %H:%M}")


def test_a_retry_that_is_refused_again_says_so_on_the_same_page(page, client):
    door, pc = client.office()

    def answer(call):
        return receiver.SimulatedResponse(422 if call.punches else 200)

    with receiver.serve(receiver.Receiver(answer)) as payroll:
        path = f"{client.path}/destination?kind=webhook"
        client.post(path, "destination", url=payroll.url, secret=SECRET)
        door.punch("7")
        pc("sync")
        client.open(f"/waiting?q={door.serial}")
        press(page, "Try again")
        expect(page.locator(".notice.bad, .notice.warn").filter(visible=True)).to_contain_text(
            "refused"
        )
        check(page, "refused-again")
        assert "unprocessable" not in page.inner_text("main")


def test_the_page_and_its_file_have_the_same_rows_and_held_punches_are_named(page, month):
    door, pc = month.door, month.pc
    door.punch("7", datetime(2000, 1, 1, 0, 4))
    pc("sync", status=None)
    month.search({"From": "2000-01-01"})
    sees(page, f"held on {pc.name}")
    sees(page, "is not in the CSV file")
    expect(listed(page).first.get_by_text("On the hub")).to_be_visible()
    check(page, "punches-held")
    times = [" ".join(text.split()[:2]) for text in listed(page).all_inner_texts()]
    _, rows = download(page)
    assert len(rows) == 8
    assert sorted(times) == sorted(row["time"][:19].replace("T", " ") for row in rows)


def test_a_machines_name_is_looked_up_in_the_chosen_branch_and_two_years_download(page, month):
    door = month.door
    month.add_machine(branch=month.add_branch("Yard"))
    elsewhere = month.another().add_machine()
    month.search({"Machine": "Front door", "From": day(730)}, month.main)
    expect(listed(page)).to_have_count(8)
    assert elsewhere.serial not in page.content()
    _, rows = download(page)
    assert len(rows) == 8 and all(door.serial in row.values() for row in rows)


def test_a_replacing_pc_does_not_count_delivered_punches_as_older(page, client):
    door = client.add_machine()
    for days in (41, 40):
        door.punch("7", now() - timedelta(days=days))
    old = client.add_pc()
    old("sync")
    for staff in ("1", "2", "3"):
        door.punch(staff)
    old("sync")
    new = client.add_pc(confirm=False)
    client.open(f"/pcs/{new.id}")
    enter(page, page.get_by_label("Replaces"), old.name)
    press(page, "Confirm")
    sees(page, "This PC")
    new("sync")
    client.open(door.path)
    expect(page.locator("#about")).to_contain_text(new.name)
    expect(page.locator("#about")).to_contain_text(re.compile(r"Older\s*2 punches from before"))
    client.search()
    expect(listed(page)).to_have_count(3)
