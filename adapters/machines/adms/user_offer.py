"""The user store that a relay offers for each machine, whose code is loaded at its first use."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from punchlog.adapters.machines.adms.session import AdmsSession

if TYPE_CHECKING:
    from punchlog.adapters.machines.adms.user_exchange import UserExchange
    from punchlog.adapters.machines.adms.user_store import AdmsUserStore
    from punchlog.events.machine_users import Fitted, MachineUser, UserTable


class LazyUserStore:
    """Stands for an `AdmsUserStore`, which a service that only takes punches never needs."""

    def __init__(self, session: AdmsSession) -> None:
        self._session = session
        self._loaded: AdmsUserStore | None = None
        self._is_closed = False

    @property
    def exchange(self) -> "UserExchange | None":
        """Returns the attempt that is waiting for the machine, if there is one."""
        return self._loaded.exchange if self._loaded else None

    def close(self) -> None:
        self._is_closed = True
        if self._loaded:
            self._loaded.close()

    async def read_users(
        self, templates_of: Collection[str] | None, needed: Collection[str] = ()
    ) -> "UserTable":
        return await self._store().read_users(templates_of, needed)

    def fitted(self, user: "MachineUser") -> "Fitted":
        return self._store().fitted(user)

    async def write_users(self, users: "Sequence[MachineUser]") -> None:
        await self._store().write_users(users)

    async def remove_user(self, staff: str) -> None:
        await self._store().remove_user(staff)

    def _store(self) -> "AdmsUserStore":
        if self._loaded is None:
            from punchlog.adapters.machines.adms.user_store import AdmsUserStore

            self._loaded = AdmsUserStore(self._session)
            if self._is_closed:
                self._loaded.close()
        return self._loaded
