"""The screen for parked and held punches.

Held punches are released only with the times that the page has shown. Any other time that is typed
leads first to the same page with a new preview.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from starlette.responses import Response

from punchlog.events.failures import UsageError
from punchlog.events.problems import at_field
from punchlog.events.protocol import WaitingPunches
from punchlog.events.words import parse_duration, parse_time
from punchlog.pipeline.pages.context import PageContext
from punchlog.pipeline.pages.forms import Form
from punchlog.pipeline.pages.lists import filtered_page, page_of
from punchlog.pipeline.runtime.requests import ResolvePunches
from punchlog.stages.delivery.releasing import (
    ReleasePreview,
    margin_text,
    preview_release,
    shift_for,
    suggested_time,
)
from punchlog.stages.features.pairing import punches_of_group
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.state import State


@dataclass
class WaitingGroup:
    """Punches of one machine that wait for one reason, and where they are."""

    group: WaitingPunches
    machine_name: str
    zone: str
    names: Mapping[str, str]
    # The machine's log, if the punches are in it. Of those on a PC, a hub knows only the first few.
    log: State | None = None
    # On a hub: the company and branch, and the id and name of the PC that has the punches.
    place: str = ""
    pc: str = ""
    pc_name: str = ""
    # Whether that PC has been asked to send them, and has yet to report how they stand.
    is_asked: bool = False
    # Its answer when it was last asked, if that was a failure.
    refusal: str = ""
    # On a hub: the id of the company that has the punches, if it no longer has their machine.
    former_company: str = ""

    @property
    def key(self) -> str:
        group, where = self.group, self.pc or self.former_company or "here"
        return f"{where} {group.machine} {group.state} {group.reason} {group.episode}"


@dataclass
class Preview:
    """The times that held punches would get if they were released."""

    release: ReleasePreview | None
    # Why `release` is None.
    error: str = ""


def show_waiting(visit: PageContext, groups: list[WaitingGroup]) -> Response:
    for each in groups:
        if each.log and each.key == visit.asked("punches"):
            punches = punches_of_group(each.log, each.group)
            shown = page_of(visit, punches, len(punches))
            return visit.show("waiting_punches", line=each, shown=shown)
    checked = [each for each in groups if each.key == visit.asked("check")]

    def preview_of(line: WaitingGroup) -> Preview:
        try:
            shift = parse_duration(visit.asked("shift")) if checked else line.group.shift
            return Preview(preview_release(line.group, shift, line.zone, visit.now()))
        except UsageError as error:
            return Preview(None, str(error))

    return visit.show(
        "waiting",
        shown=filtered_page(visit, checked or groups, _filter_text),
        is_check=bool(checked),
        preview_of=preview_of,
        margin_text=margin_text,
        suggested_time=suggested_time,
    )


def _filter_text(line: WaitingGroup) -> str:
    group = line.group
    place = f"{line.place} {line.pc_name} {line.machine_name}"
    return f"{place} {group.machine} {group.state} {group.reason}"


async def decide(
    visit: PageContext,
    groups: list[WaitingGroup],
    carry_out: Callable[[WaitingGroup, ResolvePunches], Awaitable[object]],
) -> str:
    """Retries, releases or dismisses the form's group, or first leads to a new preview."""
    form = visit.form
    line = next((each for each in groups if each.key == form["row"]), None)
    if line is None:
        raise UsageError("Those punches no longer wait.")
    state: Literal["held", "parked"] = "held" if line.group.state == "held" else "parked"
    chosen = Selection(serial=line.group.machine, episode=line.group.episode)
    dismisses, shift, first_time = "dismiss" in form, 0, ""
    if state == "held" and not dismisses:
        release = _previewed(visit, line)
        if not _is_agreed(form, release):
            return visit.here(check=line.key, shift=f"{release.shift}s", page="")
        shift = release.shift
        first_time = release.first_time + form["offset"] if release.offsets else ""
    how = dismisses, shift, first_time, "force" in form
    await carry_out(line, ResolvePunches(state, chosen, *how, awaits_sending=not dismisses))
    return visit.here(check="", shift="")


def _previewed(visit: PageContext, line: WaitingGroup) -> ReleasePreview:
    """Returns what the time or the shift in the form would do. Its errors name that field."""
    form, shift = visit.form, 0
    try:
        if form["shift"].strip():
            shift = parse_duration(form["shift"])
        elif line.group.reason == "clock":
            if not form["first_time"].strip():
                raise UsageError("Say when the first of them was really made.")
            shift = shift_for(line.group, parse_time(form["first_time"]), line.zone)
        return preview_release(line.group, shift, line.zone, visit.now())
    except UsageError as error:
        key = "shift" if form["shift"].strip() else "first_time"
        raise UsageError(at_field(key, error.problem)) from None


def _is_agreed(form: Form, release: ReleasePreview) -> bool:
    """Returns whether the person previewed this shift, and answered any warning or UTC offset."""
    return (
        form["previewed"] == str(release.shift)
        and (not release.warning or "force" in form)
        and (not release.offsets or form["offset"] in dict(release.offsets))
    )
