"""`machine clear-log`, as a person types it."""

from tests.support.cli import webhook


def test_it_shows_the_plan_and_clears_only_when_told_to(punchlog, door, payroll, days_ago):
    for days in range(9, 0, -1):
        door.punch("7", days_ago(days))
    punchlog.configure(door.table, destination=webhook(payroll))
    command = "machine", "clear-log", "Front door"
    assert "holds 9 records" in punchlog(*command, "--dry-run").stdout
    assert "Add --yes" in punchlog(*command, input="", status=2).stderr
    assert "Nothing was changed" in punchlog(*command, input="n\n", status=1).stdout
    assert len(door.records) == 9
    assert "Cleared the log of Front door" in punchlog(*command, input="y\n").stdout
    assert "empty already" in punchlog(*command, "--yes").stdout
    assert (door.records, payroll.punches()) == ([], [])
    punchlog("backfill", "Front door", "--from", f"{days_ago(9):%F}")
    assert len(payroll.punches()) == 9
    punchlog("replay", punchlog.root, "--check")
