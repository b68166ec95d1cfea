"""Keeps the Frappe rules in punchlog.toml in step with an edit of its machines."""

from typing import Any

import tomlkit
from tomlkit.items import Table

from punchlog.adapters.host.settings_file import parse_machine
from punchlog.events.frappe import Frappe, key_for
from punchlog.events.settings import Settings


def keep_rules(document: Any, before: Settings) -> None:
    """A table outlives its machine, whose punches may yet be sent, and passes to its successor."""
    site = before.destination
    if not (isinstance(site, Frappe) and site.machines):
        return
    after = [parse_machine(table.unwrap(), "a machine") for table in document.get("machine", [])]
    serials, heirs = {each.serial for each in after}, {each.name: each.serial for each in after}
    for machine in before.machines:
        key, heir = key_for(machine.serial, machine.name, site.machines), heirs.get(machine.name)
        if not key or machine.serial in serials or (heir and key_for("", machine.name, [key])):
            continue
        tables = document["destination"]["machines"]
        table = next(tables[typed] for typed in tables if typed.strip() == key)
        if heir and not key_for(heir, "", site.machines):
            # Among dotted keys, tomlkit would put a heading in the wrong place.
            has_heading = isinstance(table, Table) and table.display_name
            copy = tomlkit.table() if has_heading else tomlkit.inline_table()
            copy.update(table.unwrap())
            copy.pop("removed", None)
            tables[heir] = copy
        table["removed"] = True
