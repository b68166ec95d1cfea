"""A real database, folder and API, for the tests that fill in each destination's form."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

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

    with PostgreSql.running() as server, HTTPServer(("127.0.0.1", 0), Api) as api:
        threading.Thread(target=api.serve_forever, args=(0.01,)).start()
        database = {"Database address": server.new_database().table()["url"], "Password": PASSWORD}
        yield {
            "sql": (database, lambda: server.run("SELECT * FROM punches")),
            "files": ({"Folder": folder}, lambda: list(folder.glob("*.csv"))),
            "http": ({"API address": f"http://127.0.0.1:{api.server_port}/logs"}, lambda: posted),
        }
        api.shutdown()
