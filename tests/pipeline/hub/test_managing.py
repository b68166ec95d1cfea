"""Rights, accounts, and the import of a fleet."""

import anyio
import pytest
from msgspec.structs import replace

from punchlog.events.failures import UsageError
from punchlog.events.protocol import COMMANDS, Command
from punchlog.events.rate_limiter import Throttled
from punchlog.pipeline.cli.hub import pcs
from punchlog.pipeline.hub import audit_trail, requests
from punchlog.pipeline.hub.actions.perform import AnyRequest
from punchlog.pipeline.hub.passwords import PasswordChecker
from punchlog.pipeline.people.requests import SavePerson
from punchlog.pipeline.runtime.requests import ClearLog
from punchlog.stages.hub.access import Actor, Forbidden, NotFound
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.people.changes import PersonChange
from punchlog.stages.timesheet.query import TimesheetQuery
from tests.pipeline.hub.support import office, on_a_hub, punch
from tests.simulation.pc import WEBHOOK
from tests.simulation.virtual import run_virtually
from tests.support.hub import OWNER, VirtualHub

FLEET = (
    "company,branch,zone,name,brand,serial,host,password\n"
    "Acme,Nord é,Europe/Paris,Door,zkteco,0012,10.0.0.5,0042\n"
    'Acme,Nord é,,"Gate, back",hikvision,FA1234567,10.0.0.6,p;w\n'
    "Other,South,Asia/Dubai,,,,,\n"
)


def about_acme(hub, pc, plan):
    company = next(iter(hub.hub.fleet.companies))
    branch = next(iter(hub.hub.fleet.branches))
    day = Selection(serial="A1", first_day="2027-03-01")
    timesheet = TimesheetQuery(first_day="2027-03-01", last_day="2027-03-31")
    return [
        requests.SaveCompany("New", company),
        requests.SetDestination(company, WEBHOOK),
        requests.SaveBranch("New", "UTC", company),
        requests.SaveBranch("New", "UTC", branch=branch),
        requests.SaveMachine({"serial": "N1", "brand": "adms", "branch": branch}),
        requests.SaveMachine({"serial": "N1", "brand": "adms", "pc": pc.id}),
        requests.SaveMachine({"host": "10.6.6.6"}, "A1"),
        requests.RetireMachine("A1"),
        requests.Archive("company", company),
        requests.Archive("branch", branch),
        requests.Archive("machine", "A1"),
        requests.CheckDestination(company, WEBHOOK),
        requests.ImportFleet(b"branch,zone\nNew,UTC\n", company),
        requests.ImportFleet(b"company,branch,zone\nAcme,New,UTC\n"),
        requests.ImportFleet(b"branch,brand,serial,host\nFar,zkteco,A1,10.6.6.6\n"),
        requests.IssueCodes([branch]),
        requests.IssueCodes([], company),
        requests.CheckDestination(company),
        requests.CompareDestination(company, accept=True),
        requests.AcceptLoss("A1"),
        requests.ReplaceMachine("A1", {"serial": "A2"}),
        requests.Confirm(pc.id),
        requests.Revoke(pc.id),
        requests.ClearFlags(pc.id),
        requests.GiveCommand(pc.id, Command("x", "sync")),
        requests.GiveCommand("", Command("x", "find", machine="A1")),
        requests.MoveWaiting(company, "parked", Selection()),
        requests.ResendOrBackfill("", "resend", day),
        requests.SaveAccount("new", company=company),
        requests.SetPassword("chief"),
        requests.RemoveAccount("chief"),
        requests.IssueToken("new", company),
        requests.RevokeToken("payroll"),
        requests.SetAlertWebhook("https://payroll.test/"),
        requests.ForCompany(company, SavePerson(PersonChange(number="7"))),
        requests.ThroughPcs(company, ClearLog("A1")),
        requests.ThroughPcs("", ClearLog("A1")),
        requests.GoAhead(*plan),
        requests.ShowGroup(plan[0]),
        requests.FindCompany(company),
        requests.DescribeTimesheet(company, "", timesheet),
        requests.DescribeTimesheet("", branch, timesheet),
        requests.DescribeTimesheet("", "", replace(timesheet, serial="A1")),
        requests.Show("pc", pc.id),
        requests.Show("machines", company),
        requests.ListPunches("", day),
        requests.ListMissing(company, day),
    ]


@pytest.mark.anyio
@pytest.mark.parametrize("who", ["another company", "a reader"])
async def test_an_account_can_do_nothing_outside_its_rights(who):
    hub = VirtualHub()
    async with hub.running():
        pc = await office(hub)
        await office(hub, "B1", "Other", "Far")
        await hub.do(requests.SaveAccount("chief", "a long password"))
        await hub.do(requests.IssueToken("payroll", "Acme"))
        await pc.beat(can_write_people=True)
        plan = (await hub.do(requests.ThroughPcs("", ClearLog("A1")))).data
        [(_, command)] = plan["commands"]
        await pc.call("POST", f"/v1/commands/{command}/result", {"ok": True})
        asked = about_acme(hub, pc, (plan["group"], [command]))
        ours = {kind for kind in AnyRequest.__args__ if kind.__module__ == requests.__name__}
        assert {type(request) for request in asked} == ours
        actor, head = (
            Actor("guest", list(hub.hub.fleet.companies)[1]),
            hub.hub.fleet_logs.system_log.head,
        )
        if who == "a reader":
            actor, asked = Actor("guest", is_read_only=True), asked[:-9]
        for request in asked:
            with pytest.raises(UsageError) as raised:
                await hub.do(request, actor)
            assert isinstance(raised.value, Forbidden | NotFound) or "Line 2" in str(raised.value)
            assert "Main" not in str(raised.value)
        assert hub.hub.fleet_logs.system_log.head == head


@on_a_hub
async def test_a_companys_account_is_shown_only_that_company(hub):
    async with hub.running():
        await office(hub)
        await office(hub, "B1", "Other", "Far")
        await hub.do(requests.IssueToken("Acme payroll", "Acme"))
        await anyio.sleep(3600)
        actor = Actor("guest", list(hub.hub.fleet.companies)[1])
        for what in [
            "status",
            "companies",
            "branches",
            "machines",
            "pcs",
            "waiting",
            "accounts",
            "tokens",
            "audit",
        ]:
            shown = str((await hub.do(requests.Show(what), actor)).data)
            assert not any(word in shown for word in ("Acme", "Main", "A1"))
            assert "Other" in shown or what in ("waiting", "accounts", "tokens")


@pytest.mark.anyio
async def test_signing_in_is_throttled_and_no_secret_is_stored_as_it_is():
    hub = VirtualHub()
    async with hub.running():
        await office(hub, password="246810")
        await hub.do(requests.SaveAccount("Chief", "correct horse"))
        await hub.do(requests.SetDestination("Acme", WEBHOOK))
        await hub.do(requests.SetAlertWebhook("https://payroll.test/hidden-path"))
        token = (await hub.do(requests.IssueToken("payroll", "Acme"))).data["token"]
        code, door = await hub.code("Main"), PasswordChecker(hub.hub)
        assert (await door.account_of(" chief", "correct horse", "192.0.2.1")).name == "Chief"
        for name in ["Chief", "nobody"] * 5:
            assert await door.account_of(name, "wrong", "192.0.2.1") is None
        with pytest.raises(Throttled):
            await door.account_of("Chief", "correct horse", "192.0.2.1")
        assert await door.account_of("Chief", "correct horse", "192.0.2.2")
    stored = b"".join(f.data for folder in hub.disk.folders.values() for f in folder.values() if f)
    for secret in (
        "246810",
        "correct horse",
        "scrypt",
        WEBHOOK["secret"],
        "hidden-path",
        token,
        f'"{code}"',
    ):
        assert secret.encode() not in stored


@on_a_hub
async def test_a_page_cannot_point_a_csv_file_outside_the_companys_folder(hub):
    async with hub.running():
        pc = await office(hub)
        for path in ("/etc/x.csv", "../x.csv", "logs/A1/000000000001.jsonl"):
            with pytest.raises(UsageError, match="only be a name"):
                await hub.do(requests.SetDestination("Acme", {"path": path}), Actor("chief"))
        await hub.do(requests.SetDestination("Acme", {"path": "out.csv"}), Actor("chief"))
        await pc.upload("A1", punch("A1", "0042"))
        await anyio.sleep(20)
        assert b",A1,0042," in hub.disk.read(hub.company().folder.root / "out.csv")


def imported(data):
    async def main():
        async with (hub := VirtualHub()).running():
            await hub.do(requests.ImportFleet(data))
            head, fleet = hub.hub.fleet_logs.system_log.head, hub.hub.fleet
            assert (await hub.do(requests.ImportFleet(data))).data["changed"] == 0
            assert hub.hub.fleet_logs.system_log.head == head
            return [fleet.place(key) for key in fleet.branches], [
                (row.name, row.serial, row.zone, row.path, hub.hub.vault.get(row.secret))
                for row in fleet.machines.values()
            ]

    return run_virtually(main)


@pytest.mark.parametrize(
    "data",
    [
        FLEET.encode(),
        FLEET.replace("\n", "\r\n").encode("utf-8-sig"),
        FLEET.replace("\n", "\r").encode(),
        FLEET.encode("cp1252"),
        FLEET.replace(",", "\t").replace('"Gate\t back"', "Gate, back").encode("utf-16"),
        (
            "\n" + FLEET.replace("company,branch,zone", "Company, Branch, Time zone") + ",,,\n"
        ).encode(),
    ],
)
def test_a_fleet_file_reads_the_same_however_it_was_saved_and_twice_changes_nothing(data):
    assert imported(data) == (
        ["Acme, Nord é", "Other, South"],
        [
            ("Door", "0012", "Europe/Paris", "read", "0042"),
            ("Gate, back", "FA1234567", "Europe/Paris", "read", "p;w"),
        ],
    )


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (FLEET.replace("Asia/Dubai", "Asia/Dubia").encode(), "Line 4.*Asia/Dubai"),
        (FLEET.replace("0012", "1.23457E+11").encode(), "Line 2.*rounded the serial"),
        (FLEET.replace("hikvision,FA1234567", "dahua,0012").encode(), "Line 3.*twice"),
        (FLEET.replace('"Gate, back"', "Gate, back").encode(), "Line 3.*no heading"),
        (FLEET.replace("host", "hots").encode(), "'hots' is not one"),
        (FLEET.replace("Other,", ",").encode(), "Line 4.*needs a company"),
        (b"x" * (5 * 2**20 + 1), "over 5 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@on_a_hub
async def test_a_fleet_file_with_a_mistake_names_it_and_imports_nothing(hub, data, said):
    async with hub.running():
        with pytest.raises(UsageError, match=said):
            await hub.do(requests.ImportFleet(data))
        assert (await audit_trail.audit_trail(hub.hub, OWNER)).audit == []


@on_a_hub
async def test_codes_in_bulk_are_for_the_branches_that_have_no_pc(hub):
    async with hub.running():
        await office(hub)
        await hub.do(requests.ImportFleet(FLEET.encode()))
        codes = (await hub.do(requests.IssueCodes([]))).data["codes"]
        assert [(each["branch"], len(each["code"])) for each in codes] == [
            ("Nord é", 6),
            ("South", 6),
        ]


def test_the_command_line_offers_every_command_of_the_protocol():
    [kinds] = (each.type.choices for each in pcs.command.params if each.name == "kind")
    assert {kind.replace("-", "_") for kind in kinds} == set(COMMANDS)
