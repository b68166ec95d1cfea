"""Tests in a real browser. `make test-system` runs them."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.pipeline.hub.pages.hurry import HURRY

_NO_CALLS_HOME = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--no-proxy-server",
]


# Playwright keeps an event loop running, which would stop the async tests of later files.
@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert path, "Install Chromium, or set CHROMIUM to its path."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_NO_CALLS_HOME)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.add_init_script(HURRY)
        yield context.new_page()
