"""Times the window's pages and forms, and keeps the list of those that are yet to be timed."""

import re
import time

from punchlog.pipeline.setup.server import PAGES
from tests.bench.measuring import Figure


def pages_and_forms():
    """A page is its path, and a form is its page's path and its action."""
    return {page.path for page in PAGES} | {(p.path, action) for p in PAGES for action in p.actions}


class WindowStopwatch:
    """Adds each time to `figures`, and takes what was requested out of `untimed`."""

    def __init__(self, browser, figures, untimed):
        self.browser, self.figures, self.untimed = browser, figures, untimed

    def _timed(self, label, call, expected, status=200):
        began = time.perf_counter()
        page = call()
        self.figures.append(Figure(f"  {label}", time.perf_counter() - began, "s"))
        assert page.status == status and expected in page.html, (label, page.status, page.text)
        return page

    def _own_path(self, link):
        return link.removeprefix(self.browser.root).partition("?")[0]

    def page(self, label, path, expected="", **query):
        self.untimed.discard(self._own_path(path))
        return self._timed(label, lambda: self.browser.open(path, **query), expected)

    def form(self, label, button, expected="", **typed):
        """Presses a button of the page that is open."""
        form, values = self.browser.page.filled(button, typed.get("row", ""))
        self.untimed.discard((self._own_path(form.action), values["do"]))
        return self._timed(label, lambda: self.browser.press(button, **typed), expected)

    def confirmed(self, label, button, confirming, expected="", **typed):
        """Times the answer to the question that `button` leads to."""
        self.browser.press(button, **typed)
        return self.form(label, confirming, expected)

    def post(self, label, path, action, expected="", status=200, **values):
        """For a form that a script sends, or that the page shows only in another state."""
        token = re.search(r'"csrf" value="(\w+)', self.browser.heard)[1]
        link = self.browser.root + self._own_path(path) + "".join(path.partition("?")[1:])
        values |= {"do": action, "csrf": token}
        self.untimed.discard((self._own_path(path), action))
        return self._timed(label, lambda: self.browser.post(link, values), expected, status)
