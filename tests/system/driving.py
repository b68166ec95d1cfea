"""Drives the pages in Chromium as a person does, and checks what must hold on every one.

Each step uses the keyboard alone, and the pages are as wide as a phone. So a test of any job also
shows that it can be done in that way.
"""

import os
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from playwright.sync_api import expect

AXE = Path(__file__).parents[2] / "build" / "axe" / "node_modules" / "axe-core" / "axe.min.js"
LAYOUT_FAULTS = Path(__file__).with_name("layout_faults.js")
PHONE = {"width": 360, "height": 740}
TABS_MAX = 120
FOCUS_TRIES = 3
# The order in which Chromium, in US English, takes the parts of a date. A tab ends the year.
_DATE_KEYS = {"date": "%m%d%Y", "datetime-local": "%m%d%Y\t%I%M%S%p"}
_FOCUS_FAULT = """(it) => {
  if (it !== document.activeElement) return "is not in the tab order";
  const { outlineStyle, outlineWidth } = getComputedStyle(it);
  if (outlineStyle === "none" || !parseFloat(outlineWidth)) return "does not show its focus";
  const { left, right, top, bottom } = it.getClientRects()[0];
  const x = (Math.max(left, 0) + Math.min(right, innerWidth)) / 2;
  const y = (Math.max(top, 0) + Math.min(bottom, innerHeight)) / 2;
  return it.contains(document.elementFromPoint(x, y)) ? "" : "is covered, or off the screen";
}"""
_STEPS_TO_OPTION = """(it, wanted) => {
  const index = [...it.options].findIndex((each) => [each.value, each.label].includes(wanted));
  if (index < 0) throw new Error(`There is no option ${wanted}`);
  return [index - it.selectedIndex, it.options[index].value];
}"""
_SERIOUS_FAULTS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
  .filter((each) => ["serious", "critical"].includes(each.impact))
  .map((each) => `${each.id}: ${each.nodes.map((node) => node.html).join(" ")}`)"""


@contextmanager
def on_a_phone(page):
    """Narrows the page, and fails if any that it shows scrolls sideways or cuts off a control."""
    faults = set()
    page.desktop_size = page.viewport_size
    page.set_viewport_size(PHONE)
    page.add_init_script(path=LAYOUT_FAULTS)
    page.on("console", lambda said: said.text.startswith("Layout of") and faults.add(said.text))
    yield
    assert not faults, "\n".join(sorted(faults))


def control(page, name):
    """Returns the first visible button or link with this name."""
    button, link = (page.get_by_role(role, name=name, exact=True) for role in ("button", "link"))
    return button.or_(link).first


def box(page, label):
    return page.get_by_label(label, exact=True).filter(visible=True).first


def focus(page, target):
    """Tabs onto a locator's element from the one before it, and checks that the focus shows."""
    # A live part may be replaced between two keys, which drops the focus.
    for _ in range(FOCUS_TRIES):
        target.wait_for()
        page.wait_for_load_state()
        target.evaluate("it => (it.blur(), it.focus())")
        page.keyboard.press("Shift+Tab")
        page.keyboard.press("Tab")
        if not (fault := target.evaluate(_FOCUS_FAULT)):
            return
    raise AssertionError(f"{target} {fault}")


def press(page, target, key="Enter"):
    """Presses a control, given by its name or its locator."""
    target = control(page, target) if isinstance(target, str) else target
    focus(page, target)
    target.press(key)


def tick(page, label):
    press(page, box(page, label), "Space")
    expect(box(page, label)).to_be_checked()


def enter(page, target, value):
    """Types into a box, or chooses an option by its value or its text with the arrow keys."""
    focus(page, target)
    kind, value = target.evaluate("it => it.type"), str(value)
    if kind == "select-one":
        steps, value = target.evaluate(_STEPS_TO_OPTION, value)
        for _ in range(abs(steps)):
            page.keyboard.press("ArrowDown" if steps > 0 else "ArrowUp")
    elif kind == "time":
        page.keyboard.type(datetime.strptime(value, "%H:%M").strftime("%I%M%p"))
    elif kind in _DATE_KEYS:
        first, *others = datetime.fromisoformat(value).strftime(_DATE_KEYS[kind]).split("\t")
        page.keyboard.type(first)
        for part in others:
            page.keyboard.press("Tab")
            page.keyboard.type(part)
        assert datetime.fromisoformat(target.input_value()) == datetime.fromisoformat(value)
        return
    elif value:
        # Tab has selected the old text. One event for all the new is far quicker than one a letter.
        page.keyboard.insert_text(value)
    else:
        page.keyboard.press("Backspace")
    assert target.input_value() == value


def fill(page, values):
    """Fills in boxes by their labels."""
    for label, value in values.items():
        enter(page, box(page, label), value)


def choose_file(page, file):
    with page.expect_file_chooser() as chooser:
        press(page, box(page, "File"), "Space")
    chooser.value.set_files(file)


def sees(page, text):
    expect(page.get_by_text(text).filter(visible=True).first).to_be_visible()


def tab_to(page, target):
    """Moves the focus to a locator's element by Tab from wherever it is, so no trap is between."""
    target.wait_for()
    for _ in range(TABS_MAX):
        if target.evaluate("it => it === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"The keyboard does not reach {target}")


def check_page(page, name):
    """Fails if axe-core finds a serious fault, or a control is out of reach, at either width.

    SHOTS may name a folder for a screenshot at each width.
    """
    page.wait_for_load_state()
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text("utf-8"))
    if not page.evaluate("'layoutFaults' in window"):
        page.evaluate(LAYOUT_FAULTS.read_text("utf-8"))
    usual = page.viewport_size
    for size, suffix in ((getattr(page, "desktop_size", usual), ""), (PHONE, "-phone")):
        page.set_viewport_size(size)
        assert page.evaluate("layoutFaults()") == [], name
        assert page.evaluate(_SERIOUS_FAULTS) == [], name
        if folder := os.environ.get("SHOTS"):
            page.screenshot(path=Path(folder, f"{name}{suffix}.png"), full_page=True)
    page.set_viewport_size(usual)
