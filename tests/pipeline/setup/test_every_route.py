"""What must hold on every page of the window. A new one fails here until a link leads to it."""

from collections import deque
from datetime import datetime

import httpx
import pytest

from punchlog.adapters.simulators.receiver import SimulatedResponse
from punchlog.pipeline.setup.server import PAGES
from tests.support.cli import SECRET
from tests.support.pages import HOSTILE

COMM_KEY, PROXY_PASSWORD, HOOK_PATH = "918273", "hunter2", "t0ken"
# Pages that only the first steps or a problem lead to.
UNLINKED = ("/open", "/confirm", "/first-punch", "/resend", "/plan", "/differences?serial=DOOR0001")
QUERY_KEYS = (
    "q page serial machine staff from to month brand host port kind gone check shift punches "
    "view department person number day figure at id admins"
)


@pytest.fixture
def pages(browser, door, payroll):
    """Every page of a PC that has each kind of secret, and hostile text in all that it shows."""

    def read_all():
        browser.open("/")
        browser.press("Read all now")

    door.password, door.users["7"] = COMM_KEY, HOSTILE[:23]
    browser.choose("webhook", url=f"{payroll.url}/{HOOK_PATH}", secret=SECRET)
    address = f" 127.0.0.1:{door.port} "
    browser.add_machine(name=HOSTILE, host=address, password=COMM_KEY, set_clock=None)
    browser.add_machine(name=f"{HOSTILE} USB", brand="file", serial=HOSTILE)
    payroll.answer = lambda call: SimulatedResponse(422 if call.punches else 200)
    browser.import_file(HOSTILE, b"8\t2025-04-03 09:00:00\t1\t0\t1\t0\r\n", f"{HOSTILE[2:]}.dat")
    for staff in ("7", "1", "2"):
        door.clear()
        door.punch(staff)
        read_all()
    door.punch(HOSTILE[:23], datetime(2000, 1, 1, 9))
    read_all()
    browser.open("/proxy")
    browser.press("Save", address="127.0.0.1:9", username="desk", password=PROXY_PASSWORD)
    made = [browser.press("Check for problems"), browser.press("Save a file for support")]
    browser.open("/machine", serial=door.serial)
    made.append(browser.press("Remove"))
    return made + crawl(browser, [*UNLINKED, *made[1].links])


def crawl(browser, paths):
    """Every page that links lead to. Of one path, a few variants are enough."""
    pages, seen, waiting = [], {}, deque(map(httpx.URL, paths))
    while waiting:
        url = waiting.popleft().copy_with(fragment=None)
        variants = seen.setdefault((url.path, *sorted(url.params)), set())
        if url.path and url not in variants and len(variants) < 3:
            variants.add(url)
            pages.append(browser.open(str(url)))
            waiting += map(httpx.URL, pages[-1].onward())
    assert {path.removeprefix(browser.root) for path, *_ in seen} - {""} == {p.path for p in PAGES}
    return pages


def test_every_page_is_guarded_shows_no_stored_secret_and_keeps_hostile_text_as_text(
    browser, pages
):
    secrets = SECRET, HOOK_PATH, COMM_KEY, PROXY_PASSWORD
    for page in pages:
        assert page.status == 200, page.path
        page.check_is_guarded(*secrets)
        page.check_text_is_inert()
    showing = {page.path.partition("?")[0] for page in pages if HOSTILE[:23] in page.text}
    for path in ("/", "/machines", "/machine", "/punches", "/report", "/waiting", "/gaps", "/help"):
        assert browser.root + path in showing
    for path in ("/days", "/day", "/people", "/person", "/people/machines", "/machine/people"):
        assert browser.root + path in showing
    for page in PAGES:
        browser.open(page.path, **dict.fromkeys(QUERY_KEYS.split(), HOSTILE)).check_text_is_inert()

    # The other forms have no text box. These are refused before anything is called.
    with_boxes = {"save", "destination", "pair", "proxy", "older", "resend", "import", "move"}
    with_boxes |= {"add_punch", "void", "mark", "roster", "person", "number", "merge"}
    with_boxes |= {"shift", "weekly_offs", "holiday", "hours"}
    with_boxes |= {"change_on", "restore_people"}
    forms = {
        (form.action, form.values["do"]): form
        for page in pages
        for form in page.forms
        if form.values.get("do") in with_boxes
    }
    assert {action for _, action in forms} == with_boxes
    for form in forms.values():
        typed = dict.fromkeys(form.names - {"csrf", "do", "row", "file"}, f"{HOSTILE}\x00")
        typed |= dict.fromkeys({"url", "address"} & form.names, f"ftp://{HOSTILE}")
        browser.post(form.action, form.values | typed).check_text_is_inert()
        assert "met a fault" not in browser.page.text, form.action
    assert not [secret for secret in secrets if secret in browser.heard]


def test_a_refused_form_sends_back_the_secret_that_was_typed_and_never_the_stored(browser, door):
    door.password = COMM_KEY
    browser.add_machine(host=f"127.0.0.1:{door.port}", password=COMM_KEY)
    browser.open("/machine", serial=door.serial)
    for typed in ("", "445566"):
        page = browser.press("Save", zone="Kolkata", password=typed)
        assert page.status == 400 and page.form("Save").values["password"] == typed
    assert COMM_KEY not in browser.heard
