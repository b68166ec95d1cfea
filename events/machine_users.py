"""The interface through which people are read from a machine and written to it.

These values hold PINs, cards and biometric templates, so none of them may go in a log.
"""

from collections.abc import Collection, Sequence
from typing import Literal, Protocol, runtime_checkable

from msgspec import Struct

Role = Literal["user", "enroller", "manager", "admin"]


class Private(Struct, frozen=True):
    """The base of values whose repr must not find its way into diagnostics."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Template(Private, frozen=True):
    """One enrolled finger or face."""

    kind: Literal["finger", "face"]
    # Which finger, from 0 to 9. A face has 0.
    index: int
    # The machine's own bytes, never base64.
    data: bytes
    # Names the algorithm, such as "zkteco-10". A machine takes only templates of its own form.
    form: str
    is_duress: bool = False


class MachineUser(Private, frozen=True, kw_only=True):
    """One person, as a machine has them."""

    staff: str
    name: str = ""
    role: Role = "user"
    pin: str = ""
    cards: tuple[str, ...] = ()
    # How many are enrolled, whether or not they were read. None where the machine does not tell.
    fingers: int | None = None
    faces: int | None = None
    templates: tuple[Template, ...] = ()
    # The brand's whole record, from which a write keeps all that the fields above do not cover,
    # such as the group, the schedules, a disabled flag, and a name's bytes while it is unchanged.
    record: bytes = b""
    # Names the layout of `record`, such as "zkteco-72". A machine of another ignores the record.
    record_form: str = ""


class UserTable(Private, frozen=True, kw_only=True):
    """The people on a machine, as they were just read."""

    users: list[MachineUser]
    # False if the machine cannot list everyone, and gave only those who were asked for.
    is_whole: bool = True
    # How many more it has room for. None where it does not tell.
    free_users: int | None = None
    free_fingers: int | None = None
    # What it has and does not give, as words such as "faces".
    not_given: tuple[str, ...] = ()


class Fitted(Struct, frozen=True):
    """A person in the form in which one machine would keep them."""

    # None if the machine cannot take them at all.
    user: MachineUser | None
    # What does not carry over, or why they cannot be taken, as phrases with no secret in them:
    # "2 fingers, as the machine has another algorithm".
    losses: tuple[str, ...] = ()


class UserStore(Protocol):
    """The people on one machine. Each coroutine raises `Failure`, and may be tried again.

    It decides nothing about whom to write, and checks nothing afterwards: its caller does both.
    It refuses an empty staff number or list with `ValueError`, before it sends anything.
    """

    async def read_users(
        self, templates_of: Collection[str] | None, needed: Collection[str] = ()
    ) -> UserTable:
        """Reads everyone afresh, with the templates of `templates_of`, or of all if that is None.

        A machine that cannot list everyone is asked for `needed`. A table that came short is a
        failure, and never a shorter list.
        """

    def fitted(self, user: MachineUser) -> Fitted:
        """Returns what a read would give once `user` was written. It needs an earlier read.

        It has only the templates to be written. A name may be cut, between characters. A staff
        number, PIN or card is never changed.
        """

    async def write_users(self, users: Sequence[MachineUser]) -> None:
        """Writes people whom `fitted` gave: each one's record first, and then their templates.

        One who is there, by exact staff number, is changed in place and keeps any other templates.
        A new one never takes a place that is in use, or that has another's templates left in it.
        """

    async def remove_user(self, staff: str) -> None:
        """Removes the one person with exactly this number, and their templates, if present."""


@runtime_checkable
class SupportsUsers(Protocol):
    """A reader through whose connection people can be written."""

    def user_store(self) -> UserStore: ...
