"""A real database, folder and API, and a simulated Odoo, for the tests of their forms."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import anyio
import httpx
import pytest

from tests.simulators.odoo import OdooSite
from tests.support.databases import PASSWORD, PostgreSql


@pytest.fixture
def others(tmp_path):
    """Kind -> what to type in its form, and a function that says whether a punch has come."""
    (folder := tmp_path / "importer").mkdir()
    posted = []

    class Api(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.extend(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    class Odoo(Api):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            request = httpx.Request("POST", self.path, headers=dict(self.headers), content=body)
            answer = anyio.run(odoo.respond, request)
            self.send_response(answer.status_code)
            self.end_headers()
            self.wfile.write(answer.content)

    (odoo := OdooSite()).hire("7")
    with (
        PostgreSql.running() as server,
        HTTPServer(("127.0.0.1", 0), Api) as api,
        HTTPServer(("127.0.0.1", 0), Odoo) as site,
    ):
        for each in (api, site):
            threading.Thread(target=each.serve_forever, args=(0.01,)).start()
        at_odoo = {"Odoo's address": f"http://127.0.0.1:{site.server_port}"}
        database = {"Database address": server.new_database().table()["url"], "Password": PASSWORD}
        yield {
            "sql": (database, lambda: server.run("SELECT * FROM punches")),
            "files": ({"Folder": folder}, lambda: list(folder.glob("*.csv"))),
            "http": ({"API address": f"http://127.0.0.1:{api.server_port}/logs"}, lambda: posted),
            "odoo": (at_odoo | {"Odoo's API key": odoo.api_key}, lambda: odoo.records),
        }
        api.shutdown()
        site.shutdown()
