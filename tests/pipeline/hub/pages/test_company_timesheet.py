"""What the hub adds to the pages of the timesheet: companies, branches, readers and the audit."""

from tests.pipeline.hub.pages.browsing import signed_in
from tests.pipeline.hub.support import office, on_a_hub, punch

FEBRUARY = "month=2027-02"


async def staffed(hub, serial, names, company="Acme", branch="Main"):
    """Each of these people works on 1 February. Returns the ids of the company and the branch."""
    pc = await office(hub, serial, company, branch)
    await pc.call("POST", "/v1/names", {"machine": serial, "names": names, "version": "1"})
    times = ("2027-02-01T09:00:00", "2027-02-01T17:00:00")
    await pc.upload(serial, *(punch(serial, staff, time) for staff in names for time in times))
    row = hub.hub.fleet.machines[serial]
    return row.company, row.branch


@on_a_hub
async def test_a_person_of_another_company_is_not_found_under_ones_own(hub):
    async with hub.running():
        ours, _ = await staffed(hub, "A1", {"1": "Asha Rao"})
        theirs, _ = await staffed(hub, "Z1", {"2": "Zubin Mistry"}, "Zebra", "Yard")
        [zubin] = hub.hub.companies[theirs].logs.staff_list().everyone
        browser = await signed_in(hub, "clerk", ours)
        for path in ("/days", "/day", "/person"):
            page = await browser.open(f"{path}?person={zubin}")
            assert page.status == 404 and "Zubin" not in page.html
        form = {"do": "mend", "person": zubin, "date": "2027-02-02", "time": "09:00", "reason": "x"}
        answer = await browser.post("/report", form | {"csrf": browser.token})
        assert answer.status_code == 400 and "Zubin" not in answer.text and "`" not in answer.text


@on_a_hub
async def test_a_reader_downloads_one_branch_and_that_is_audited(hub):
    async with hub.running():
        company, _ = await staffed(hub, "A1", {"1": "Asha Rao"})
        _, depot = await staffed(hub, "A2", {"2": "Bala Iyer"}, branch="Depot")
        browser = await signed_in(hub, "reader", company, is_read_only=True)
        page = await browser.open(f"/report?{FEBRUARY}")
        assert "Asha Rao" in page.text and "Bala Iyer" in page.text
        file = await browser.download("Save as CSV", place=depot)
        assert "Bala Iyer" in file.html and "Asha Rao" not in file.html
        audit = await browser.open("/audit")
        assert "Downloaded the timesheet of 2027-02-01 to 2027-02-28" in audit.text


@on_a_hub
async def test_a_shared_number_leads_to_its_companys_people(hub):
    async with hub.running():
        await staffed(hub, "A1", {"1": "Asha Rao"})
        company, _ = await staffed(hub, "Z1", {"7": "Bala Iyer"}, "Zebra", "Yard")
        await staffed(hub, "Z2", {"7": "Zubin Mistry"}, "Zebra", "Depot")
        browser = await signed_in(hub)
        href = (await browser.open("/attention")).link("/people?")
        assert href == f"/people?place={company}"
        assert "Who is number 7?" in (await browser.open(href)).text
        await browser.press("Give the number", number="70")
        assert "Shared number" not in (await browser.open("/attention")).text
