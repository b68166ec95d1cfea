"""The first steps of setup as terminal prompts, for a PC with no screen. Commands do the rest."""

import sys
import time
from collections.abc import Callable
from itertools import chain, repeat

import click

from punchlog.adapters.destinations.kind import SettingField
from punchlog.adapters.destinations.registry import all_kinds, kind_named
from punchlog.events.brands import BRANDS, PULLED_BRANDS
from punchlog.events.failures import PunchlogError
from punchlog.pipeline.console import replace_controls, say, warn
from punchlog.pipeline.pages.forms import form_error
from punchlog.pipeline.pages.rendering import brand_label
from punchlog.pipeline.runtime.requests import Result
from punchlog.pipeline.setup.context import SetupContext
from punchlog.pipeline.setup.operations import destination, helping, machines, punches
from punchlog.pipeline.setup.overview import SetupOverview
from punchlog.stages.office import Json

# The pauses between polls of the machines or the platform. They are short at first, while someone
# is watching, and then the last one repeats.
LOOK_SECONDS = (0.3, 1, 3)


class TerminalSetup:
    """Prompts for a destination and machines, waits for a first punch, and offers the service."""

    def __init__(self, window: SetupContext) -> None:
        self._window, self._look = window, SetupOverview(window.folder)

    def run(self) -> None:
        while self._look()["step"] == "start":
            self._choose_destination()
        if self._look()["step"] == "confirm":
            say("Waiting for that. Ctrl-C ends this; `punchlog setup` carries on later.")
            self._wait(destination.check_in, lambda view: view["standing"] != "unconfirmed")
        self._add_machines()
        if self._look()["step"] == "punch":
            say("\nNow punch on a machine. Ctrl-C ends this.")
            self._wait(punches.look_for_punches, lambda view: view["step"] == "home")
            self._tell_first_punch()
        self._offer_service()
        say("`punchlog status` shows how things stand.")

    def _choose_destination(self) -> None:
        kinds = {name: kind.title for name, kind in all_kinds().items()}
        way = _pick("Where should punches go?", {"code": "I was given a code"} | kinds)
        suggested = destination.suggestions(self._window).data
        if way == "code":
            url = _prompt_text("The platform's address", suggested["url"])
            self._attempt(destination.pair, url, _prompt_text("The code"))
            return
        defaults = {"path": suggested["path"]}
        typed = {
            ask.key: _prompt_text(_question(ask), defaults.get(ask.key, ""), ask.is_secret)
            for ask in kind_named(way).asks
            if (not ask.default or ask.key == "path") and not ask.is_tick
        }
        self._attempt(lambda window: destination.try_choice(window, way, typed)())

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
                self._add({"brand": _pick("Which brand?", {b: brand_label(b) for b in BRANDS})})
                continue
            for each in self._attempt(machines.search).data.get("found", []):
                what = " ".join(filter(None, (each["brand"], each["model"], "at", each["host"])))
                if not each["known"] and click.confirm(replace_controls(f"Add the {what}?"), True):
                    self._add({"brand": each["brand"], "host": f"{each['host']}:{each['port']}"})

    def _add(self, typed: dict[str, str]) -> None:
        brand, is_pulled = BRANDS[typed["brand"]], typed["brand"] in PULLED_BRANDS
        if not is_pulled:
            typed["serial"] = _prompt_text(
                "Its MAC" if brand.is_known_by_mac else "Its serial number"
            )
        elif "host" not in typed:
            typed["host"] = _prompt_text("Its address, such as 192.168.1.201")
        if is_pulled and brand.sign_in == "comm key":
            typed["password"] = _prompt_text("Its comm key, if it has one", is_secret=True)
        elif is_pulled and brand.sign_in:
            typed["username"] = _prompt_text("Its user name", "admin")
            typed["password"] = _prompt_text("Its password", is_secret=True)
        typed["name"] = _prompt_text("A name for it, such as Front door")
        self._attempt(lambda window: machines.try_new_machine(window, typed)())

    def _wait(
        self, nudge: Callable[[SetupContext], Result], is_over: Callable[[Json], bool]
    ) -> None:
        """Calls `nudge` until `is_over` accepts the overview, and prints each new problem once."""
        printed: set[str] = set()
        for seconds in chain(LOOK_SECONDS, repeat(LOOK_SECONDS[-1])):
            nudge(self._window)
            if is_over(view := self._look()):
                return
            for text in {each.text for each in view["problems"]} - printed:
                warn(text)
                printed.add(text)
            time.sleep(seconds)

    def _tell_first_punch(self) -> None:
        for punch in self._look()["latest"][:1]:
            who = punch["name"] or f"Staff number {punch['staff']}"
            say(f"{who} punched at {punch['time'][11:16]} on {punch['machine']}.")
        problems = punches.read_all(self._window).problems
        say("\n".join(problems) or "Nothing waits to be sent.")

    def _offer_service(self) -> None:
        supervisor = self._window.supervisor
        question = "\nKeep punchlog running, and start it with this PC?"
        is_open = supervisor.reader() in ("window", "nobody")
        if is_open and supervisor.can_keep_running() and click.confirm(question, None):
            self._attempt(helping.keep_running)

    def _attempt(self, operation: Callable[..., Result], *arguments: object) -> Result:
        """Runs an operation, and prints its result or its error."""
        try:
            result = operation(self._window, *arguments)
        except PunchlogError as error:
            result = Result(problems=[str(form_error(error.problem))])
        for line in result.lines:
            say(line)
        for line in (*result.warnings, *result.problems):
            warn(line)
        return result


def _question(ask: SettingField) -> str:
    return (
        f"{ask.label} ({', '.join(filter(None, ask.choices))}, or leave it empty)"
        if ask.choices
        else ask.label
    )


def _pick(question: str, choices: dict[str, str]) -> str:
    say("\n".join([f"\n{question}", *(f"  {n}. {c}" for n, c in enumerate(choices.values(), 1))]))
    number: int = click.prompt("Number", 1, type=click.IntRange(1, len(choices)))
    return list(choices)[number - 1]


def _prompt_text(label: str, default: str = "", is_secret: bool = False) -> str:
    hidden = is_secret and sys.stdin.isatty()
    return str(
        click.prompt(
            label, replace_controls(default), hide_input=hidden, show_default=bool(default)
        )
    )
