"""A real Odoo with the Attendances app, on a PostgreSQL and a loopback port of its own.

It needs root, and `make build/odoo/ready`. No scheduled job runs.
"""

import os
import subprocess
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import httpx

from punchlog.pipeline.demo.ports import free_port
from tests.support.cli import until
from tests.support.databases import PASSWORD, PostgreSql

BUILT = Path(__file__).parents[3] / "build/odoo"
# The least that punchlog's user needs.
GROUPS = ("hr.group_hr_user", "hr_attendance.group_hr_attendance_user")
ADMIN = 2


class RealOdoo:
    """`call` acts as the administrator, who stands for HR."""

    python, package = BUILT / "venv/bin/python", BUILT / "package"
    groups_field, key_arguments = "group_ids", "None, 'punchlog', False"

    def __init__(self, database):
        self.database, self.url = database, f"http://127.0.0.1:{free_port()}"
        self._client, self._numbers = httpx.Client(timeout=120, trust_env=False), count(1)

    @classmethod
    @contextmanager
    def running(cls):
        with PostgreSql.running() as database:
            odoo = cls(database.new_database())
            with odoo._start("--init=hr_attendance", "--stop-after-init") as installing:
                assert installing.wait() == 0, odoo._log()
            process = odoo._start()
            try:
                until(lambda: odoo._answers(process), 60)
                yield odoo
            finally:
                process.kill()
                process.wait()
                odoo._client.close()

    def _start(self, *more):
        source, folder = self.package / "usr/lib/python3/dist-packages", self.database.folder
        options = {
            "addons-path": source / "odoo/addons",
            "config": os.devnull,
            "data-dir": folder / "odoo",
            "logfile": folder / "odoo.log",
            "database": self.database.database,
            "db_host": "127.0.0.1",
            "db_port": self.database.port,
            "db_user": "punchlog",
            "db_password": PASSWORD,
            "http-interface": "127.0.0.1",
            "http-port": self.url.rpartition(":")[2],
            "max-cron-threads": 0,
            "without-demo": "True",
        }
        command = [self.python, self.package / "usr/bin/odoo", *more]
        command += (f"--{name}={value}" for name, value in options.items())
        paths = os.pathsep.join([str(source), os.environ.get("PYTHONPATH", "")])
        return subprocess.Popen(command, cwd=folder, env=os.environ | {"PYTHONPATH": paths})

    def _log(self):
        return (self.database.folder / "odoo.log").read_text()[-3000:]

    def _answers(self, process):
        assert process.poll() is None, self._log()
        with suppress(httpx.TransportError, AssertionError):
            return self.call("hr.attendance", "search_count", []) == 0

    def call(self, model, method, *arguments, **named):
        signed = [self.database.database, ADMIN, "admin", model, method, arguments, named]
        params = {"service": "object", "method": "execute_kw", "args": signed}
        answer = self._client.post(f"{self.url}/jsonrpc", json={"params": params})
        assert answer.status_code == 200 and "error" not in answer.json(), answer.text
        return answer.json().get("result")

    def _id_of(self, name):
        module, _, name = name.partition(".")
        domain = [["module", "=", module], ["name", "=", name]]
        return self.call("ir.model.data", "search_read", domain, ["res_id"])[0]["res_id"]

    def new_user(self, groups=GROUPS, **values):
        """Returns the login and an API key of a new user."""
        login = f"punchlog{next(self._numbers)}"
        ids = [self._id_of(each) for each in ("base.group_user", *groups)]
        values |= {"name": login, "login": login, self.groups_field: [[6, 0, ids]]}
        user = self.call("res.users", "create", values, context={"no_reset_password": True})
        # Only Odoo's own pages make a key, so a server action does as they do.
        keys = f"env['res.users.apikeys'].with_user({user}).sudo()"
        code = f"action = {{'type': 'key', 'key': {keys}._generate({self.key_arguments})}}"
        model = self._id_of("base.model_res_users")
        action = {"name": "key", "model_id": model, "state": "code", "code": code}
        action = self.call("ir.actions.server", "create", action)
        return login, self.call("ir.actions.server", "run", [action])["key"]

    def table(self, **user):
        """The [destination] table, for a new user."""
        login, key = self.new_user(**user)
        older = {"user": login, "database": self.database.database}
        return {"kind": "odoo", "url": self.url, "api_key": key, **older}

    def install_language(self, code):
        everyone = {"context": {"active_test": False}}
        ids = self.call("res.lang", "search", [["code", "=", code]], **everyone)
        wizard = self.call("base.language.install", "create", {"lang_ids": [[6, 0, ids]]})
        self.call("base.language.install", "lang_install", [wizard])

    async def respond(self, request):
        """Passes on a request from the virtual network."""
        headers = {name: value for name, value in request.headers.items() if name != "host"}
        url = self.url + request.url.path
        answer = self._client.post(url, content=request.content, headers=headers)
        return httpx.Response(answer.status_code, content=answer.content)

    def hire(self, *badges):
        """Returns the ids of the employees with these badges, who are made if need be."""
        known = self.call("hr.employee", "search_read", [["barcode", "in", badges]], ["barcode"])
        new = [badge for badge in badges if badge not in {each["barcode"] for each in known}]
        made = self.call("hr.employee", "create", [{"name": b, "barcode": b} for b in new])
        return [each["id"] for each in known] + made

    def enter(self, badge, check_in, check_out=False):
        values = {"employee_id": self.hire(badge)[0], "check_in": check_in, "check_out": check_out}
        self.call("hr.attendance", "create", values)

    def edit(self, its_id, **values):
        self.call("hr.attendance", "write", [its_id], values)

    def delete(self, its_id):
        self.call("hr.attendance", "unlink", [its_id])

    def attendances(self, badge):
        """Id -> check-in and check-out, in order of time."""
        domain, fields = [["employee_id.barcode", "=", badge]], ["check_in", "check_out"]
        rows = self.call("hr.attendance", "search_read", domain, fields, order="check_in")
        return {row["id"]: (row["check_in"], row["check_out"] or "") for row in rows}
