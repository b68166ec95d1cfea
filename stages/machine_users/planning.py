"""Plans a change to the people on a machine, against a table that has just been read from it.

The same plan is shown to a person first, and made again just before the write, as the machine may
have changed in between. Its rules:

- Nobody is written over or removed unless the machine's name for the number is the person's own.
- The last administrator is neither removed nor demoted, as the menu would then be open to all.
- Nobody becomes an administrator without a way to sign in, as the menu would then be shut to all.
- What is there already is not written again, so a plan that a crash cut short can simply be redone.
"""

from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from punchlog.events.machine_users import Fitted, MachineUser, Private, Role, UserTable
from punchlog.events.names import are_alike
from punchlog.events.punch import without_zeros
from punchlog.events.user_changes import ChangeKind
from punchlog.events.words import count


class WantedUser(Private, frozen=True):
    """What one person is to be on a machine."""

    user: MachineUser
    # Names by which the person is known, besides `user.name`.
    names: tuple[str, ...] = ()
    # The fields of `user` that replace what the machine has. The rest only fill in blanks.
    sets: tuple[str, ...] = ()


class WantedChange(Private, frozen=True):
    kind: ChangeKind
    users: list[WantedUser]

    @property
    def staff(self) -> list[str]:
        return [each.user.staff for each in self.users]

    @property
    def with_templates(self) -> list[str]:
        """The staff numbers whose templates have to be compared."""
        return [each.user.staff for each in self.users if each.user.templates]


class Step(Struct, frozen=True):
    """What is done about one person."""

    action: Literal["add", "change", "remove", "nothing", "refuse"]
    staff: str
    name: str
    # What does not carry over, or why it is refused.
    notes: tuple[str, ...] = ()
    # For an add or a change: the person as they will be, with only the templates to be written.
    user: MachineUser | None = None
    # The role that they have now.
    role_before: Role = "user"


def plan(
    change: WantedChange, table: UserTable, fitted: Callable[[MachineUser], Fitted]
) -> list[Step]:
    planner = _Planner(table, fitted)
    return [planner.step(change.kind, each) for each in change.users]


class _Planner:
    """Plans for one person after another, keeping count of what the earlier steps will do."""

    def __init__(self, table: UserTable, fitted: Callable[[MachineUser], Fitted]) -> None:
        self._fitted, self._is_whole = fitted, table.is_whole
        self._users = {user.staff: user for user in table.users}
        # What was read is kept apart, as a backup may rightly have both 42 and 0042.
        self._without_zeros = {without_zeros(user.staff): user for user in table.users}
        self._cards = {card: user.staff for user in table.users for card in user.cards}
        self._free_users, self._free_fingers = table.free_users, table.free_fingers

    def step(self, kind: ChangeKind, wanted: WantedUser) -> Step:
        staff, name = wanted.user.staff, wanted.user.name
        there = self._users.get(staff)
        if there is None and (padded := self._without_zeros.get(without_zeros(staff))):
            there = padded if kind != "restore" or _is_same_person(padded, wanted) else None
        if there and not _is_same_person(there, wanted):
            return Step("refuse", staff, name, (f"the machine has {there.name} as {there.staff}",))
        if there is None and kind in ("remove", "change"):
            why = ("they are not on the machine",)
            return Step("nothing" if kind == "remove" else "refuse", staff, name, why)
        if there and kind == "remove":
            if why_not := self._last_admin(there):
                return Step("refuse", there.staff, name, (why_not,))
            del self._users[there.staff]
            return Step("remove", there.staff, name)
        return self._write(there, wanted)

    def _write(self, there: MachineUser | None, wanted: WantedUser) -> Step:
        user, notes = _combined(there, wanted), list[str]()
        name = user.name
        if taken := [
            card for card in user.cards if self._cards.get(card, user.staff) != user.staff
        ]:
            why = f"{self._cards[taken[0]]} has that card"
            if "cards" in wanted.sets:
                return Step("refuse", user.staff, name, (why,))
            user = replace(user, cards=tuple(card for card in user.cards if card not in taken))
            notes.append(f"a card, as {why}")
        found = self._fitted(user)
        if found.user is None:
            return Step("refuse", user.staff, name, found.losses)
        if (lost := {"pin", "cards", "role"} & set(wanted.sets)) and any(
            getattr(found.user, field) != getattr(user, field) for field in lost
        ):
            return Step(
                "refuse", user.staff, name, tuple(f"it cannot take {e}" for e in found.losses)
            )
        user, notes = self._with_room(found.user, notes + list(found.losses))
        if user.role != "user" and not _can_sign_in(user, there):
            if "role" in wanted.sets or (there and there.role != "user"):
                why = "an administrator needs a PIN, a card, a finger or a face on the machine"
                return Step("refuse", user.staff, name, (why,))
            user = replace(user, role="user")
            notes.append("the right to open the menu, as they have no way to sign in")
        if there and user.role != "admin" and (why_not := self._last_admin(there)):
            return Step("refuse", user.staff, name, (why_not,))
        if there and not user.templates and _fields(user) == _fields(there):
            return Step("nothing", user.staff, name, tuple(notes))
        if there is None and self._free_users is not None:
            if self._free_users <= 0:
                return Step(
                    "refuse", user.staff, name, ("the machine has no room for more people",)
                )
            self._free_users -= 1
        self._users[user.staff] = user
        self._cards |= dict.fromkeys(user.cards, user.staff)
        role = there.role if there else "user"
        return Step("change" if there else "add", user.staff, name, tuple(notes), user, role)

    def _with_room(self, user: MachineUser, notes: list[str]) -> tuple[MachineUser, list[str]]:
        """Leaves out a person's fingers if the machine has no room for them."""
        fingers = sum(each.kind == "finger" for each in user.templates)
        if self._free_fingers is None or not fingers:
            return user, notes
        if fingers <= self._free_fingers:
            self._free_fingers -= fingers
            return user, notes
        faces = tuple(each for each in user.templates if each.kind != "finger")
        note = f"{count(fingers, 'finger')}, as the machine has no room"
        return replace(user, templates=faces), [*notes, note]

    def _last_admin(self, user: MachineUser) -> str:
        """Returns why a person's right to open the menu cannot be taken away, or ""."""
        if user.role != "admin":
            return ""
        if not self._is_whole:
            return "they are an administrator, and the machine does not say if it has another"
        others = (each for each in self._users.values() if each.staff != user.staff)
        if any(each.role == "admin" and _can_sign_in(each, each) for each in others):
            return ""
        return "they are the machine's last administrator"


def _is_same_person(there: MachineUser, wanted: WantedUser) -> bool:
    return any(are_alike(there.name, name) for name in (wanted.user.name, *wanted.names))


def _fields(user: MachineUser) -> tuple[object, ...]:
    return user.name, user.role, user.pin, sorted(user.cards)


def _combined(there: MachineUser | None, wanted: WantedUser) -> MachineUser:
    """Returns a person as they are to be, with the templates that the machine lacks."""
    user = wanted.user
    if there is None:
        return user
    enrolled = {(each.kind, each.index) for each in there.templates}
    filled = replace(
        there,
        name=there.name or user.name,
        # The role is written last, so a restore that was cut short has yet to give it.
        role=user.role if there.role == "user" else there.role,
        pin=there.pin or user.pin,
        cards=there.cards or user.cards,
        templates=tuple(each for each in user.templates if (each.kind, each.index) not in enrolled),
    )
    return replace(filled, **{field: getattr(user, field) for field in wanted.sets})


def _can_sign_in(user: MachineUser, there: MachineUser | None) -> bool:
    """Whether a person is known to have a credential. A backup's counts are not the machine's."""
    enrolled = there and (there.fingers or there.faces or there.templates)
    return bool(user.pin or user.cards or user.templates or enrolled)


def before_promotion(step: Step) -> MachineUser:
    """Returns what to write first. A role is given only once the credentials are proved."""
    assert step.user
    return replace(step.user, role="user") if is_promotion(step) else step.user


def is_promotion(step: Step) -> bool:
    return bool(step.user and step.role_before == "user" != step.user.role)


def not_kept(written: list[MachineUser], table: UserTable) -> Iterator[tuple[str, str]]:
    """Yields each staff number that a machine does not have as written, with what differs."""
    users = {user.staff: user for user in table.users}
    for user in written:
        if (there := users.get(user.staff)) is None:
            yield user.staff, "the machine does not have them after the write"
        elif _fields(there) != _fields(user):
            yield user.staff, "the machine did not keep their name, role, PIN or card as written"
        elif user.templates:
            enrolled = {(each.kind, each.index) for each in there.templates}
            if lacking := [e.kind for e in user.templates if (e.kind, e.index) not in enrolled]:
                yield user.staff, f"the machine did not keep {count(len(lacking), lacking[0])}"
