"""Columns, presets, and the settings that `sql`, `files` and `http` refuse."""

import subprocess
import sys
from datetime import datetime

import msgspec
import pytest

from punchlog.adapters.destinations.columns.time_format import time_writer
from punchlog.adapters.destinations.presets import PRESETS
from punchlog.adapters.destinations.registry import decode_destination, parse_destination
from punchlog.events.failures import UsageError
from punchlog.events.settings import Machine

SQL = {"kind": "sql", "url": "mysql://ann:hunter2@db.test/payroll"}
FILES = {"kind": "files", "folder": "outbox"}
HTTP = {"kind": "http", "url": "https://api.test/logs", "api_key": "hunter2"}
NEEDED = [{"name": "who", "value": "staff"}, {"name": "at", "value": "time"}]


def with_column(**column):
    return FILES | {"columns": [*NEEDED, {"name": "more"} | column]}


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("yyyy-MM-ddTHH:mm:ss.SSSzzz", "2026-03-02T00:01:07.000+05:45"),
        ("d/M/yy h:mm tt", "2/3/26 12:01 AM"),
        ("DD-MMM-YYYY 'at' HHmm", "02-Mar-2026 at 0001"),
    ],
)
def test_a_time_is_written_in_its_format(pattern, text):
    assert time_writer(pattern)(datetime.fromisoformat("2026-03-02T00:01:07+05:45")) == text


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (with_column(value="time", format="dd/mm/yyyy"), "The month is MM"),
        (with_column(value="time", format="yyyy-MM-dd HH:MM"), "The minutes are mm"),
        (with_column(value="time", format="hh:mm"), "12-hour"),
        (with_column(value="time", format="%Y"), "none of yyyy"),
        (with_column(value="staff", format="yyyy"), "format in column 3"),
        (with_column(value="person"), "one of id, machine"),
        (with_column(value="row_number"), "only in a database"),
        (with_column(name="WHO", value="id"), "a name of their own"),
        (FILES | {"columns": NEEDED[:1]}, 'value = "time"'),
        (FILES | {"columns": {"who": "staff"}}, "must be a list"),
        (FILES | {"directions": {"gate": "in"}}, "by its serial, A1"),
        (FILES | {"folder": "logs"}, "whole path"),
        (FILES | {"name": "../{number}.csv"}, "no folder"),
        (FILES | {"name": "{dd/MM}.csv"}, "no folder"),
        (FILES | {"encoding": "base64"}, "encoding"),
        (FILES | {"delimiter": "ab"}, "one sign"),
        (FILES | {"fixed_widths": True, "columns": NEEDED}, "a width"),
        (FILES | {"preset": "keka"}, 'keka (kind = "http")'),
        (SQL | {"url": "sqlite://ann:hunter2@x//etc/passwd"}, "postgresql://"),
        (SQL | {"url": SQL["url"] + "?read_default_file=my.cnf"}, "only option"),
        (SQL | {"table": "a; DROP TABLE b"}, "must be a name"),
        (SQL | {"preset": "essl"}, "device_id"),
        (HTTP | {"headers": {"X-Key": "hunter2\r\nHost: b"}}, "one line"),
        (HTTP | {"headers": {"Host": "b"}}, "other than host"),
        (HTTP | {"body": "form"}, "punches_field"),
    ],
)
def test_a_mistake_is_named_and_no_password_with_it(table, words):
    with pytest.raises(UsageError) as raised:
        parse_destination(table, [Machine("adms", "A1", "Gate")])
    assert words in str(raised.value) and "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "password", "label"),
    [
        ("postgres://a@b:p@s/s#?@DB.test:6432/pay", "p@s/s#?", "sql db.test:6432/pay/punches"),
        ("mssql://sa:p%40ss@pc\\SQLEXPRESS/pay", "p@ss", "sql pc\\SQLEXPRESS/pay/punches"),
        ("mariadb://ann@[::1]/pay?sslmode=require", "", "sql [::1]/pay/punches"),
    ],
)
def test_a_pasted_database_address_keeps_its_password_out_of_its_label(url, password, label):
    settings = parse_destination(SQL | {"url": url})
    assert (settings.address.password, settings.label) == (password, label)


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_survives_being_stored_by_a_hub(name):
    table = {"sql": SQL, "files": FILES, "http": HTTP}[PRESETS[name].kind]
    settings = parse_destination(table | {"preset": name, "device_id": 1})
    assert len(settings.columns) >= 4
    assert decode_destination(msgspec.json.encode(settings).decode()) == settings


def test_no_database_library_is_loaded_before_a_database_is_used():
    script = f"""
import sys
from punchlog.adapters.destinations import registry
registry.parse_destination({{}})
assert not [name for name in sys.modules if "destinations.columns" in name]
registry.all_kinds()
registry.open_destination(registry.parse_destination({SQL}), None, None, None, None)
assert not {{"sqlalchemy", "psycopg", "pymysql", "pymssql", "httpx"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
