"""The same first steps where there is no screen. For all that follows there are commands."""

import sys
import time
from collections.abc import Callable
from functools import partial

import click

from punchlog.events.brands import PULLED_BRANDS
from punchlog.events.failures import PunchlogError
from punchlog.pipeline.actions.requests import Result
from punchlog.pipeline.cli.output import safe, say, warn
from punchlog.pipeline.setup.choosing import FIELDS
from punchlog.pipeline.setup.operations import Operations
from punchlog.pipeline.setup.overview import Json, Overview
from punchlog.pipeline.setup.wording import about_a_form

LOOK_SECONDS = 3

_WAYS = {
    "code": "I have a 6-digit code",
    "csv": "A file on this PC (CSV)",
    "frappe": "Frappe HR or ERPNext",
    "webhook": "Another system (webhook)",
}
_BRANDS = {
    "zkteco": "ZKTeco, eSSL and similar",
    "hikvision": "Hikvision",
    "dahua": "Dahua",
    "adms": "One that sends to this PC (ADMS)",
    "sintech": "Sintech",
}
_LABELS = {
    "path": "The file",
    "url": "Its address",
    "secret": "Its secret",
    "api_key": "The API key",
    "api_secret": "The API secret",
}


class Terminal:
    def __init__(self, operations: Operations) -> None:
        self._do, self._look = operations, Overview(operations.folder)

    def run(self) -> None:
        while self._look()["step"] == "start":
            self._choose_destination()
        if self._look()["step"] == "confirm":
            say("Waiting for that. Ctrl-C ends this; `punchlog setup` carries on later.")
            self._wait(self._do.check_in, lambda view: view["standing"] != "unconfirmed")
        self._add_machines()
        if self._look()["step"] == "punch":
            say("\nNow punch on a machine. Ctrl-C ends this.")
            self._wait(self._do.look_for_punches, lambda view: view["step"] == "home")
            self._tell_first_punch()
        self._offer_service()
        say("`punchlog status` shows how things stand.")

    def _choose_destination(self) -> None:
        way, suggested = _pick("Where should punches go?", _WAYS), self._do.suggestions().data
        if way == "code":
            url = _type("The platform's address", suggested["url"])
            _attempt(partial(self._do.pair, url, _type("The code")))
            return
        typed = {
            key: _type(_LABELS[key], suggested["path"] * (key == "path"), "secret" in key)
            for key in FIELDS[way]
        }
        _attempt(partial(self._do.choose, way, typed))  # type: ignore[arg-type]

    def _add_machines(self) -> None:
        while True:
            names = [each["name"] for each in self._look()["machines"] if each["active"]]
            ways = {"search": "Search this network", "address": "Add one by its address"}
            question = f"Machines: {', '.join(names) or 'none yet'}."
            way = _pick(
                question, {"done": "Carry on"} | ways if names else ways | {"done": "Later"}
            )
            if way == "done":
                return
            if way == "address":
                self._add({"brand": _pick("Which brand?", _BRANDS)})
                continue
            for each in _attempt(self._do.search).data.get("found", []):
                what = " ".join(filter(None, (each["brand"], each["model"], "at", each["host"])))
                if not each["known"] and click.confirm(safe(f"Add the {what}?"), True):
                    self._add({"brand": each["brand"], "host": f"{each['host']}:{each['port']}"})

    def _add(self, typed: dict[str, str]) -> None:
        brand = typed["brand"]
        if brand not in PULLED_BRANDS:
            typed["serial"] = _type("Its MAC" if brand == "sintech" else "Its serial number")
        elif "host" not in typed:
            typed["host"] = _type("Its address, such as 192.168.1.201")
        if brand == "zkteco":
            typed["password"] = _type("Its comm key, if it has one", is_secret=True)
        elif brand in PULLED_BRANDS:
            typed["username"] = _type("Its user name", "admin")
            typed["password"] = _type("Its password", is_secret=True)
        typed["name"] = _type("A name for it, such as Front door")
        _attempt(partial(self._do.add_machine, typed))

    def _wait(self, nudge: Callable[[], Result], is_over: Callable[[Json], bool]) -> None:
        told: set[str] = set()
        while True:
            nudge()
            if is_over(view := self._look()):
                return
            for text in {each.text for each in view["problems"]} - told:
                warn(text)
                told.add(text)
            time.sleep(LOOK_SECONDS)

    def _tell_first_punch(self) -> None:
        for punch in self._look()["latest"][:1]:
            who = punch["name"] or f"Staff number {punch['staff']}"
            say(f"{who} punched at {punch['time'][11:16]} on {punch['machine']}.")
        problems = self._do.read_all().problems
        say("\n".join(problems) or "Nothing waits to be sent.")

    def _offer_service(self) -> None:
        keeper = self._do.keeper
        question = "\nKeep punchlog running, and start it with this PC?"
        is_open = keeper.reader() in ("window", "nobody")
        if is_open and keeper.can_keep_running() and click.confirm(question, None):
            _attempt(self._do.keep_running)


def _pick(question: str, choices: dict[str, str]) -> str:
    say("\n".join([f"\n{question}", *(f"  {n}. {c}" for n, c in enumerate(choices.values(), 1))]))
    number: int = click.prompt("Number", 1, type=click.IntRange(1, len(choices)))
    return list(choices)[number - 1]


def _type(label: str, default: str = "", is_secret: bool = False) -> str:
    hidden = is_secret and sys.stdin.isatty()
    return str(click.prompt(label, safe(default), hide_input=hidden, show_default=bool(default)))


def _attempt(operation: Callable[[], Result]) -> Result:
    try:
        result = operation()
    except PunchlogError as error:
        result = Result(problems=[about_a_form(str(error))])
    for line in result.lines:
        say(line)
    for line in (*result.warnings, *result.problems):
        warn(line)
    return result
