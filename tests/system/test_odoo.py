"""The `odoo` destination against a real Odoo 19."""

import json
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from tests.support.cli import Punchlog
from tests.support.odoo.server import RealOdoo
from tests.support.odoo.stories import STORIES, OdooOffice


@pytest.fixture(scope="module")
def real_odoo():
    with RealOdoo.running() as odoo:
        yield odoo


@pytest.fixture(scope="module")
def table(real_odoo):
    """Its user speaks French, and lives far from UTC."""
    real_odoo.install_language("fr_FR")
    return real_odoo.table(lang="fr_FR", tz="Pacific/Auckland")


@pytest.fixture
def odoo(real_odoo):
    real_odoo.call("hr.attendance", "unlink", real_odoo.call("hr.attendance", "search", []))
    return real_odoo


@pytest.mark.parametrize("story", STORIES)
def test_story(odoo, table, story):
    OdooOffice.run(story, odoo, table)


def test_the_older_api_makes_changes_and_deletes(odoo, table, monkeypatch):
    async def without_json2(request):
        return httpx.Response(404) if "/json/2/" in request.url.path else await respond(request)

    respond = odoo.respond
    monkeypatch.setattr(odoo, "respond", without_json2)
    OdooOffice.run(STORIES[-1], odoo, table)


def test_a_refusal_is_known_in_any_language(odoo, table, monkeypatch):
    async def entering_first(request):
        if request.url.path.endswith("/create"):
            if not odoo.attendances("2"):
                odoo.enter("2", "2027-03-01 08:00:00", "2027-03-01 10:00:00")
            # Odoo 19 answers in the language that the request names.
            body = json.loads(request.content) | {"context": {"lang": "fr_FR"}}
            del request.headers["content-length"]
            in_french = httpx.Request("POST", request.url, headers=request.headers, json=body)
            answers.append(await respond(in_french))
            return answers[-1]
        return await respond(request)

    async def test(office):
        await office.punch("1 09:00", staff="2")
        await office.sync("1 09:05")
        assert office.has() == ["1 09:05 -"]
        assert await office.parked() == {"09:00": "attendance_refused"}

    respond, answers = odoo.respond, []
    monkeypatch.setattr(odoo, "respond", entering_first)
    OdooOffice.run(test, odoo, table)
    assert answers[0].status_code == 422 and "Impossible" in answers[0].json()["message"]


def test_the_commands_check_the_key_and_deliver_a_file(odoo, table, tmp_path):
    def doctor(destination):
        punchlog.configure(door, destination=destination)
        return punchlog("doctor", status=None).stdout

    punchlog = Punchlog(tmp_path / "data")
    door = {"name": "Door", "brand": "file", "serial": "DOOR1", "zone": "Asia/Kolkata"}
    assert "did not accept the API key" in doctor(table | {"api_key": "f" * 40})
    for groups in (["hr.group_hr_user"], ["hr_attendance.group_hr_attendance_user"]):
        assert "Officer" in doctor(odoo.table(groups=groups))
    assert "accepts our credentials" in doctor(table)

    odoo.hire("0042")
    day = (datetime.now(UTC) - timedelta(days=3)).date()
    (file := tmp_path / "punches.csv").write_text(
        f"staff,time\n0042,{day} 09:00:07\n0042,{day} 18:00:09\n"
    )
    punchlog("import", file, "--machine", "Door")
    punchlog("sync")
    assert [*odoo.attendances("0042").values()] == [(f"{day} 03:30:07", f"{day} 12:30:09")]
    punchlog("punch", "void", punchlog.punches("--from", day)[1]["id"], "--reason", "a mistake")
    punchlog("sync")
    assert [*odoo.attendances("0042").values()] == [(f"{day} 03:30:07",) * 2]
    kept = [p for p in punchlog.root.rglob("*") if p.is_file() and p.name != "punchlog.toml"]
    assert not [path for path in kept if table["api_key"].encode() in path.read_bytes()]
