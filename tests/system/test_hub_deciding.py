"""On the hub, in Chromium: releasing by true time, accepting gaps, and what lists lack."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from punchlog.events import facts
from punchlog.events.gaps import GapFound
from punchlog.events.punch import Punch
from tests.support.cli import Punchlog, until
from tests.support.hub import RealHub
from tests.system.driving import box, enter, fill, press, sees, tab_to
from tests.system.hub_driving import (
    check,
    download,
    key_fill,
    key_go,
    now,
    sign_in,
    taking_commands,
    write_to,
)
from tests.system.hub_driving import client as client
from tests.system.hub_driving import hub as hub
from tests.system.hub_driving import page as page


def test_gaps_and_held_punches_on_a_pc_are_decided_from_the_hub(page, hub, client):
    door = client.add_machine()
    door.punch("9", now() - timedelta(days=3))
    pc = client.add_pc()
    pc("sync")
    assert "older punches" in hub("punches").stderr
    door.clear()
    door.punch("7")
    pc("sync", status=None)
    for staff, minute in (("0042", 4), ("7", 6)):
        door.punch(staff, datetime(2000, 1, 1, 0, minute))
    pc("sync", status=None)
    assert "--first-time" in hub("waiting").stdout
    assert "add --force" in hub("pc", "command", pc.id, "release-held", status=2).stderr
    folder = hub.json("company", "list")["companies"][0]["folder"]
    assert "are held on" in Punchlog(folder)("report").stderr

    client.open("/")
    check(page, "gap-fleet")
    press(page, page.get_by_role("link", name="Gap Punches of"))
    check(page, "gap-machine")
    press(page, "Accept the gaps")
    press(page, "Yes, accept the gaps")
    sees(page, "It looks for commands")
    fill(page, {"Command": "Accept gaps"})
    expect(box(page, "From")).to_be_visible()
    press(page, "Send to the PC")
    expect(page.locator(".command").filter(has_text="Accept gaps")).to_have_count(2)

    client.open("/punches")
    sees(page, "These days are incomplete")
    assert download(page)[0].endswith("-incomplete.csv")

    key_go(page, "Parked and held")
    tab_to(page, page.get_by_text("Give a shift instead"))
    page.keyboard.press("Enter")
    key_fill(page, {"Move their times by": "+1h"})
    expect(page.get_by_text("the first would be at")).to_be_hidden()
    key_go(page, "Release")
    sees(page, "2000-01-01 01:04:00")
    expect(page.get_by_label("That date is really right")).to_be_visible()
    check(page, "release-far")
    true_time = (now() - timedelta(minutes=30)).replace(second=0)
    tab_to(page, box(page, "True time of the first one"))
    page.keyboard.type(f"{true_time:%m%d%Y}")
    page.keyboard.press("Tab")
    page.keyboard.type(f"{true_time:%I%M%S%p}"[:-1])
    key_go(page, "Release")
    expect(page.locator("p.preview")).to_contain_text(f"would be at {true_time}")
    key_go(page, "Release")
    sees(page, "Its PC has been asked")

    with taking_commands(pc):
        until(lambda: f",0042,{true_time.isoformat()}" in hub("punches").stdout, 90)
    assert pc.json("gaps", status=0)["gaps"][0]["accepted"]


def test_a_machine_that_calls_the_hub_itself(page, tmp_path):
    hub, moment = RealHub(tmp_path / "server"), datetime.now(UTC)
    hub("company", "add", "Acme")
    hub("branch", "add", "Main", "--zone", "Europe/Berlin")
    hub("machine", "add", "D1", "--brand", "adms", "--path", "direct", "--name", "Gate")
    hold = facts.Hold("clock", episode=1, margin=3600)
    write_to(
        hub.json("company", "list")["companies"][0]["folder"],
        "D1",
        facts.PunchesRecorded(1, [Punch("7", "2025-10-26T02:30:00", 0, 1)], "push", hold),
        GapFound("machine_log", moment - timedelta(hours=5), moment),
        facts.CallerRefused("10.0.0.9"),
    )
    for typed, advice in (("2025-01-01 9:00", "add --force"), ("", "is not a date")):
        assert advice in hub("queue", "release", "--first-time", typed, status=2).stderr
    with hub.running():
        sign_in(page, hub.url, hub.password)
        page.goto(f"{hub.url}/attention")
        check(page, "direct-attention")
        press(page, page.get_by_role("link", name="Machine Something else has called"))
        sees(page, "Something else has called")
        check(page, "direct-machine")
        press(page, "Accept the loss")
        press(page, "Yes, accept the loss")
        sees(page, "A person has accepted that.")
        page.goto(f"{hub.url}/waiting")
        press(page, "Dismiss")
        sees(page, "1 held punch from Gate will not reach payroll")
        press(page, "Yes, dismiss")
        sees(page, "No punch waits for a person")
        page.goto(f"{hub.url}/machine?serial=D1")
        enter(page, page.locator("#older").get_by_label("From"), "2025-10-01")
        press(page, "Bring them in")
        sees(page, "Asked D1 for its punches from 2025-10-01")
        # It goes back to being held, and is not sent with its doubtful time.
        page.wait_for_load_state()
        press(page, "Put them back")
        expect(page.locator("#restore")).to_have_count(0)
        page.goto(f"{hub.url}/waiting")
        key = page.locator("[name=row]").input_value()
        page.goto(f"{hub.url}/waiting?punches={key}")
        sees(page, "1 held punch from Gate")
        check(page, "waiting-punches")
        page.go_back()
        enter(page, page.get_by_label("That time came twice"), "After the clocks went back")
        check(page, "repeated-hour")
        press(page, "Release")
        sees(page, "Kept 1 punch on the hub")
        assert ",7,2025-10-26T02:30:00+01:00," in hub("punches").stdout
