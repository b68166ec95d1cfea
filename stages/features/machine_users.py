"""Says when a machine's people need attending to, and what `status` says about them."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta

from punchlog.events.clock import DAY, wall_text
from punchlog.events.people import Person
from punchlog.events.problems import advise, combine, remedy, stored_failure
from punchlog.events.punch import without_zeros
from punchlog.events.words import count, people_count, roughly, some_of
from punchlog.stages.office import Finding, Office
from punchlog.stages.people.staff_list import StaffList
from punchlog.stages.projectors.machine_users import MachineUsers
from punchlog.stages.state import State

# Under a day, so that a PC which is on at about the same hours each day backs up each day.
BACKUP_EVERY = timedelta(hours=20)
# A weekend with the PC off is no fault.
BACKUP_OVERDUE = 4 * DAY
REFUSAL_SHOWN = 7 * DAY


def is_backup_due(users: MachineUsers, now: datetime) -> bool:
    last = users.full_backup_at
    return bool(users.backup_on_at) and (last is None or abs(now - last) >= BACKUP_EVERY)


def listed_since_count(state: State) -> list[str]:
    """Returns the staff numbers that a machine first listed after its people were last counted.

    The profile keeps the names of those who have gone, so only these are sure to be there.
    """
    profile, counted_at = state.profile, state.users.counted_at
    counted = wall_text(counted_at, profile.zone) if counted_at else None
    return [staff for staff, since in profile.first_listed() if counted is None or since > counted]


def people_on(state: State) -> list[str]:
    """Returns the staff numbers that a machine has, as far as is known."""
    return list(dict.fromkeys([*state.users.credentials, *listed_since_count(state)]))


def findings(office: Office) -> list[Finding]:
    return [
        finding
        for serial, state in office.active().items()
        for finding in _machine_findings(serial, office.name(serial), state.users, office.now)
    ] + list(_leaver_findings(office))


def _leaver_findings(office: Office) -> Iterator[Finding]:
    saved, active = office.pc.people.saved, office.active()
    for serial, leavers in leavers_on(active, saved, office.machines, office.now):
        summary = f"{office.name(serial)} still has {count(len(leavers), 'leaver')}"
        who = some_of(leavers[:3], len(leavers))
        advice = advise(f"They can still come in: {who}.", "remove_leavers", serial=serial)
        yield Finding("leavers_on_machine", summary, advice, serial)


def leavers_on(
    serials: Iterable[str], saved: Mapping[str, Person], states: Mapping[str, State], now: datetime
) -> Iterator[tuple[str, list[str]]]:
    """Yields those of the machines that had leavers when their people were last read, and who."""
    counted = {serial: states[serial] for serial in serials if states[serial].users.counted_at}
    numbers = {
        without_zeros(number)
        for person in (saved.values() if counted else ())
        if person.left
        for number in (person.number, *(each.staff for each in person.numbers))
    }
    if not numbers:
        return
    staff = StaffList(saved, {serial: state.profile for serial, state in states.items()}, numbers)
    for serial, state in counted.items():
        today, users = wall_text(now, state.profile.zone)[:10], state.users
        waiting = {s for _, each in users.wanted if each.kind == "remove" for s in each.staff}
        people = (
            staff.person_named(serial, each, state.profile.names.get(each, ""))
            for each in users.credentials
            if without_zeros(each) in numbers and each not in waiting
        )
        leavers = {e.id: e.title for e in people if e and e.id in saved and "" < e.left < today}
        if leavers:
            yield serial, list(leavers.values())


def _machine_findings(
    serial: str, name: str, users: MachineUsers, now: datetime
) -> Iterator[Finding]:
    failure = users.failure
    why = stored_failure("reading", failure.kind, failure.message) if failure else ""
    if users.wanted:
        # A leaver who is still on a machine can still come in.
        is_overdue = abs(now - users.wanted[0][0]) > DAY
        summary = f"{name} has yet to get {count(len(users.wanted), 'change')} of its people"
        advice = combine(
            why, "It is tried again by itself.", remedy("cancel_changes", serial=serial)
        )
        yield Finding("people_not_written", summary, advice, serial, needs_person=is_overdue)
    if users.refusal and abs(now - users.refusal[0]) < REFUSAL_SHOWN:
        refused = users.refusal[1].refused
        reasons = some_of(
            [f"{s}, as {text}" for s, text in list(refused.items())[:3]], len(refused)
        )
        summary = f"A change on {name} was not made for {people_count(len(refused))}"
        yield Finding("people_refused", summary, f"Those are {reasons}.", serial)
    if users.backup and users.backup.lost:
        summary = f"{name} has lost {people_count(users.backup.lost)}, or their fingers or faces"
        yield Finding(
            "people_lost",
            summary,
            advise("The backup has them.", "restore_or_forget", serial=serial),
            serial,
        )
    if (
        users.backup_on_at
        and (age := abs(now - (users.full_backup_at or users.backup_on_at))) > BACKUP_OVERDUE
    ):
        summary = f"The people on {name} have not been backed up for {roughly(age.total_seconds())}"
        yield Finding(
            "people_not_backed_up",
            summary,
            combine(why, remedy("back_up_machine", serial=serial)),
            serial,
        )
