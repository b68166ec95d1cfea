"""The commands, against a simulated Frappe site on a real socket."""

from tests.simulators.frappe import FrappeSite, serve


def test_a_backlog_goes_over_one_connection_and_the_refused_are_listed_by_person(
    punchlog, door, days_ago
):
    for days in (3, 2, 1):
        door.punch("0042", days_ago(days))
        door.punch("7", days_ago(days))
    with serve(FrappeSite().hire("0042")) as site:
        punchlog.configure(door.table, destination=site.destination(convert_times=False))
        punchlog("backfill", door.serial, "--from", days_ago(3).date())
        assert site.stored() == [("0042", str(days_ago(days)), "") for days in (3, 2, 1)]
        assert site.connections == 1
        punchlog("reconcile")

    (person,) = punchlog.json("parked")["people"]
    assert (person["staff"], person["name"], person["punches"]) == ("7", "Staff 7", 3)
    assert punchlog("parked").stdout.count("417 unknown_staff") == 1
    assert punchlog("parked", "--each").stdout.count("417 unknown_staff") == 3
    punchlog("replay", punchlog.root, "--check", "--timeline")
    for path in punchlog.root.rglob("*.jsonl"):
        assert site.api_secret not in path.read_text()


def test_parked_says_how_to_give_a_site_the_coordinates_that_it_wants(punchlog, door, days_ago):
    door.punch("7", days_ago(1))
    with serve(FrappeSite(place=(12.97, 77.59)).hire("7")) as site:
        punchlog.configure(door.table, destination=site.destination())
        punchlog("backfill", door.serial, "--from", days_ago(1).date(), status=None)
    assert "Set `latitude` and `longitude`" in punchlog("parked").stdout
