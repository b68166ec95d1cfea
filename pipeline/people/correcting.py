"""Actions that add a forgotten punch, and void a wrong one."""

import re
from contextlib import nullcontext
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from punchlog.events.clock import DAY
from punchlog.events.facts import PunchesRecorded
from punchlog.events.failures import UsageError
from punchlog.events.people import Person
from punchlog.events.problems import at_field
from punchlog.events.punch import Punch, punch_ids, without_zeros
from punchlog.events.spans import has
from punchlog.events.words import parse_time, spaced
from punchlog.pipeline.people.requests import AddPunch, VoidPunch
from punchlog.pipeline.people.workplace import Workplace
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.requests import Result
from punchlog.pipeline.sending.outcome import send_and_report
from punchlog.stages.delivery.listing import Row
from punchlog.stages.delivery.send import unsettled_batch
from punchlog.stages.hub.uploads import THE_HUB
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.people import corrections
from punchlog.stages.people.changes import checked_day
from punchlog.stages.people.corrections import HABIT_DAYS, Place
from punchlog.stages.people.staff_list import StaffList

_ID = re.compile(r"p[0-9a-f]{32}")


async def add_punch(place: Workplace, request: AddPunch) -> Result:
    reason = corrections.checked_reason(request.reason)
    try:
        time = parse_time(request.time)
    except UsageError as error:
        raise UsageError(at_field("time", error.problem)) from None
    day = checked_day(time.date().isoformat(), "time")
    person = await place.find(request.person, day)
    # Two requests for one punch must not both find that it is missing.
    async with place.sender.correcting:
        staff = place.logs.staff_list()
        known = await _punches_of(place, staff, person, time)
        where = _place_for(place, staff, person, request, time, known)
        journal = place.logs.journals[where.serial]
        punch = corrections.new_punch(
            time, where, journal.state.profile.zone, place.logs.time.now()
        )
        corrections.check_is_new(punch, (each for _, each in known), person.title)
        adding = partial(corrections.add_punch, punch, reason, request.by)
        events = await journal.admit([punch.time[:10]], adding)
    recorded = next(each for each in events if isinstance(each, PunchesRecorded))
    place.sender.wake()
    result = Result()
    if request.awaits_sending and place.has_destination:
        result = await send_and_report(place.sender, {journal: recorded.spans}, is_retry=False)
    [punch_id] = punch_ids(where.serial, recorded.punches)
    machine = journal.state.profile.name
    result.lines.insert(
        0, f"Added a punch of {person.title} at {spaced(punch.time)}, on {machine}."
    )
    result.data = {
        "id": punch_id,
        "machine": where.serial,
        "staff": punch.staff,
        "time": punch.time,
    }
    return result


async def _punches_of(
    place: Workplace, staff: StaffList, person: Person, time: datetime
) -> list[tuple[str, Punch]]:
    """Returns the person's punches that count in the weeks around a time, with their serials."""
    first, last = (str((time + n * HABIT_DAYS * DAY).date()) for n in (-1, 1))
    days, found = Selection(first_day=first, last_day=last), []
    numbers = {without_zeros(n): n for n in (person.number, *(e.staff for e in person.numbers))}
    for serial, journal in list(place.logs.journals.items()):
        for number in numbers.values():
            async for rows in journal.recorded(days, number):
                found += [
                    (serial, punch)
                    for _, punch, state in rows
                    if state not in ("held", "dismissed")
                    and staff.person_at(serial, punch.staff, punch.time).id == person.id
                ]
    return found


def _place_for(
    place: Workplace,
    staff: StaffList,
    person: Person,
    request: AddPunch,
    time: datetime,
    known: list[tuple[str, Punch]],
) -> Place:
    """Chooses the machine, and the number on it, under which a person's punch is recorded."""
    states, day = place.logs.states(), time.date().isoformat()
    stamp = time.isoformat()[:19]
    in_use = [serial for serial, state in states.items() if not state.profile.removed]
    # A platform takes no punches of a machine that the PC no longer has.
    allowed = in_use if place.is_paired else [*in_use, *(s for s in states if s not in in_use)]
    allowed = [place.serial_of(request.machine)] if request.machine else allowed
    usual = corrections.usual_place(time, (each for each in known if each[0] in allowed))
    numbers = (*(each.staff for each in person.numbers), person.number)
    for each in (
        *([usual] if usual else []),
        *(Place(each.serial, each.staff) for each in staff.enrolments_of(person)),
        *(Place(serial, number) for number in numbers for serial in allowed),
    ):
        if (
            each.serial in allowed
            and staff.person_at(each.serial, each.staff, stamp).id == person.id
        ):
            return each if request.status is None else replace(each, status=request.status)
    where = "that machine" if request.machine else "any machine"
    raise UsageError(at_field("time", f"{person.title} had no number on {where} on {day}."))


async def void_punch(place: Workplace, request: VoidPunch) -> Result:
    reason, punch_id = corrections.checked_reason(request.reason), request.id.strip().lower()
    if not _ID.fullmatch(punch_id):
        raise UsageError(at_field("id", "A punch's id is p and 32 more letters and digits."))
    journal, (number, punch, _) = await _find(place, punch_id, checked_day(request.day, "day"))
    # No upload may be under way, or the punch could be delivered after it was voided.
    async with place.sender.borrowed() if place.has_destination else nullcontext():
        flight = unsettled_batch(journal.state)
        await journal.decide(partial(corrections.void_punch, number, punch, reason, request.by))
    state = journal.state
    person = place.logs.staff_list().person_at(journal.serial, punch.staff, punch.time)
    result = Result([f"Voided the punch of {person.title} at {spaced(punch.time)}."])
    had_by = [to for to, spans in state.ledger.received.items() if has(spans, number)]
    sent_as = state.mapping.of(number, punch.staff) or punch.staff
    what = f"the punch of {sent_as} at {spaced(punch.time)}, whose id is {punch_id}"
    settings = place.sender.settings
    # A destination that takes attendance records is corrected in the sender's next pass.
    place.sender.wake()
    for to in had_by:
        if to == THE_HUB:
            result.add_line(f"If a program has fetched it from the hub, remove there {what}.")
        elif to == settings.label and settings.takes_attendance_records:
            result.add_line(f"Its attendance at {to} will follow, unless someone has edited it.")
        else:
            result.add_warning(f"It was delivered to {to}, which keeps it. Remove there {what}.")
    if flight and has(flight.spans, number) and flight.to not in had_by:
        result.add_warning(f"It was sent to {flight.to}, with no answer. Look there for {what}.")
    result.data = {"id": punch_id, "delivered_to": had_by, "left_to_do": result.warnings}
    return result


async def _find(place: Workplace, punch_id: str, day: str) -> tuple[Journal, Row]:
    """Returns the punch that has an id, looking from the latest month back. Raises `UsageError`."""
    days, journals = Selection(first_day=day, last_day=day), list(place.logs.journals.values())
    months = {journal: await journal.in_turn(partial(journal.months, days)) for journal in journals}
    for month in sorted({month for its in months.values() for month in its}, reverse=True):
        for journal in (each for each in journals if month in months[each]):
            if row := await journal.in_turn(partial(_find_in, journal, month, days, punch_id)):
                return journal, row
    raise UsageError(at_field("id", f"No punch{f' of {day}' if day else ''} has that id."))


def _find_in(journal: Journal, month: str, days: Selection, punch_id: str) -> Row | None:
    rows = journal.month_rows(month, days)
    ids = punch_ids(journal.serial, (punch for _, punch, _ in rows))
    # A punch whose import was undone has the id of the one that later replaced it.
    return max((row for row, its in zip(rows, ids, strict=True) if its == punch_id), default=None)
