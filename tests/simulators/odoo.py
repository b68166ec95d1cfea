"""An Odoo with the Attendances app, which answers as real ones of versions 19 and 14 did.

Like them, it takes a second record of no length at one time, and its check for overlaps does not
see what a request that is still running has made. Its messages are in French.
"""

import json
import operator
from itertools import count

import anyio
import httpx

USER, HR = 7, 2
STATUSES = {"AccessError": 403, "MissingError": 404, "NotFound": 404, "Unauthorized": 401}
STATUSES |= {"ValidationError": 422, "UserError": 422}
COMPARE = {"=": operator.eq, ">": operator.gt, ">=": operator.ge, "<=": operator.le}
COMPARE["in"] = lambda value, values: value in values
POSITIONAL = {"create": ["vals_list"], "write": ["ids", "vals"], "unlink": ["ids"]}


class OdooError(Exception):
    """Its argument is the name of Odoo's class."""

    def as_json(self, key):
        [name] = self.args
        is_http = name in ("NotFound", "Unauthorized")
        module = "werkzeug.exceptions" if is_http else "odoo.exceptions"
        # A real traceback may quote the request.
        text = {"message": "Impossible de créer", "debug": f"Traceback {key}", "context": {}}
        return {"name": f"{module}.{name}", "arguments": [text["message"]], **text}


class OdooSite:
    api_key, login, database = "5f1d0c0ffee0ddba11ad0be0123456789abcdef0", "punchlog", "acme"

    def __init__(self, version=19):
        self.version, self._ids = version, count(1)
        # By id.
        self.employees, self.records = {}, {}
        self.may_manage = self.may_read_badges = self.has_app = True
        # Takes a method and its arguments, before they run. It may raise `OdooError`.
        self.before = lambda method, named: None
        self.is_hidden = lambda badge: False
        # A `create` goes on for this long after its caller has lost the connection.
        self.slow_create, self.tasks = 0, None

    def table(self):
        table = {"kind": "odoo", "url": "https://odoo.test", "api_key": self.api_key}
        older = {"user": self.login, "database": self.database}
        return table | older if self.version < 19 else table

    def hire(self, *badges):
        for badge in sorted(set(badges) - {e["barcode"] for e in self.employees.values()}):
            its_id = next(self._ids)
            self.employees[its_id] = {"id": its_id, "barcode": badge, "active": True}

    def employee(self, badge):
        return next(each for each in self.employees.values() if each["barcode"] == badge)

    def attendances(self, badge):
        """Id -> check-in and check-out, in order of time."""
        rows = (r for r in self.records.values() if r["employee_id"] == self.employee(badge)["id"])
        rows = sorted(rows, key=operator.itemgetter("check_in"))
        return {row["id"]: (row["check_in"], row["check_out"] or "") for row in rows}

    # What HR does in Odoo's own pages

    def enter(self, badge, check_in, check_out=False):
        values = {"employee_id": self.employee(badge)["id"], "check_in": check_in}
        self.records |= self._created([values | {"check_out": check_out}], HR)

    def edit(self, its_id, **values):
        self._write([its_id], values, HR)

    def delete(self, its_id):
        del self.records[its_id]

    # The two APIs

    async def respond(self, request):
        body, path = json.loads(request.content), request.url.path
        if path == "/jsonrpc":
            return httpx.Response(200, json={"jsonrpc": "2.0", "id": 1, **self._rpc(body)})
        if self.version < 19:
            data = OdooError("NotFound").as_json("")
            error = {"code": 404, "message": "404: Not Found", "http_status": 404, "data": data}
            return httpx.Response(404, json={"jsonrpc": "2.0", "id": None, "error": error})
        if request.headers.get("x-odoo-database", self.database) != self.database:
            return httpx.Response(404, html="<!DOCTYPE html>\n<title>404 Not Found</title>")
        try:
            if request.headers["authorization"] != f"bearer {self.api_key}":
                raise OdooError("Unauthorized")
            result = self._call(*path.removeprefix("/json/2/").split("/"), body)
        except OdooError as error:
            return httpx.Response(STATUSES.get(*error.args, 500), json=error.as_json(self.api_key))
        return httpx.Response(200, json=result)

    def _rpc(self, body):
        service, (database, user, key, *rest) = body["params"]["service"], body["params"]["args"]
        try:
            if database != self.database:
                raise OdooError("OperationalError")
            if service == "common":
                return {"result": (user, key) == (self.login, self.api_key) and USER}
            if (user, key) != (USER, self.api_key):
                raise OdooError("AccessDenied")
            model, method, positional, named = rest
            named |= dict(zip(POSITIONAL.get(method, ()), positional, strict=True))
            return {"result": self._call(model, method, named)}
        except OdooError as error:
            data = error.as_json(self.api_key)
            return {"error": {"code": 200, "message": "Odoo Server Error", "data": data}}

    def _call(self, model, method, named):
        self.before(method, named)
        if model == "hr.attendance" and not self.has_app:
            raise OdooError("NotFound" if self.version >= 19 else "UserError")
        if method == "context_get":
            return {"lang": "fr_FR", "tz": "Europe/Paris", "uid": USER}
        if method in ("has_group", "check_access_rights"):
            return self.may_manage
        if method == "search_read":
            return self._search_read(model, **named)
        if not self.may_manage:
            raise OdooError("AccessError")
        if method == "create":
            return self._create(named["vals_list"])
        if not self.records.keys() >= set(named["ids"]):
            raise OdooError("MissingError")
        if method == "write":
            self._write(named["ids"], named["vals"], USER)
        else:
            for each in named["ids"]:
                self.delete(each)
        return True

    def _search_read(self, model, domain, fields, limit, order="id"):
        rows = self.records.values()
        if model == "hr.employee":
            if not self.may_read_badges:
                raise OdooError("AccessError")
            rows = self.employees.values()
            rows = [each for each in rows if each["active"] and not self.is_hidden(each["barcode"])]
        rows = sorted((r for r in rows if _matches(domain, r)), key=operator.itemgetter(order))
        return [
            {
                f: [row[f], "a name"] if f.endswith(("_id", "_uid")) else row[f]
                for f in ("id", *fields)
            }
            for row in rows[:limit]
        ]

    def _create(self, vals_list):
        made = self._created(vals_list, USER)
        if seconds := self.slow_create:
            self.slow_create = 0
            self.tasks.start_soon(self._commit_after, seconds, made)
            raise httpx.ReadError("reset")
        self.records |= made
        return list(made)

    async def _commit_after(self, seconds, made):
        await anyio.sleep(seconds)
        self.records |= made

    def _created(self, vals_list, user):
        rows = [
            {"id": next(self._ids), "create_uid": user, "write_uid": user} | v for v in vals_list
        ]
        for row in rows:
            _check(row, [*self.records.values(), *rows])
        return {row["id"]: row for row in rows}

    def _write(self, ids, values, user):
        for each in ids:
            row = self.records[each] | values | {"write_uid": user}
            _check(row, self.records.values())
            self.records[each] = row


def _check(row, everyones):
    """Odoo's rule for one person's records."""
    others = [
        r for r in everyones if r["employee_id"] == row["employee_id"] and r["id"] != row["id"]
    ]
    begins, ends = row["check_in"], row["check_out"]
    earlier = [each for each in others if each["check_in"] <= begins]
    before = max(earlier, key=operator.itemgetter("check_in"), default=None)
    is_wrong = before and (before["check_out"] or "") > begins
    if ends:
        is_wrong = is_wrong or ends < begins or any(begins < r["check_in"] < ends for r in others)
    else:
        is_wrong = is_wrong or not all(each["check_out"] for each in others)
    if is_wrong:
        raise OdooError("ValidationError")


def _matches(domain, row):
    """A domain is in prefix notation, and its terms are joined by "and"."""
    stack = []
    for term in reversed(domain):
        if term in ("&", "|"):
            stack.append((all if term == "&" else any)([stack.pop(), stack.pop()]))
        else:
            field, sign, value = term
            stack.append((sign == "=" or row[field]) and COMPARE[sign](row[field], value))
    return all(stack)
