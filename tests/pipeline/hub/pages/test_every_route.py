"""What must hold on every page and for every form. A new one fails here until it is listed."""

from dataclasses import dataclass
from io import BytesIO
from itertools import product
from urllib.parse import quote
from zipfile import ZipFile

import anyio
from starlette.routing import compile_path

from punchlog.adapters.simulators.receiver import SimulatedResponse
from punchlog.events.protocol import Command
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub.pages.site import PAGES
from punchlog.pipeline.machine_users.requests import RestoreMachine
from tests.pipeline.hub.pages.browsing import PASSWORD, Browser, signed_in
from tests.pipeline.hub.support import Caller, on_a_hub, punch
from tests.simulation.virtual import Site
from tests.simulators.frappe import FrappeSite
from tests.support.cli import SECRET
from tests.support.pages import HOSTILE, Shown

MACHINE_PASSWORD = "86420975"
NOW = "2027-03-01T04:00:00Z"
YESTERDAY = "2027-02-28T09:00:00"


@dataclass
class Customer:
    # In every name and text of the company.
    mark: str
    company: str
    branch: str
    pc: str
    newcomer: str
    serial: str
    direct: str
    export: str
    # The keys of its parked punches: on its PC, and on the hub.
    parked: list[str]
    # A branch and a sister company that are empty, and a sister company with a CSV file.
    idle_branch: str
    idle_company: str
    with_file: str
    # By their numbers, the people on its machines, and the keys of the numbers that two share.
    people: dict[str, str]
    shared: list[str]
    punch: str
    # A plan that its PC has sent: its group, and its command.
    plan: tuple[str, str]

    @property
    def ids(self):
        others = self.idle_branch, self.idle_company, self.with_file
        return self.company, self.branch, self.pc, self.newcomer, self.export, *others


async def customer(hub, mark):
    """A company that has something on every page."""
    branch = await hub.add_branch(f"{mark} branch", f"{mark} Ltd")
    company, serial, direct = hub.hub.fleet.branches[branch].company, f"{mark}1", f"{mark}2"
    pc, newcomer = Caller(hub), Caller(hub)
    await pc.pair(await hub.code(branch), f"{mark} desk")
    await newcomer.pair(await hub.code(branch), f"{mark} spare")
    await hub.do(requests.Confirm(pc.id))
    read = {"brand": "dahua", "host": "10.0.0.1", "username": mark, "password": MACHINE_PASSWORD}
    for values in (
        read | {"serial": serial},
        *(
            read | {"serial": f"{mark}{n}", "brand": "zkteco", "host": f"10.0.0.{n}"}
            for n in (6, 7)
        ),
        {"serial": direct, "brand": "adms", "path": "direct"},
    ):
        named = {"branch": branch, "name": f"{values['serial']} door"}
        await hub.do(requests.SaveMachine(values | named))
    hook = {"kind": "webhook", "url": "https://payroll.test/hidden-path", "secret": SECRET}
    await hub.do(requests.SetDestination(company, hook))
    await hub.do(requests.SaveAccount(f"{mark} clerk", PASSWORD, company))
    await hub.do(requests.IssueToken(f"{mark} token", company))
    hub.payroll.receiver.answer = lambda call: SimulatedResponse(422 if call.punches else 200)
    assert (await pc.upload(serial, punch(serial, mark))).is_success
    group = {"machine": serial, "reason": mark, "count": 2, "first": mark, "last": "", "shift": 9}
    change = {"at": NOW, "kind": mark, "people": 1, "staff": mark}
    status = {"is_backup_on": True, "backup": {"lost": 1}, "failure": mark}
    status |= {"waiting": 1, "changes": [change]}
    for line in (9, 3):
        answer = await pc.beat(
            version=mark,
            can_write_people=True,
            machines=[
                {"serial": serial, "name": mark, "parked": 2, "clock_skew": 10**30}
                | {"error": {"kind": mark, "message": mark}, "last_read": "0001-01-01T00:00:00Z"},
                {"serial": f"{mark}6", "people": status},
            ],
            problems=[{"kind": f"{mark}!", "message": mark, "machine": mark}],
            waiting=[
                group | {"state": state, "punches": [[mark, mark]]}
                for state in ("held", "parked", mark)
            ],
            activity=[{"at": at, "text": mark} for at in (NOW, "9999-12-31T23:59:59Z")],
            missing=[
                {"machine": serial, "cause": cause, "first": mark, "last": mark}
                for cause in (mark, "older", "due", "behind", "not_sent")
            ],
            logs=[{"machine": mark, "line": line, "sum": mark}],
        )
        assert answer.is_success, answer.text
    for kind, data in (
        ("search", {"found": [dict.fromkeys(("brand", "model", "serial", "host"), mark)]}),
        ("doctor", {"checks": [{"level": "problem", "message": mark}]}),
        ("sync", {"found": 7, "checks": [mark]}),
        ("list_waiting", {"waiting": [[mark] * 4]}),
        ("export", {}),
    ):
        given = (await hub.do(requests.GiveCommand(pc.id, Command("x", kind)))).data["id"]
        if kind == "export":
            await pc.call("PUT", f"/v1/commands/{given}/export", mark)
        outcome = {"ok": True, "lines": [mark], "data": data}
        assert (await pc.call("POST", f"/v1/commands/{given}/result", outcome)).is_success
    idle_branch = (await hub.do(requests.SaveBranch(f"{mark} yard", "UTC", company))).data["id"]
    idle_company = (await hub.do(requests.SaveCompany(f"{mark} old"))).data["id"]
    with_file = await company_with_a_file(hub, mark)
    await anyio.sleep(30)
    page = await Browser(hub).sign_in(f"{mark} clerk", at="/waiting")
    keys = [form.values["row"] for form in page.forms if form.values.get("do") == "move"]
    parked = [key for key in keys if " parked " in key]
    assert len(parked) == 2
    people, shared = await staff_with_shared_numbers(hub, pc, company, branch, mark)
    rows = company, branch, pc.id, newcomer.id, serial, direct, given
    return Customer(
        mark,
        *rows,
        parked,
        idle_branch,
        idle_company,
        with_file,
        people,
        shared,
        punch(serial, "1", YESTERDAY)["id"],
        await answered_plan(hub, pc, company, mark),
    )


async def answered_plan(hub, pc, company, mark):
    listed = {"names": {"1": f"Asha {mark}"}, "counts": {"1": ["admin", 2, None, 0]}}
    assert (await pc.call("POST", "/v1/names", {"machine": f"{mark}6", **listed})).is_success
    asked = (await hub.do(requests.ThroughPcs(company, RestoreMachine(f"{mark}6")))).data
    [(_, command)] = asked["commands"]
    outcome = {"ok": True, "lines": [mark], "data": {"machines": mark, "problems": mark}}
    assert (await pc.call("POST", f"/v1/commands/{command}/result", outcome)).is_success
    return asked["group"], command


async def staff_with_shared_numbers(hub, pc, company, branch, mark):
    await hub.do(requests.SaveMachine({"serial": f"{mark}5", "brand": "file", "branch": branch}))
    assert (await pc.upload(f"{mark}1", punch(f"{mark}1", "1", YESTERDAY))).is_success
    for serial, names in (
        (f"{mark}1", {"1": f"Asha {mark}", "2": "Bala", "3": "Chitra", "4": "Dev", "5": "Esha"}),
        (f"{mark}5", {"2": "Farid", "3": "Gita", "4": "Hari"}),
    ):
        listed = {"machine": serial, "names": names, "version": "1"}
        assert (await pc.call("POST", "/v1/names", listed)).is_success
    its = hub.hub.companies[company]
    people = {each.number: each.id for each in its.logs.staff_list().everyone.values()}
    return people, [f"{e.first.id} {e.later.id}" for e in its.shared_numbers()]


async def company_with_a_file(hub, mark):
    branch, pc, serial = (
        await hub.add_branch(f"{mark} till", f"{mark} shop"),
        Caller(hub),
        f"{mark}4",
    )
    company = hub.hub.fleet.branches[branch].company
    await pc.pair(await hub.code(branch), f"{mark} till")
    await hub.do(requests.Confirm(pc.id))
    await hub.do(requests.SaveMachine({"serial": serial, "brand": "file", "branch": branch}))
    await hub.do(requests.SetDestination(company, {"kind": "csv"}))
    assert (await pc.upload(serial, punch(serial, mark))).is_success
    return company


def addresses_of(it):
    serial = quote(it.serial, safe="")
    return [
        f"/pcs/{it.pc}",
        f"/pcs/{it.newcomer}",
        f"/pcs/{it.pc}/heads",
        f"/pcs/{it.pc}/exports/{it.export}",
        f"/companies/{it.company}",
        f"/branches/{it.branch}",
        f"/machine?serial={serial}",
        f"/companies/{it.with_file}/file",
        f"/machine/people?place={it.company}&serial={serial}",
        f"/people/machines?place={it.company}",
        f"/plan?place={it.company}&id={it.plan[0]}",
        *(
            f"/{page}?place={place}"
            for page in ("report", "report.xlsx", "report.csv", "people", "person", "shifts")
            for place in (it.company, it.branch)
        ),
        *(f"/{page}/import?place={it.company}" for page in ("people", "roster")),
        *(f"/{page}?place={it.company}&person={it.people['1']}" for page in ("days", "day")),
        *(
            f"/{page}?{query}"
            for page in ("punches", "punches.csv")
            for query in (f"place={it.company}", f"place={it.branch}", f"machine={serial}")
        ),
    ]


def staff_forms_of(it):
    place, asha, why = f"?place={it.company}", it.people["1"], {"reason": "Forgot"}
    day, people, shifts = (
        f"/day{place}&person={asha}&day=2027-02-28",
        f"/people{place}",
        f"/shifts{place}",
    )
    person, yes, days = (
        f"/person{place}&person={asha}",
        {"confirmed": "1"},
        {"first_day": "2027-02-27"},
    )
    machine = f"/machine/people{place}&serial={quote(f'{it.mark}6', safe='')}"
    on_machines = "back_up forget_lost stop_backup cancel_changes restore_people clear_log"
    return [
        (f"/plan{place}&id={it.plan[0]}", {"do": "go_ahead", "shown": it.plan[1]}),
        (f"/people/machines{place}", {"do": "read"}),
        *((machine, {"do": do, **yes}) for do in on_machines.split()),
        *((person, {"do": do, "all": "on"}) for do in ("add_to", "remove_from")),
        (person, {"do": "change_on", "all": "on", "role": "user"}),
        (person, {"do": "copy_to", "all": "on", "source": f"{it.mark}6"}),
        (shifts, {"do": "shift", "name": "Day", "start": "09:00", "end": "17:00"}),
        (shifts, {"do": "weekly_offs", "Sun": "on"}),
        (shifts, {"do": "holiday", "holiday": "2027-01-26"}),
        (shifts, {"do": "remove_holiday", "row": "2027-01-26"}),
        (shifts, {"do": "hours", "hours": "paired"}),
        (
            f"/report{place}",
            {"do": "mend", "person": asha, "date": "2027-02-28", "time": "17:00", **why},
        ),
        (day, {"do": "add_punch", "date": "2027-02-28", "time": "13:00", **why}),
        (day, {"do": "void", "id": it.punch, **why, **yes}),
        (day, {"do": "mark", "mark": "leave", **days}),
        (day, {"do": "roster", "shift": "Day", **days}),
        (people, {"do": "same", "row": it.shared[0], **yes}),
        (people, {"do": "renumber", "row": it.shared[1], "number": "33"}),
        (people, {"do": "has_left", "row": it.shared[2], "left": "2027-01-31"}),
        (person, {"do": "person", "number": "1", "name": "Asha", "department": "Stores"}),
        (person, {"do": "number", "numbers": "11"}),
        (f"/people/import{place}", {"do": "import", "file": b"Emp Code,Name\n6,Indu\n"}),
        (
            f"/roster/import{place}",
            {"do": "import", "file": b"Emp Code,2027-03-02,2027-03-03\n1,Day,Off\n"},
        ),
        (person, {"do": "merge", "into": it.people["5"], **yes}),
        (shifts, {"do": "remove_rules"}),
    ]


def forms_of(it):
    """One good use of each form, in an order in which all succeed."""
    pc, company = f"/pcs/{it.pc}", f"/companies/{it.company}"
    machine, direct = (f"/machine?serial={quote(s, safe='')}" for s in (it.serial, it.direct))
    day, place = {"first_day": "2027-03-01"}, {"branch": it.branch}
    sheet = f"branch,zone\n{it.company} annex,UTC\n".encode()
    site = FrappeSite().destination() | {"url": "https://hr.test"}
    idle = f"/branches/{it.idle_branch}", f"/companies/{it.idle_company}"
    return [
        *staff_forms_of(it),
        (pc, {"do": "command", "kind": "sync"}),
        (pc, {"do": "clear_flags"}),
        ("/pairing", {"do": "code", **place}),
        ("/machines/new", {"do": "save", "serial": "NEW1", "brand": "adms", **place}),
        ("/machines/import", {"do": "import", "company": it.company, "file": sheet}),
        ("/pairing", {"do": "codes", "company": it.company}),
        (machine, {"do": "save", "name": "Gate", "brand": "dahua", **place}),
        (direct, {"do": "backfill", **day}),
        *(("/waiting", {"do": "move", "row": key}) for key in it.parked),
        (machine, {"do": "restore"}),
        (machine, {"do": "accept_loss"}),
        (company, {"do": "resume"}),
        (machine, {"do": "retire"}),
        *((path, {"do": do}) for path in (machine, *idle) for do in ("archive", "unarchive")),
        (direct, {"do": "replace", "serial": "NEW2", "brand": "adms", "confirmed": "1"}),
        (company, {"do": "check"}),
        ("/companies", {"do": "add", "name": "Another"}),
        (company, {"do": "branch", "name": "Depot", "zone": "UTC"}),
        (company, {"do": "resend", **day}),
        (f"{company}/destination?kind=frappe", {"do": "destination", **site}),
        (company, {"do": "rules", "rules": ""}),
        (f"{company}/destination?kind=csv", {"do": "destination", "path": "punches.csv"}),
        (company, {"do": "reconcile"}),
        (company, {"do": "accept"}),
        (f"{company}/destination", {"do": "nowhere"}),
        (company, {"do": "rename", "name": "Renamed"}),
        (f"/branches/{it.branch}", {"do": "save", "name": "Moved", "zone": "UTC"}),
        ("/accounts", {"do": "add", "name": "temp", "company": it.company}),
        ("/accounts", {"do": "reset", "row": f"{it.mark} clerk"}),
        ("/accounts", {"do": "remove", "row": f"{it.mark} clerk"}),
        ("/integrations", {"do": "token", "name": "second", "company": it.company}),
        ("/integrations", {"do": "revoke", "row": f"{it.mark} token"}),
        ("/integrations", {"do": "alerts", "url": "https://payroll.test/alerts"}),
        ("/pairing", {"do": "confirm", "row": it.newcomer}),
        (pc, {"do": "confirm", "row": it.newcomer, "replaces": it.pc}),
        ("/pairing", {"do": "turn_down", "row": it.newcomer}),
        (pc, {"do": "turn_down", "row": it.newcomer}),
        (pc, {"do": "revoke"}),
    ]


def route_of(path):
    return next(p.path for p in PAGES if compile_path(p.path)[0].match(path.partition("?")[0]))


def text_of_workbook(page):
    with ZipFile(BytesIO(page.response.content)) as parts:
        return b"".join(map(parts.read, parts.namelist())).decode()


def written(hub):
    """Each change is a line of the hub's own log."""
    return hub.hub.fleet_logs.system_log.head


@on_a_hub
async def test_every_form_works_with_its_token_and_does_nothing_without(hub):
    hub.network.sites["hr.test"] = Site(FrappeSite(zone="Asia/Kolkata", now=hub.clock.true_utc))
    async with hub.running():
        it = await customer(hub, "acme")
        browser, other = await signed_in(hub), await signed_in(hub, "deputy")
        forms = forms_of(it)
        listed = {(route_of(path), values["do"]) for path, values in forms}
        everything = {(page.path, action) for page in PAGES for action in page.actions}
        # The backups need a real disk, so test_backups.py has their forms.
        everything -= {("/backups", do) for do in ("download", "daily", "now", "off")}
        assert everything - listed == {("/password", "password")}
        new = {"do": "password", "old": PASSWORD, "new": "x" * 12, "again": "x" * 12}
        for path, values in [*forms, ("/password", new)]:
            before, good = written(hub), values | {"csrf": browser.token}
            refused = [
                await browser.post(path, values),
                await browser.post(path, values | {"csrf": other.token}),
                await browser.post(path, good, headers={"sec-fetch-site": "same-site"}),
            ]
            assert [each.status_code for each in refused] == [403] * 3
            stranger = await Browser(hub).post(path, good)
            assert stranger.headers["location"].startswith("/sign-in")
            assert written(hub) == before
            answer = await browser.post(path, good)
            # An import is first previewed.
            status = 200 if values["do"] == "import" else 303
            assert answer.status_code == status, (path, values, Shown(answer).text)


@on_a_hub
async def test_every_page_is_linked_guarded_and_shows_no_secret(hub):
    async with hub.running():
        it = await customer(hub, "acme")
        await hub.do(requests.SetAlertWebhook("https://payroll.test/hidden-path", SECRET))
        browser = await signed_in(hub)
        await browser.open("/pairing")
        await browser.press("Make a code", branch=it.branch)
        pages = await browser.crawl()
        assert {route_of(page.path) for page in pages} == {page.path for page in PAGES}
        for page in pages:
            assert page.status == 200, page.path
            page.check_is_guarded(MACHINE_PASSWORD, SECRET, PASSWORD, "hidden-path", "scrypt")
            assert (await Browser(hub).open(page.path)).path.startswith("/sign-in")


@on_a_hub
async def test_the_routes_for_monitoring_name_nothing_and_change_nothing(hub):
    async with hub.running():
        it = await customer(hub, "acme")
        token = (await hub.do(requests.IssueToken("acme", "", is_for_metrics=True))).data["token"]
        browser = await signed_in(hub)
        await browser.crawl()
        assert "Metrics only" in (await browser.open("/integrations")).text
        before = written(hub)
        async with hub.client(headers={"authorization": f"Bearer {token}"}) as client:
            for path in ("/acme", "/v1/acme", "/iclock/acme?SN=acme2"):
                await client.get(path)
            for path in ("/healthz", "/readyz", "/metrics"):
                answer = await client.get(path)
                assert (answer.status_code, answer.headers["cache-control"]) == (200, "no-store")
                assert not [each for each in ("acme", token, *it.ids) if each in answer.text]
        assert written(hub) == before


@on_a_hub
async def test_a_read_only_account_has_no_button_and_changes_nothing(hub):
    async with hub.running():
        it = await customer(hub, "acme")
        await hub.do(requests.SetAlertWebhook("https://payroll.test/alerts"))
        browser = await signed_in(hub, is_read_only=True)
        pages = await browser.crawl()
        assert not {"/machines/new", "/machines/import"} & {route_of(p.path) for p in pages}
        pages += [await browser.open(path) for path in ("/machines/new", "/machines/import")]
        buttons = {b for page in pages for f in page.forms if f.is_post for b in f.buttons}
        assert buttons == {"Sign out", "Change the password"}
        assert (await browser.open(f"/companies/{it.company}/destination")).status == 403
        before = written(hub)
        for path, values in forms_of(it):
            answer = await browser.post(path, values | {"csrf": browser.token})
            assert (answer.status_code, written(hub)) == (403, before), (path, values)


@on_a_hub
async def test_a_company_sees_and_changes_nothing_of_another(hub):
    async with hub.running():
        ours, theirs = await customer(hub, "acme"), await customer(hub, "zebra")
        await hub.do(requests.SetAlertWebhook("https://zebra.test/alerts"))
        await hub.service.inbox.notice("adms", "192.0.2.8", "zebra3")
        chief, browser = await signed_in(hub, "zebra chief"), Browser(hub)
        await chief.open("/pairing")
        await chief.press("Make a code", branch=theirs.branch)
        assert "zebra3" in (await chief.open("/machines")).text
        await browser.sign_in("acme clerk")

        def check(html, asked=""):
            """It may repeat what was asked for, and nothing more."""
            for known in (theirs.serial, theirs.direct, "zebra clerk", "zebra token", *theirs.ids):
                html = html.replace(known, "") if known in asked else html
            assert not [word for word in ("zebra", *theirs.ids) if word in html.lower()], asked

        pages = [*await browser.crawl(), await browser.open("/pairing/codes.csv")]
        # Only those who run the hub set a destination, and this company's is not a file.
        assert {page.path for page in PAGES} - {route_of(page.path) for page in pages} == {
            "/backups",
            "/companies/{company}/destination",
            "/companies/{company}/file",
        }
        for page in pages:
            assert page.status == 200
            check(text_of_workbook(page) if ".xlsx" in page.path else page.html)
        for company in (ours.company, theirs.company):
            page = await browser.open(f"/companies/{company}/destination?kind=webhook")
            assert page.status == 403
            check(page.html, page.path)
        for path in (*addresses_of(theirs), f"/pcs/{ours.pc}/exports/{theirs.export}"):
            page = await browser.open(path)
            assert page.status in (400, 404), path
            check(page.html, path)
        for path in addresses_of(theirs):
            assert (await chief.open(path)).status == 200
        await hub.do(requests.Confirm(theirs.newcomer))
        for path in (
            f"/machines/new?branch={theirs.branch}",
            f"/pairing?branch={theirs.branch}",
            f"/plan?id={theirs.plan[0]}",
        ):
            check((await browser.open(path)).html, path)
        for key, by in product(theirs.parked, ("punches", "check")):
            check((await browser.open("/waiting", params={by: key, "shift": "0"})).text)

        crossed = [
            (f"/pcs/{ours.pc}", {"do": "command", "kind": "find", "machine": theirs.serial}),
            ("/pairing", {"do": "confirm", "row": ours.newcomer, "replaces": theirs.pc}),
            ("/machine?serial=acme1", {"do": "save", "brand": "dahua", "branch": theirs.branch}),
            ("/machine?serial=acme1", {"do": "save", "brand": "dahua", "pc": theirs.pc}),
            ("/machines/new", {"do": "save", "brand": "adms", "serial": theirs.direct}),
            (f"/plan?id={theirs.plan[0]}", {"do": "go_ahead", "shown": theirs.plan[1]}),
            ("/machine/people?serial=acme6", {"do": "restore_people", "source": theirs.serial}),
            (f"/person?person={ours.people['1']}", {"do": "add_to", f"on {theirs.serial}": "on"}),
        ]
        before = written(hub)
        for path, values in (*forms_of(theirs), *crossed):
            answer = await browser.post(path, values | {"csrf": browser.token})
            assert answer.status_code in (400, 403, 404) and written(hub) == before, (path, values)
            check(answer.text, f"{path} {values}")


@on_a_hub
async def test_hostile_text_stays_text_wherever_it_came_from(hub):
    def check(page):
        assert page.status < 500, page.text
        page.check_text_is_inert()

    async with hub.running():
        it = await customer(hub, HOSTILE)
        await hub.service.inbox.notice("adms", HOSTILE, HOSTILE, HOSTILE)
        browser = await signed_in(hub, HOSTILE)
        await browser.open("/pairing")
        await browser.press("Make a code", branch=it.branch)
        pages = await browser.crawl()
        assert {route_of(page.path) for page in pages} == {page.path for page in PAGES}
        assert HOSTILE in pages[0].text and {page.status for page in pages} == {200}
        for page in pages:
            check(page)
        keys = "q page before serial place machine staff from to branch pc brand host port path"
        keys = f"{keys} month kind gone check shift punches left_out download"
        keys = f"{keys} view department person number day figure at id admins".split()
        for path in {page.path.partition("?")[0] for page in pages}:
            check(await browser.open(path, params=dict.fromkeys(keys, HOSTILE)))
        for path, key in product(("/punches", "/report", "/waiting", "/people"), keys):
            check(await browser.open(path, params={key: HOSTILE}))
        # This asks first, and repeats the serial in its question.
        await browser.open("/machine", params={"serial": it.direct})
        asking = {"do": "replace", "serial": HOSTILE, "csrf": browser.token}
        check(question := Shown(await browser.post(browser.page.path, asking)))
        assert f"with {HOSTILE}?" in question.text
        await browser.open("/")
        for path, values in forms_of(it):
            names = {name for page in pages for form in page.forms for name in form.names}
            typed = dict.fromkeys(names, f"{HOSTILE}\x00") | {"do": values["do"], "row": ""}
            answer = await browser.post(path, typed | {"csrf": browser.token})
            if answer.status_code != 303:
                check(Shown(answer))
        check(await Browser(hub).sign_in(HOSTILE, HOSTILE))
