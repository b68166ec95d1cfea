"""Reads and writes the people on a ZKTeco machine.

A write to a slot replaces whoever is in it, and hands their fingers to the newcomer. So each write
takes its slots from a table that it has just read, under the lock.

An empty machine does not show whether its records have 72 bytes or 28. `fitted` then answers for
72. The write finds out, from a first record that is sound in both, and stops if that matters.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import chain

from punchlog.adapters.machines.zkteco.locking import UNLOCK, Visit, lock, locked
from punchlog.adapters.machines.zkteco.session import DONE, REFRESH, CommandRefused, ZktecoSession
from punchlog.adapters.machines.zkteco.tables import Download
from punchlog.adapters.machines.zkteco.uploads import upload_duress_finger, upload_fingers
from punchlog.adapters.machines.zkteco.user_records import (
    LONG,
    SHORT,
    TEMPLATE_BYTES_MAX,
    FingersBySlot,
    decode_user,
    in_both_layouts,
    in_slot,
    patch,
)
from punchlog.adapters.machines.zkteco.user_tables import (
    UNKNOWN_FORM,
    UserRecords,
    finger_form,
    read_fingers,
    read_records,
    read_user_counters,
)
from punchlog.events.failures import Failure, Kind
from punchlog.events.machine_users import Fitted, MachineUser, Template, UserTable
from punchlog.events.words import count

WRITE_USER = 8
DELETE_USER = 18
DELETE_FINGER = 134
SLOT_MAX = 0xFFFE
# This many go in one upload, and the lock is renewed for each. It is about 60 KB.
BATCH_PEOPLE = 40


class ZktecoUserStore:
    """The `UserStore` of a ZKTeco machine, for one visit."""

    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        # These are as the latest read found them.
        self._records: UserRecords | None = None
        self._fingers: FingersBySlot | None = None
        self._form = UNKNOWN_FORM

    async def read_users(
        self, templates_of: Collection[str] | None, needed: Collection[str] = ()
    ) -> UserTable:
        # Whoever tries again after a kill starts with a read, and the lock may not have ended.
        await self._visit.fetch(lambda _, session: session.ask(UNLOCK))
        await self._read_fingers()
        records = self._records = await self._visit.fetch(read_records)
        asked = None if templates_of is None else set(templates_of)
        users = []
        for staff, slots in records.slots_of.items():
            for slot in slots:
                held = self._fingers_in(slot)
                shown = held if asked is None or staff in asked else {}
                users.append(self._describe(records.by_slot[slot], held, shown))
        counters = records.counters
        fingers = max(counters.fingers, sum(map(len, (self._fingers or {}).values())))
        lacks = {
            "fingers": self._fingers is None,
            "faces": counters.faces > 0,
            "people whose numbers cannot be read": len(users) < len(records.by_slot),
        }
        return UserTable(
            users=users,
            free_users=_room(counters.users_max, len(records.by_slot)),
            free_fingers=_room(counters.fingers_max, fingers),
            not_given=tuple(what for what, is_lacking in lacks.items() if is_lacking),
        )

    def fitted(self, user: MachineUser) -> Fitted:
        _require_numbers([user.staff])
        records = self._records
        assert records, "the users must be read first"
        slots = records.slots_of.get(user.staff, [0])
        if len(slots) > 1:
            return Fitted(None, ("the staff number, as the machine has it more than once",))
        record, losses = patch(user, records.layout or LONG, records.by_slot.get(slots[0]))
        if record is None:
            return Fitted(None, tuple(losses))
        present = self._fingers_in(slots[0])
        taken = {t.index: t for t in user.templates if self._takes(t, present)}
        losses += self._template_losses([t for t in user.templates if taken.get(t.index) != t])
        # The count includes the fingers that stay, and the templates are only those to be written.
        return Fitted(self._describe(record, present | taken, taken), tuple(losses))

    async def write_users(self, users: Sequence[MachineUser]) -> None:
        _require_numbers([user.staff for user in users])
        # Fingers can take minutes to read, so people may go on punching meanwhile.
        await self._read_fingers()
        async with locked(self._visit):
            self._records = await self._visit.fetch(read_records)
            if self._records.layout is None:
                await self._visit.run(partial(self._find_layout, users))
            self._check_fit(users)
            for at in range(0, len(users), BATCH_PEOPLE):
                await self._visit.run(partial(self._write_batch, users[at : at + BATCH_PEOPLE]))

    async def remove_user(self, staff: str) -> None:
        _require_numbers([staff])
        await self._read_fingers()
        async with locked(self._visit):
            self._records = await self._visit.fetch(read_records)
            if slot := self._slot_of(staff):
                await self._visit.run(partial(self._remove, staff, slot))

    async def _read_fingers(self) -> None:
        self._form = await self._visit.fetch(lambda _, session: finger_form(session))
        self._fingers = await self._visit.fetch(partial(read_fingers, self._form))

    def _fingers_in(self, slot: int) -> dict[int, Template]:
        return (self._fingers or {}).get(slot, {}) if slot else {}

    def _describe(
        self, record: bytes, fingers: dict[int, Template], shown: dict[int, Template]
    ) -> MachineUser:
        """Returns the person who has this record and these fingers, with the `shown` templates."""
        assert self._records
        counters = self._records.counters
        return decode_user(
            record,
            self._records.layout or LONG,
            fingers=None if self._fingers is None else len(fingers),
            faces=None if counters.faces or not counters.users_max else 0,
            templates=tuple(shown[index] for index in sorted(shown)),
        )

    def _takes(self, template: Template, present: dict[int, Template]) -> bool:
        """Whether the machine has this template already, or it can be written and read back."""
        return present.get(template.index) == template or (
            template.kind == "finger"
            and template.form == self._form != UNKNOWN_FORM
            and self._fingers is not None
            and 0 <= template.index <= 9
            and 0 < len(template.data) <= TEMPLATE_BYTES_MAX
        )

    def _template_losses(self, lost: list[Template]) -> Iterator[str]:
        fingers = [template for template in lost if template.kind == "finger"]
        if self._fingers is None:
            reason = "the machine does not give its fingers, so they could not be checked"
        elif UNKNOWN_FORM in (self._form, *(finger.form for finger in fingers)):
            reason = "one of the machines does not name its algorithm"
        elif any(finger.form != self._form for finger in fingers):
            reason = "the machine has another algorithm"
        else:
            reason = "the machine has no place for such a template"
        if fingers:
            yield f"{count(len(fingers), 'finger')}, as {reason}"
        if faces := len(lost) - len(fingers):
            yield f"{count(faces, 'face')}, as punchlog cannot write faces to a ZKTeco"

    def _slot_of(self, staff: str) -> int:
        """Returns a person's slot, or 0 if they are not there."""
        assert self._records
        slot, *others = self._records.slots_of.get(staff, [0])
        if others:
            cause = f"{self._visit.where} has one staff number more than once"
            raise Failure(Kind.REFUSED, f"{cause}. Delete the spare user in its menu.")
        return slot

    def _free_slots(self) -> Iterator[int]:
        """Yields the slots that have no user and no fingers.

        Those above the highest come first, as old punches may still name the others.
        """
        assert self._records
        if self._fingers is None:
            cause = f"{self._visit.where} does not give its fingers, so a new person might be given"
            raise Failure(Kind.UNSUPPORTED_FIRMWARE, f"{cause} another's. Add them in its menu.")
        used = self._records.by_slot.keys() | self._fingers.keys()
        highest = max(used, default=0)
        slots = chain(range(highest + 1, SLOT_MAX + 1), range(1, highest))
        yield from (slot for slot in slots if slot not in used)
        raise Failure(Kind.REFUSED, f"{self._visit.where} has no room for another person.")

    def _find_layout(self, users: Sequence[MachineUser], session: ZktecoSession) -> None:
        """Writes one person's bare number to an empty machine, and reads how it was stored."""
        first = next((user for user in users if patch(user, SHORT, None)[0]), users[0])
        slot = next(self._free_slots())
        record = in_both_layouts(first.staff, slot)
        if session.ask(WRITE_USER, record).code != DONE:
            session.order("to store a person", WRITE_USER, record[: SHORT.size])
        session.ask(REFRESH)
        records = self._records = read_records(Download(), session)
        if records.layout is None:
            cause = f"{self._visit.where} has nobody on it, and did not keep the first person"
            raise Failure(Kind.REFUSED, f"{cause}. Enrol one person in its menu, and try again.")
        if first.staff not in records.slots_of:
            session.ask(DELETE_USER, slot.to_bytes(2, "little"))

    def _check_fit(self, users: Sequence[MachineUser]) -> None:
        """Raises `Failure` unless everyone can be written just as they are."""
        for user in users:
            self._slot_of(user.staff)
            if losses := self.fitted(user).losses:
                cause = f"{self._visit.where} turns out to keep less than was planned"
                raise Failure(Kind.REFUSED, f"{cause}: not {losses[0]}. Try again, for a new plan.")

    def _write_batch(self, users: Sequence[MachineUser], session: ZktecoSession) -> None:
        lock(session)
        assert self._records
        # Where the lock does not hold, someone may have been enrolled in the next free slot.
        if read_user_counters(session).users != len(self._records.by_slot):
            self._records = read_records(Download(), session)
        records, free = self._records, self._free_slots()
        ordinary: list[tuple[bytes, Template]] = []
        duress: list[tuple[int, Template]] = []
        for user in users:
            slot = self._slot_of(user.staff)
            present = records.by_slot.get(slot)
            record, _ = patch(user, records.layout or LONG, present)
            if not (record and records.layout):
                raise Failure(Kind.REFUSED, f"{self._visit.where} was emptied during the write.")
            held = self._fingers_in(slot)
            new = [finger for finger in user.templates if held.get(finger.index) != finger]
            slot = slot or next(free)
            record = in_slot(record, slot)
            if record != present and all(finger.is_duress for finger in new):
                session.order("to store a person", WRITE_USER, record)
            ordinary += ((record, finger) for finger in new if not finger.is_duress)
            duress += ((slot, finger) for finger in new if finger.is_duress)
            records.add(record)
        if ordinary:
            upload_fingers(session, ordinary)
        for slot, finger in duress:
            upload_duress_finger(session, slot, finger)
        session.ask(REFRESH)

    def _remove(self, staff: str, slot: int, session: ZktecoSession) -> None:
        # A machine may keep a deleted user's fingers, and can find them only while the user exists.
        for index in self._fingers_in(slot):
            session.ask(DELETE_FINGER, staff.encode().ljust(24, b"\0") + bytes([index]))
        code = session.ask(DELETE_USER, slot.to_bytes(2, "little")).code
        # Over UDP the refusal may be of a repeat, after a first try that worked.
        if code != DONE and staff in read_records(Download(), session).slots_of:
            raise CommandRefused("to delete a person", code)


def _require_numbers(numbers: Sequence[str]) -> None:
    if not numbers or not all(staff.strip() for staff in numbers):
        raise ValueError("A staff number is needed.")


def _room(most: int, used: int) -> int | None:
    return max(most - used, 0) if most else None
