"""The window's pages that list, find, add and change machines."""

from datetime import datetime
from functools import partial

from starlette.responses import Response

from punchlog.events.brands import PULLED_BRANDS
from punchlog.events.clock import wall_text
from punchlog.events.settings import Machine
from punchlog.pipeline.pages.context import Page
from punchlog.pipeline.pages.lists import filtered_page
from punchlog.pipeline.pages.screens.machines import MachineEntry, shown_values, typed_values
from punchlog.pipeline.queries.store import ReadOnlyStore
from punchlog.pipeline.runtime.requests import ResolvePunches
from punchlog.pipeline.runtime.settings import find_machine
from punchlog.pipeline.setup.context import SetupContext
from punchlog.pipeline.setup.operations import machines
from punchlog.pipeline.setup.pages.context import WindowContext
from punchlog.stages.hub.access import NotFound
from punchlog.stages.hub.connectors import check_days
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.office import Json


def machine_entries(visit: WindowContext, listed: list[Json]) -> list[MachineEntry]:
    """Returns the status's machines as the lists show them."""
    return [
        MachineEntry(
            each["name"],
            visit.link("/machine", serial=each["serial"]),
            each["brand"],
            each["serial"],
            *_condition(each, visit.view["reader"]),
            each["last_call"] or (each["last_read"] and datetime.fromisoformat(each["last_read"])),
            each["recorded"] - each["history"],
            f"{each['queued']:,} waiting to be sent" if each["queued"] else "",
        )
        for each in listed
    ]


def _condition(machine: Json, reader: str) -> tuple[str, str]:
    """Returns a few words on how a machine is doing, and their colour."""
    if not machine["active"]:
        return "Removed", ""
    if machine["error"]:
        return "Cannot be read" if machine["is_read"] else "Not calling", "bad"
    if machine["brand"] == "file":
        return "USB files", ""
    if reader == "nobody":
        return "Paused", "warn"
    if not machine["last_read"]:
        return "Not heard yet", "warn"
    if machine["is_out_of_touch"]:
        return "Not calling", "warn"
    if last_call := machine["last_call"]:
        return (
            f"Last called {wall_text(last_call, machine['zone'])[5:16].replace('T', ' ')}",
            "good",
        )
    return "Working", "good"


async def _machines(visit: WindowContext) -> Response:
    listed = (await visit.look())["machines"]
    wanted = (each for each in listed if each["active"] != bool(visit.asked("gone")))
    shown = filtered_page(
        visit, wanted, lambda each: f"{each['name']} {each['serial']} {each['host']}"
    )
    return visit.show(
        "pc_machines",
        shown=shown,
        entries=machine_entries(visit, shown.rows),
        gone=sum(not each["active"] for each in listed),
        found=visit.session.found,
        hosts={each["host"] for each in listed if each["active"]},
    )


async def _search(further: bool, visit: WindowContext) -> None:
    visit.session.found = await visit.run(machines.search, further)


async def _new(visit: WindowContext) -> Response:
    offered = {key: visit.asked(key) for key in ("brand", "host", "port") if visit.asked(key)}
    relays = (await visit.run(machines.relays)).data
    return visit.show("machine_new", values=shown_values() | offered, relays=relays)


async def _add(visit: WindowContext) -> str:
    typed, brand = typed_values(visit.form), visit.form["brand"]
    # A machine that is read tells its own serial, and the box for it is hidden.
    serial = "" if brand in PULLED_BRANDS else visit.form["serial"].strip()
    await visit.change(machines.try_new_machine, typed | {"serial": serial})
    return visit.link("/machines")


async def _listed(visit: WindowContext) -> Json:
    """Returns the status of the machine that the page is about."""
    listed: list[Json] = (await visit.look())["machines"]
    for each in listed:
        if each["serial"] == visit.asked("serial"):
            return each
    raise NotFound("This PC has no such machine.")


async def _machine(visit: WindowContext) -> Response:
    machine = await _listed(visit)
    is_ours = machine["active"] and visit.view["destination"]["kind"] != "platform"
    settings = await visit.run(_settings_of, machine["serial"]) if is_ours else None
    return visit.show(
        "machine",
        machine=machine,
        entry=machine_entries(visit, [machine])[0],
        values=settings and shown_values(settings) | {"host": machine["host"]},
        has_password=bool(settings and settings.password),
        relays=(await visit.run(machines.relays)).data,
    )


def _settings_of(window: SetupContext, serial: str) -> Machine:
    return find_machine(serial, ReadOnlyStore(window.folder).settings)


async def _change(visit: WindowContext) -> str:
    await visit.change(machines.try_change, visit.asked("serial"), typed_values(visit.form))
    return visit.link("/machines")


async def _remove(visit: WindowContext) -> str:
    machine = await _listed(visit)
    text = "It will no longer be read. The punches that it has given stay, and are still sent."
    visit.confirm(f"Remove {machine['name']} ({machine['serial']})?", text, "Remove")
    await visit.do(machines.remove_machine, machine["serial"])
    return visit.link("/machines")


async def _replace(visit: WindowContext) -> str:
    machine, form = await _listed(visit), visit.form
    keys = ("host", "port", "username") if form["brand"] in PULLED_BRANDS else ("serial",)
    typed = {key: form[key].strip() for key in ("brand", *keys)} if form["row"] else {}
    if "host" in typed:
        typed["password"] = form["password"]
    new = typed.get("serial") or f"that is now at {typed.get('host') or machine['host']}"
    text = (
        f"The machine {new} will take its name, and be read from now on. The old one, "
        f"{machine['serial']}, will be removed, and its punches stay."
    )
    visit.confirm(f"Was {machine['name']} replaced?", text, "Use the new machine")
    await visit.do(machines.replace_machine, machine["serial"], typed)
    return visit.link("/machines")


async def _set_clock(visit: WindowContext) -> None:
    machine = await _listed(visit)
    text = "It is read first, and then given the right time."
    visit.confirm(f"Set the clock of {machine['name']}?", text, "Set clock")
    await visit.do(machines.set_clock, machine["serial"])


async def _find(visit: WindowContext) -> None:
    await visit.do(machines.follow_machine, visit.asked("serial"))


async def _restore(visit: WindowContext) -> None:
    form = visit.form
    check_days(form["first_day"], form["last_day"])
    days = Selection(
        serial=visit.asked("serial"), first_day=form["first_day"], last_day=form["last_day"]
    )
    await visit.do(SetupContext.ask, ResolvePunches("dismissed", days, awaits_sending=True))


PAGES = (
    Page(
        "/machines",
        _machines,
        {"search": partial(_search, False), "search_further": partial(_search, True)},
    ),
    Page("/machines/new", _new, {"save": _add}),
    Page(
        "/machine",
        _machine,
        {
            "save": _change,
            "remove": _remove,
            "replace": _replace,
            "set_clock": _set_clock,
            "find": _find,
            "restore": _restore,
        },
    ),
)
