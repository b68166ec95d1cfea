"""The home page, which shows what needs attention and then every PC, and the attention page."""

from collections import Counter

import anyio
from starlette.responses import Response

from punchlog.pipeline.hub.comparing import unproven_pcs
from punchlog.pipeline.hub.pages.context import HubContext
from punchlog.pipeline.hub.pages.machines import recent_days
from punchlog.pipeline.pages.chart import chart_of
from punchlog.pipeline.pages.context import Page
from punchlog.pipeline.pages.lists import filtered_page
from punchlog.pipeline.pages.rendering import link
from punchlog.stages.hub.attention import AttentionItem, attention
from punchlog.stages.hub.tables import PcLine, pc_line

ATTENTION_SHOWN = 7
# The pause between steps that scan the whole fleet, so that the PCs' requests are served.
PAUSE_SECONDS = 0.003
_TITLES = {
    "hub_trouble": "Hub trouble",
    "lost_punches": "Lost punches",
    "log_flagged": "Log flagged",
    "silent_pc": "Silent PC",
    "failing_machine": "Failing machine",
    "not_reading": "Not reading",
    "not_delivered": "Not delivered",
    "gap": "Gap",
    "differs": "Differs",
    "backlog": "Backlog",
    "parked": "Parked",
    "held": "Held",
    "shared_number": "Shared number",
    "leavers_on_machine": "Leavers",
    "guessing": "Code guessing",
    "unconfirmed": "To confirm",
    "unplaced": "Not set up",
    "machine_problem": "Machine",
}
# The kinds of a PC's problems that are mended on a machine's page "People and backup".
_OF_PEOPLE = (
    "people_not_written",
    "people_refused",
    "people_lost",
    "people_not_backed_up",
    "log_full",
)


def title_of(item: AttentionItem) -> str:
    return _TITLES.get("gap" if _is_gap_on_a_pc(item) else item.kind, "To look at")


def _is_gap_on_a_pc(item: AttentionItem) -> bool:
    return (item.kind, item.detail) == ("pc_problem", "gap")


def where_to_mend(item: AttentionItem) -> str:
    """Returns the URL of the page on which a person can deal with this problem."""
    # Items with a detail were left on a revoked PC, and only that PC's page lists them.
    if item.kind in ("parked", "held") and not item.detail:
        return link("/waiting", q=item.machine)
    if item.kind == "shared_number":
        return link("/people", place=item.company)
    if item.kind == "leavers_on_machine":
        return link("/people/machines", place=item.company)
    if item.kind == "guessing":
        return "/pairing"
    if item.kind == "pc_problem" and item.detail in _OF_PEOPLE and item.machine:
        return link("/machine/people", place=item.company, serial=item.machine)
    is_of_machine = item.kind in ("failing_machine", "unplaced") or _is_gap_on_a_pc(item)
    if item.machine and (is_of_machine or not item.connector):
        return link("/machine", serial=item.machine)
    if item.connector:
        return f"/pcs/{item.connector}"
    if item.branch:
        return link("/pairing", branch=item.branch)
    return f"/companies/{item.company}" if item.company else "/attention"


WORDING = {"title_of": title_of, "where_to_mend": where_to_mend}


async def _fleet(visit: HubContext) -> Response:
    view = visit.view
    await anyio.sleep(PAUSE_SECONDS)
    found = attention(view)
    await anyio.sleep(PAUSE_SECONDS)
    lines = [pc_line(view, pc) for pc in view.pcs.values()]
    await anyio.sleep(PAUSE_SECONDS)
    # PC -> the position of its most urgent problem in the list.
    ranks = {item.connector: place for place, item in reversed(list(enumerate(found)))}
    lines.sort(
        key=lambda line: (
            line.state == "revoked",
            ranks.get(line.id, len(found)),
            line.company,
            line.branch,
        )
    )
    feeds = [logs[""].feed.per_day for logs in view.logs.values()]
    days = recent_days(view.now, visit.branches)
    states = Counter(line.state for line in lines)
    machines = sum(r.is_active and r.company in view.logs for r in view.fleet.machines.values())
    return visit.show(
        "fleet",
        found=found,
        unproven=0 if found else unproven_pcs(visit.hub, view),
        shown=found[:ATTENTION_SHOWN],
        pcs=filtered_page(visit, lines, _filter_text),
        troubles=Counter(item.connector for item in found),
        states=states,
        failing=len({i.machine for i in found if i.kind in ("failing_machine", "not_reading")}),
        machines=machines,
        queued=sum(line.queued for line in lines if line.state != "revoked"),
        chart=chart_of({day: sum(feed.get(day, 0) for feed in feeds) for day in days}),
        steps=[] if any(feeds) else _first_steps(visit, states, machines),
        **WORDING,
    )


def _filter_text(line: PcLine) -> str:
    return f"{line.name} {line.company} {line.branch} {line.state} {line.version} {line.id}"


def _first_steps(visit: HubContext, states: Counter[str], machines: int) -> list[bool]:
    """Returns whether each setup step is done: company, branch, pairing, confirming and machine."""
    paired = states.total() - states["revoked"]
    done = visit.companies, visit.branches, paired, paired - states["unconfirmed"], machines
    return [bool(each) for each in done]


async def _attention(visit: HubContext) -> Response:
    fleet = visit.hub.fleet

    def text_of(item: AttentionItem) -> str:
        return f"{title_of(item)} {item.text} {item.branch and fleet.place(item.branch)}"

    return visit.show(
        "attention", found=filtered_page(visit, attention(visit.view), text_of), **WORDING
    )


PAGES = (Page("/", _fleet), Page("/attention", _attention))
