"""A paired PC's rules: which machines it has, which commands it runs, and what it reports."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from punchlog.events import facts
from punchlog.events.brands import BRANDS, stable_serial
from punchlog.events.clock import DAY, Now, wall_text
from punchlog.events.facts import Event
from punchlog.events.pairing import StandingChanged, StartedAnew
from punchlog.events.problems import advise
from punchlog.events.protocol import Command, ListedMachine, MachineList, WaitingPunches
from punchlog.events.punch import Punch
from punchlog.events.settings import Machine
from punchlog.stages.ingest.history import ask_for_older
from punchlog.stages.ingest.holds import is_overdue
from punchlog.stages.office import Finding, Office
from punchlog.stages.runs import Run
from punchlog.stages.state import State

# Doing these twice would move punches that nobody meant.
_NEVER_REPEATED = ("retry_parked", "release_held", "resend", "accept_gaps")
# A second try of these could destroy what came after the first.
_DESTRUCTIVE = ("clear_log", "cancel_changes")
# A command that takes the process down must not do so at every start.
ATTEMPTS_MAX = 2
_DEFAULTS = Machine("file", "")
NAME_LENGTH_MAX = 100
SHARED_KEYS = tuple(
    key for key in Machine.__struct_fields__ if key in ListedMachine.__struct_fields__
)
GROUPS_MAX = 50
SHOWN_PUNCHES_MAX = 20


def merge_machine_lists(listing: MachineList, local: Iterable[Machine]) -> list[Machine]:
    """Returns the platform's machines, with blanks filled from punchlog.toml, then the file's."""
    rest, machines = list(local), []
    for listed in listing.machines:
        machine = Machine(**{key: getattr(listed, key) for key in SHARED_KEYS})
        # A platform cannot say "not set", so its false must not undo what the records showed.
        machine = replace(machine, swap_status=listed.swap_status or None)
        if in_file := next((each for each in rest if each.has_serial(listed.serial)), None):
            rest.remove(in_file)
            blanks = (k for k in SHARED_KEYS if getattr(machine, k) == getattr(_DEFAULTS, k))
            filled = {key: getattr(in_file, key) for key in blanks}
            machine = replace(machine, serial=in_file.serial, **filled)
        machines.append(machine)
    return machines + [m for m in rest if not any(m.has_serial(gone) for gone in listing.dropped)]


def unlisted(listing: MachineList, serials: Iterable[str]) -> frozenset[str]:
    """Returns the serials that the platform has not listed or dropped: all, if it has no list."""
    if not listing.version:
        return frozenset(serials)
    dropped = {serial.casefold() for serial in listing.dropped}
    stable = {(each.brand, stable_serial(each.brand, each.serial)) for each in listing.machines}
    return frozenset(
        serial
        for serial in serials
        if serial.casefold() not in dropped
        and not any((brand, stable_serial(brand, serial)) in stable for brand in BRANDS)
    )


def offer_of(serial: str, machine: Machine | None, state: State) -> ListedMachine | None:
    """Returns how a machine is described to the platform, or None if there is no need.

    A machine that was removed is offered only for the sake of its queue, and is not to be read.
    """
    if machine:
        listed = ListedMachine(**{key: getattr(machine, key) for key in SHARED_KEYS})
        swaps = state.profile.swaps_status if machine.swap_status is None else machine.swap_status
        return replace(listed, name=machine.name[:NAME_LENGTH_MAX], swap_status=swaps)
    if not state.ledger.queued.count:
        return None
    return ListedMachine(serial, "file", state.profile.name[:NAME_LENGTH_MAX], state.profile.zone)


def continue_from_previous_pc(
    listed: ListedMachine, zone: str, state: State, now: Now
) -> list[Event]:
    """Returns the events that continue from the PCs that had the machine before.

    `state` is from before the platform's list was applied.
    """
    known = state.clocks.inherited
    held = (facts.WrongStamps(each.first, each.last, each.shift) for each in listed.held)
    new = [each for each in held if each not in known]
    inherited = [facts.HoldsInherited([*known, *new])] if new else []
    return [*inherited, *_start_of(listed, zone, state, now)]


def _start_of(listed: ListedMachine, zone: str, state: State, now: Now) -> list[Event]:
    """Returns the events that start a machine where the platform's punches of it end."""
    start, marks = max(filter(None, (listed.read_to, listed.since)), default=None), state.watermarks
    if start is None:
        return []
    last_read = state.health.last_read
    if state.profile.removed and listed.since and last_read and listed.since > last_read:
        return [StartedAnew(start)]
    # The machine may be known already, from a punchlog.toml that was copied from the last PC.
    if marks.added_at and not (listed.read_to and marks.start and start < marks.start):
        return []
    events: list[Event] = [facts.StartMoved(start, "")]
    # An ADMS machine believes that it has sent what the last PC acknowledged and never passed on.
    if listed.read_to and (marks.history_noted or listed.brand == "adms"):
        days = wall_text(start, zone)[:10], wall_text(max(start, now.utc) + DAY, zone)[:10]
        events += ask_for_older(state, days, "", now)
    return events


def note_standing(standing: str, state: State, now: Now) -> list[Event]:
    return [] if state.pairing.standing == standing else [StandingChanged(standing)]


def next_step_for_command(
    command: Command, state: State
) -> Literal["nothing", "carrying_out", "giving_up"]:
    """Returns what is still to be done about a platform's command, by how often it was begun."""
    if command.id in state.pairing.ended:
        return "nothing"
    is_once = command.kind in (*_NEVER_REPEATED, *_DESTRUCTIVE) or command.forget_lost
    attempts_max = 1 if is_once else ATTEMPTS_MAX
    return "carrying_out" if state.pairing.begun.get(command.id, 0) < attempts_max else "giving_up"


def findings(office: Office) -> list[Finding]:
    """Returns what `status` says about this PC's standing with its platform."""
    if not office.destination_label.startswith("platform "):
        return []
    match office.pc.pairing.standing:
        case "unconfirmed":
            advice = "Ask whoever gave you the code to confirm it. Punches wait here until then."
            return [Finding("unconfirmed", "This PC is paired, and not yet confirmed", advice)]
        case "revoked":
            problem = advise("Punches wait here.", "pair_or_unpair")
            return [Finding("revoked", "The platform no longer accepts this PC", problem)]
    advice = (
        "It may be another company's or branch's there. Its punches wait here until it is added."
    )
    return [
        Finding("unlisted", f"The platform does not list {office.name(serial)}", advice, serial)
        for serial in sorted(office.unlisted)
        if office.machines[serial].ledger.queued.count
    ]


def waiting_groups(serial: str, state: State, now: datetime) -> list[WaitingPunches]:
    """Returns a summary of each group of parked or held punches, as a heartbeat reports it."""
    return [_group(serial, *key, runs, now) for key, runs in _grouped(state).items()]


def waiting_punches(serial: str, state: State, episode: int) -> list[tuple[str, str, str, str]]:
    """Returns the machine, state, staff number and time of each parked or doubtful punch.

    Episode 0 means all episodes.
    """
    return [
        (serial, status, punch.staff, punch.time)
        for (status, _, its_episode), runs in _grouped(state).items()
        if episode in (0, its_episode)
        for run in runs
        for punch in run.punches
    ]


def punches_of_group(state: State, group: WaitingPunches) -> list[Punch]:
    """Returns all the punches of one of `waiting_groups`, which itself has only the first few."""
    runs = _grouped(state).get((group.state, group.reason, group.episode), [])
    return [punch for run in runs for punch in run.punches]


def _grouped(state: State) -> dict[tuple[str, str, int], list[Run]]:
    """Groups parked and held runs by state, reason and episode.

    History is left out, because it waits for a backfill.
    """
    groups: dict[tuple[str, str, int], list[Run]] = {}
    for run in state.ledger.parked:
        groups.setdefault(("parked", run.refusal.code if run.refusal else "", 0), []).append(run)
    for run in state.ledger.doubted():
        assert run.hold
        groups.setdefault(("held", run.hold.reason, run.hold.episode), []).append(run)
    return groups


def _group(
    serial: str, state: str, reason: str, episode: int, runs: list[Run], now: datetime
) -> WaitingPunches:
    """Summarises runs that wait for the same reason, for the platform."""
    punches = [punch for run in runs for punch in run.punches]
    times = [punch.time for punch in punches]
    shown = [(punch.staff, punch.time) for punch in punches[:SHOWN_PUNCHES_MAX]]
    group = WaitingPunches(
        serial, state, reason, len(punches), min(times), max(times), shown, episode
    )
    if not (hold := runs[0].hold):
        return group
    is_awaited = not any(is_overdue(run, now) for run in runs)
    margin = max(run.hold.margin for run in runs if run.hold)
    return replace(group, shift=hold.shift, margin=margin, awaits_measure=is_awaited)
