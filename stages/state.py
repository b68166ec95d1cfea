"""The state that is derived from one log, the fold that derives it, and its encodings."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec import Struct, field

from punchlog.events.facts import ActivityEvent, Event, type_name
from punchlog.events.line import Line
from punchlog.stages.projectors.activity import Activity
from punchlog.stages.projectors.clocks import Clocks
from punchlog.stages.projectors.corrections import Corrections
from punchlog.stages.projectors.discovery import DiscoveryState
from punchlog.stages.projectors.gaps import Gaps
from punchlog.stages.projectors.handover import HandoverState
from punchlog.stages.projectors.health import Health
from punchlog.stages.projectors.ledger import Ledger
from punchlog.stages.projectors.machine_users import MachineUsers
from punchlog.stages.projectors.mapping import StaffMapping
from punchlog.stages.projectors.pairing import Pairing
from punchlog.stages.projectors.pc import PcState
from punchlog.stages.projectors.people import People
from punchlog.stages.projectors.profile import Profile
from punchlog.stages.projectors.readback import Readback
from punchlog.stages.projectors.shifts import Shifts
from punchlog.stages.projectors.updates import UpdateState
from punchlog.stages.projectors.uploads import Uploads
from punchlog.stages.projectors.upstream import Upstream
from punchlog.stages.projectors.watermarks import Watermarks
from punchlog.stages.runs import CompressedRuns, Run, Runs


class State(Struct):
    """The state of one log, as one field for each projector.

    The seen keys are not here, because they grow with history and are never wholly in memory.
    """

    profile: Profile = field(default_factory=Profile)
    ledger: Ledger = field(default_factory=Ledger)
    uploads: Uploads = field(default_factory=Uploads)
    watermarks: Watermarks = field(default_factory=Watermarks)
    clocks: Clocks = field(default_factory=Clocks)
    health: Health = field(default_factory=Health)
    activity: Activity = field(default_factory=Activity)
    pc: PcState = field(default_factory=PcState)
    whereabouts: DiscoveryState = field(default_factory=DiscoveryState)
    handover: HandoverState = field(default_factory=HandoverState)
    shifts: Shifts = field(default_factory=Shifts)
    updates: UpdateState = field(default_factory=UpdateState)
    pairing: Pairing = field(default_factory=Pairing)
    upstream: Upstream = field(default_factory=Upstream)
    readback: Readback = field(default_factory=Readback)
    gaps: Gaps = field(default_factory=Gaps)
    people: People = field(default_factory=People)
    corrections: Corrections = field(default_factory=Corrections)
    users: MachineUsers = field(default_factory=MachineUsers)
    mapping: StaffMapping = field(default_factory=StaffMapping)


class Fold:
    """Applies lines to each projector that has a method for their events.

    The method is `on_` and the event's tag. `on_activity` gets every `ActivityEvent`.
    """

    def __init__(self, *projectors: object) -> None:
        self._projectors = projectors
        self._handlers: dict[type, list[Callable[[Any, Line], None]]] = {}

    def __call__(self, line: Line) -> None:
        self.each((line,))

    def each(self, lines: Iterable[Line]) -> None:
        """Applies each line, in order, to the projectors that take its event."""
        handlers = self._handlers
        for line in lines:
            event = line.event
            try:
                found = handlers[type(event)]
            except KeyError:
                found = handlers[type(event)] = self._handlers_of(type(event))
            for handle in found:
                handle(event, line)

    def _handlers_of(self, event_type: type[Event]) -> list[Callable[[Any, Line], None]]:
        names = [f"on_{type_name(event_type)}"]
        if issubclass(event_type, ActivityEvent):
            names.append("on_activity")
        return [getattr(each, n) for each in self._projectors for n in names if hasattr(each, n)]


def fold_into(state: State, *more_projectors: object) -> Fold:
    """Returns a `Fold` that applies lines to the state's projectors, and to any others given."""
    return Fold(*msgspec.structs.astuple(state), *more_projectors)


encode_state = msgspec.json.Encoder(enc_hook=list).encode


def decode_state(stored: bytes | msgspec.Raw) -> State:
    return msgspec.json.decode(stored, type=State, dec_hook=_runs_from)


def _runs_from(_: type, stored: object) -> Runs:
    return Runs(msgspec.convert(stored, list[Run]))


# In a snapshot, unlike an export, packed punches stay packed.
encode_packed = msgspec.json.Encoder(enc_hook=lambda runs: ([*runs.unpacked()], runs.packs)).encode


def decode_packed(stored: msgspec.Raw, state_type: type[State]) -> State:
    return msgspec.json.decode(stored, type=state_type, dec_hook=_packed_runs_from)


def _packed_runs_from(_: type, stored: object) -> Runs:
    return Runs(*msgspec.convert(stored, tuple[list[Run], list[CompressedRuns]]))
