"""The hub over HTTPS behind a real nginx, set up as docs/hub/setting-up.md says."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest
import trustme
from playwright.sync_api import expect

from punchlog.adapters.simulators.machine import SimulatedMachine, simulator
from punchlog.pipeline.demo.ports import free_port
from tests.pipeline.hub.pages.hurry import HURRY
from tests.support.cli import Punchlog, until
from tests.support.hub import RealHub
from tests.system.driving import choose_file, fill, press, sees
from tests.system.hub_driving import as_upload, download, now, sign_in, watch

# nginx calls the hub from an address of its own, so that the two senders can be told apart.
PROXY = "127.0.0.2"
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
  access_log access.log;
  client_body_temp_path body;
  proxy_temp_path proxy;
  fastcgi_temp_path fastcgi;
  uwsgi_temp_path uwsgi;
  scgi_temp_path scgi;
  server {{
    listen 127.0.0.1:{port} ssl;
    ssl_certificate hub.pem;
    ssl_certificate_key hub.pem;
    client_max_body_size 64m;
    location / {{
      proxy_pass http://127.0.0.1:{hub_port};
      proxy_bind {proxy};
      proxy_set_header X-Forwarded-For $remote_addr;
    }}
  }}
}}
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def nginx(prefix, authority, port, hub_port):
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    assert program, "Install nginx."
    prefix.mkdir()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        prefix / "hub.pem"
    )
    (prefix / "nginx.conf").write_text(CONFIG.format(port=port, hub_port=hub_port, proxy=PROXY))
    with subprocess.Popen([program, "-p", prefix, "-c", "nginx.conf", "-e", "stderr"]) as server:
        try:
            until(lambda: is_listening(port))
            yield
        finally:
            server.terminate()


@pytest.fixture
def page(browser):
    """Chromium cannot be given the test's authority. The PC does check the certificate."""
    with browser.new_context(ignore_https_errors=True) as context:
        context.add_init_script(HURRY)
        yield from watch(context.new_page())


def test_pages_files_and_a_pc_all_work_through_the_proxy(page, tmp_path):
    hub, pc = RealHub(tmp_path / "server"), Punchlog(tmp_path / "office")
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    trust = {"SSL_CERT_FILE": str(tmp_path / "authority.pem")}
    url, machine = f"https://127.0.0.1:{port}", SimulatedMachine(office_time=now)
    with (
        hub.running("--proxy", PROXY, "--url", url),
        nginx(tmp_path / "nginx", authority, port, hub.port),
        simulator("zkteco").serve(machine) as machine_port,
    ):
        sign_in(page, url, hub.password)
        [cookie] = page.context.cookies()
        assert cookie["name"] == "__Host-punchlog" and cookie["secure"] and cookie["httpOnly"]
        press(page, "Add a company")
        fill(page, {"Name of a new company": "Acme"})
        press(page, "Add the company")
        sees(page, "No branch yet")

        page.goto(f"{url}/machines/import")
        row = f"Main,UTC,Gate,zkteco,{machine.serial},127.0.0.1,{machine_port}"
        choose_file(page, as_upload("branch,zone,name,brand,serial,host,port", row))
        press(page, "Check the file")
        press(page, "Import")
        sees(page, "1 branch and 1 machine")

        press(page, "Pairing")
        press(page, "Make a code")
        line = page.locator(".copyable code").inner_text().split()
        assert line[2] == url
        assert "certificate" in pc(*line[1:], status=None).stderr
        pc(*line[1:], env=trust)
        # It shows with no reload.
        expect(page.locator(".newcomer")).to_contain_text("127.0.0.1")
        press(page, "Confirm")
        sees(page, "This PC")
        pc("sync", env=trust)
        machine.punch("0042")
        pc("sync", env=trust)

        press(page, "Find a punch")
        _, [saved] = download(page)
        assert "0042" in saved.values()
        press(page, "Audit trail")
        sees(page, "Signed in from 127.0.0.1")
        assert PROXY not in page.inner_text("main") and page.url.startswith(url)
