"""What the page can ask for, through its real server."""

import socket
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from punchlog.adapters.data_folder import ipc
from punchlog.adapters.network.proxy import load_proxy
from punchlog.adapters.os.disk import SystemDisk
from punchlog.adapters.os.services import Definition
from punchlog.events.failures import PunchlogError
from punchlog.pipeline.installer import control
from punchlog.pipeline.runtime.replica import Replica
from punchlog.pipeline.runtime.requests import ImportFile
from punchlog.pipeline.setup.operations import destination, helping, machines, punches
from punchlog.pipeline.setup.overview import SetupOverview, WindowStatus
from punchlog.pipeline.setup.wording import page_message
from tests.adapters.machines.files import resaved_xlsx
from tests.simulators import frappe
from tests.support.cli import SECRET, until, webhook


def saved(punchlog):
    return tomllib.loads((punchlog.root / "punchlog.toml").read_text())


def change(window, serial, **typed):
    return machines.try_change(window, serial, typed)()


def import_file(window, serial, data):
    window.ask_and_send(ImportFile(serial, "a.dat", data, None, dry_run=False))


def test_a_saved_proxy_password_is_kept_only_for_the_same_proxy(browser, window):
    def saves(address, password):
        browser.open("/proxy")
        browser.press("Save", address=address, username="desk", password=password)
        return load_proxy(window.folder, SystemDisk()).proxy.password

    assert saves("127.0.0.1:9", "hunter2") == saves("127.0.0.1:9", "") == "hunter2"
    assert saves("127.0.0.1:10", "") == ""
    assert "hunter2" not in browser.heard


def test_a_destination_is_tried_before_it_is_saved(browser, punchlog, tmp_path):
    (tmp_path / "salaries.csv").write_text("Name,Salary\n")
    for kind, typed, cause in [
        ("csv", {"path": "punches.csv"}, "whole path"),
        ("csv", {"path": f"{tmp_path}/a.xlsx"}, "end in .csv"),
        ("csv", {"path": f"{tmp_path}/none/a.csv"}, "Create its folder, or choose another file."),
        ("csv", {"path": f"{tmp_path}/salaries.csv"}, "Choose another name."),
        ("webhook", {"url": "http://hr.test", "secret": SECRET}, "The address must begin with"),
        ("webhook", {"url": "hr.test", "secret": "!"}, "The secret must be whsec_"),
        ("webhook", {"url": "hr.invalid", "secret": "whsec_YQ=="}, "The secret is too short"),
    ]:
        assert cause in browser.choose(kind, **typed).text
    assert not (punchlog.root / "punchlog.toml").exists()
    browser.choose("csv", path=f' "{tmp_path}" ')
    assert saved(punchlog)["destination"] == {"kind": "csv", "path": f"{tmp_path}/punches.csv"}


def test_new_keys_for_frappe_keep_its_rules(punchlog, door, window):
    with frappe.serve(frappe.FrappeSite()) as site:
        rules = {"machines": {"Front door": {"direction": "in"}}}
        punchlog.configure(door.table, destination=site.destination(**rules) | {"api_secret": "a"})
        typed = {key: str(value) for key, value in site.destination().items()}
        with pytest.raises(PunchlogError):
            destination.try_choice(window, "frappe", typed | {"api_secret": "wrong"})
        destination.try_choice(window, "frappe", typed)()
        assert saved(punchlog)["destination"] == site.destination(**rules)


def test_the_form_refuses_a_weak_frappe_key_and_names_a_strict_shift(punchlog, door, window):
    with frappe.serve(frappe.FrappeSite(has_hr_role=False)) as site:
        site.add_shift("Night", determine_check_in_and_check_out=frappe.STRICT)
        punchlog.configure(door.table)
        typed = {key: str(value) for key, value in site.destination().items()}
        with pytest.raises(PunchlogError, match="role HR User"):
            destination.try_choice(window, "frappe", typed)
        site.has_hr_role = True
        (warning,) = destination.try_choice(window, "frappe", typed)().warnings
        assert "The shift Night would mark people absent" in warning


def test_a_machine_is_changed_replaced_and_removed(punchlog, door, window):
    punchlog.configure(door.table)
    door.password = "77"
    assert punches.read_all(window).problems
    assert not change(window, door.serial, password="77").problems
    old, door.serial = door.serial, "DOOR0002"
    result = punches.read_all(window)
    [problem] = result.problems
    assert page_message(result.detail(problem)).buttons == [("replace", "Use the new machine")]
    machines.replace_machine(window, old)
    assert [each["serial"] for each in saved(punchlog)["machine"]] == ["DOOR0002"]
    machines.remove_machine(window, "DOOR0002")
    assert "machine" not in saved(punchlog)


def test_each_spell_of_a_wrong_clock_is_decided_apart(punchlog, door, window, browser):
    punchlog.configure(door.table | {"set_clock": False})
    punches.read_all(window)
    for year in (2000, 2010):
        door.set_clock(datetime(year, 1, 1, 9))
        door.punch("7")
        punches.read_all(window)
    first, second = (
        f.values["row"] for f in browser.open("/waiting").forms if "Release" in f.buttons
    )
    browser.press("Yes, dismiss", first)
    browser.press("Release", second)
    [machine] = WindowStatus(window)()["machines"]
    assert (machine["held"], machine["dismissed"], machine["delivered"]) == (0, 1, 1)


def test_a_file_with_doubtful_dates_asks_for_their_order(browser):
    browser.add_machine(brand="file", serial="USB1")
    browser.open("/import")
    file = "a.csv", b"7\t03/04/2025 09:00:00\t1\t0\t1\t0\r\n"
    assert "Choose the order of its dates" in browser.press("Check the file", file=file).text
    browser.press("Check the file", day_first="yes")
    browser.press("Import")
    assert "Thu 3 Apr" in browser.open("/report", month="2025-04", view="days").text


def test_a_workbook_whose_one_day_may_be_swapped_asks_for_the_order(browser):
    browser.add_machine(brand="file", serial="USB1")
    browser.open("/import")
    file = "a.xlsx", resaved_xlsx([["User ID", "Time"], [7, datetime(2025, 3, 4, 9)]])
    asked = browser.press("Check the file", file=file).text
    assert "Day first makes it 3 April 2025" in asked and "Choose the order of its dates" in asked
    browser.press("Check the file", day_first="yes")
    browser.press("Import")
    assert "Thu 3 Apr" in browser.open("/report", month="2025-04", view="days").text


def test_a_file_asks_for_its_staff_column_and_then_which_results_are_punches(browser, punchlog):
    browser.add_machine(brand="file", serial="USB1")
    browser.open("/import")
    rows = b"PIN,User ID,Time,Result\n7,70,2025-04-21 09:00:00,1\n8,80,2025-04-21 09:01:00,0\n"
    browser.press("Check the file", file=("a.csv", rows))
    asked = browser.press("Check the file", column_staff="1").text
    assert "Rows that are punches" in asked and "Those with 1 under Result" in asked
    browser.press("Check the file", column_accepted="4:1")
    browser.press("Import")
    assert [punch["staff"] for punch in punchlog.punches()] == ["7"]


def test_an_attlog_that_counts_each_days_rows_asks_for_its_staff_column(browser, punchlog):
    browser.add_machine(brand="file", serial="USB1")
    browser.open("/import")
    rows = (f"{n}\t2025-04-{day} 08:0{n}:00\t31\t0\t1\t0\n" for day in (21, 22) for n in (1, 2, 3))
    asked = browser.press("Check the file", file=("a.dat", "".join(rows).encode())).text
    assert "Column with the staff number" in asked
    browser.press("Check the file", column_staff="3")
    browser.press("Import")
    assert {punch["staff"] for punch in punchlog.punches()} == {"31"}


@pytest.mark.parametrize(("ahead", "told"), [(110, []), (-300, ["This PC's clock is 5 min fast"])])
def test_a_pc_clock_that_is_over_two_minutes_off_is_told(punchlog, window, ahead, told):
    window.folder.run.mkdir(parents=True)
    ipc.announce(window.folder, 0, ahead, {})
    problems = WindowStatus(window)()["problems"]
    assert [each.text.partition(".")[0] for each in problems] == told


def test_broken_settings_are_told_and_left_alone(punchlog, window):
    punchlog.configure()
    (punchlog.root / "punchlog.toml").write_text("[destination\n")
    with pytest.raises(PunchlogError, match=r"punchlog\.toml"):
        destination.try_choice(window, "csv", {"path": str(punchlog.root.parent)})
    assert (punchlog.root / "punchlog.toml").read_text() == "[destination\n"


def test_the_window_lets_go_of_the_folder_for_the_service(window, monkeypatch):
    supervisor, seen = window.supervisor, []
    monkeypatch.setattr(control, "require_administrator", lambda: None)
    monkeypatch.setattr(
        control, "install", lambda _, root: seen.append((root, supervisor.reader()))
    )
    supervisor.stand_in()
    until(lambda: supervisor.reader() == "window")
    helping.keep_running(window)
    assert seen == [(window.folder.root, "nobody")]


def test_a_stopped_service_is_started_and_another_folders_is_left(
    punchlog, door, payroll, window, services, monkeypatch
):
    supervisor, started = window.supervisor, []
    monkeypatch.setattr(control, "require_administrator", lambda: None)
    monkeypatch.setattr(control, "start", started.append)
    punchlog.configure(door.table, destination=webhook(payroll))
    services.definition = Definition(Path("python"), punchlog.root)
    supervisor.stand_in()
    assert supervisor.reader() == "nobody"
    punches.look_for_punches(window)
    door.punch("7")
    punches.look_for_punches(window)
    assert len(payroll.punches()) == 1
    helping.keep_running(window)
    assert started == [services]
    services.definition = Definition(Path("python"), Path("/elsewhere"))
    assert not supervisor.can_keep_running()


def test_the_window_does_not_stand_in_where_it_might_turn_an_old_agent_off(punchlog, window):
    (agent := punchlog.root.parent / "agent.json").write_text("{}")
    punchlog.configure(handover={"file": str(agent)})
    window.supervisor.stand_in()
    assert window.supervisor.reader() == "nobody"


def test_a_saved_password_goes_to_no_newly_typed_address(punchlog, door, window):
    door.password = "77"
    punchlog.configure(door.table | {"host": "localhost", "password": "77"})
    with pytest.raises(PunchlogError, match="Type its comm key again"):
        change(window, door.serial, host="127.0.0.1")
    assert not change(window, door.serial, host="localhost", zone="UTC").problems
    assert not change(window, door.serial, host="127.0.0.1", password="77").problems
    assert saved(punchlog)["machine"][0]["host"] == "127.0.0.1"


def test_the_file_is_not_put_where_only_punchlog_can_open_it(punchlog, window):
    punchlog.configure()
    for path in (punchlog.root, punchlog.root / "cache" / "a.csv"):
        with pytest.raises(PunchlogError, match="punchlog's own folder"):
            destination.try_choice(window, "csv", {"path": str(path)})


def test_a_service_manager_that_fails_is_told_and_does_not_end_the_page(browser, services):
    def refuse():
        raise PermissionError(13, "Permission denied", "punchlog.service")

    services.installed = refuse
    assert "Cannot use punchlog.service" in browser.open("/").text
    assert browser.open("/help").status == 200


def test_a_machine_is_renamed_unless_a_frappe_rule_would_lose_it(punchlog, door, window):
    punchlog.configure(door.table)
    assert change(window, door.serial, name="Gate").lines == ["Saved Gate."]
    assert saved(punchlog)["machine"] == [door.table | {"name": "Gate"}]
    site = {"kind": "frappe", "url": "http://127.0.0.1:9", "api_key": "a", "api_secret": "b"}
    rules = {"machines": {"Front door": {"direction": "in"}}}
    punchlog.configure(door.table, destination=site | rules)
    with pytest.raises(PunchlogError, match="Front door"):
        change(window, door.serial, name="Gate")
    assert saved(punchlog)["machine"] == [door.table]


def test_a_lost_folder_is_one_problem_for_all_machines_with_a_way_out(punchlog, window, tmp_path):
    files = [{"brand": "file", "serial": serial} for serial in ("A", "B")]
    punchlog.configure(*files, destination={"kind": "csv", "path": f"{tmp_path}/gone/a.csv"})
    for staff, serial in enumerate("AB", 7):
        data = b"%d\t2025-04-03 09:00:00\t1\t0\t1\t0\r\n" % staff
        import_file(window, serial, data)
    [problem] = WindowStatus(window)()["problems"]
    assert problem.text.startswith("2 punches cannot be sent yet. Cannot write")
    assert problem.buttons == [("destination", "Change destination")]


def test_the_doctor_offers_to_change_a_wrong_key(punchlog, door, window):
    punchlog.configure(door.table)
    door.password = "77"
    [problem] = helping.diagnose(window).data["problem"]
    assert (problem.machine, problem.buttons) == (door.serial, [("change", "Change")])


def test_a_look_loads_only_the_logs_that_have_changed(punchlog, door, window, monkeypatch):
    punchlog.configure(door.table, {"brand": "file", "serial": "USB1"})
    assert punches.read_all(window).lines == ["There are no new punches."]
    look = SetupOverview(window.folder)
    look()
    door.punch("7")
    assert punches.read_all(window).lines == ["Read 1 new punch.", "Sent 1 punch."]
    load, loaded = Replica.load, []
    monkeypatch.setattr(Replica, "load", lambda self: (loaded.append(self.serial), load(self)))
    for _ in range(2):
        assert [punch["staff"] for punch in look()["latest"]] == ["7"]
    # The PC's own log has noted the new end of that one.
    assert loaded == [door.serial, ""]


@pytest.mark.parametrize(("most", "days_back"), [(3, 90), (2, 5), (0, 2)])
def test_the_file_for_support_goes_back_as_far_as_fits(
    punchlog, window, monkeypatch, most, days_back
):
    today = datetime.now(UTC).date()
    punchlog.configure({"brand": "file", "serial": "USB1"})
    rows = (f"7\t{today - timedelta(back)} 09:00:00\t1\t0\t1\t0\r\n" for back in (200, 9, 5, 2))
    import_file(window, "USB1", "".join(rows).encode())
    monkeypatch.setattr(helping, "SUPPORT_PUNCHES_MAX", most)
    assert f"the days from {today - timedelta(days_back)}," in helping.support_file(window).lines[0]


def test_a_machine_is_changed_under_the_serial_of_its_log(punchlog, window):
    long = "DS-K1T341AM20240101V030200ENAB1234567"
    punchlog.configure({"brand": "file", "serial": long})
    punches.read_all(window)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        place = {"host": "127.0.0.1", "port": silent.getsockname()[1]}
        punchlog.configure({"brand": "hikvision", "serial": long[-9:], **place})
        assert change(window, long, name="Gate").lines == ["Saved Gate."]
    assert saved(punchlog)["machine"][0]["name"] == "Gate"
