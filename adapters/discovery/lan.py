"""The port to the office network. Each method imports what it needs, as most runs need none."""

from collections.abc import Callable, Sequence

from punchlog.events.lan import Adapter, Heard, Plan
from punchlog.events.ports import Network

# How many addresses are done, and out of how many.
Swept = Callable[[int, int], None]


class Lan:
    """A PC on no network: what every `World` has but the real one."""

    def adapters(self) -> list[Adapter]:
        """Those that are up and have an IPv4 address, less loopback."""
        return []

    def source_for(self, host: str) -> str:
        """Our own address on the route to `host`, or "" with no route. Sends nothing."""
        return ""

    def mac_of(self, host: str) -> str:
        """Of a host that we have just spoken to. Empty when a router is between us."""
        return ""

    async def search(self, plan: Plan, network: Network, swept: Swept) -> Heard:
        return Heard()

    async def knock(self, host: str, port: int) -> bool:
        """Whether a host answers by the usual route, if only to refuse."""
        return False

    # These three block, and raise OSError: PermissionError where we lack the right.

    def free_addresses(self, adapter: str, hosts: Sequence[str]) -> list[str]:
        return []

    def add_address(self, adapter: str, address: str) -> None:
        """Beside the adapter's own, until the PC restarts. No saved setting changes."""
        raise PermissionError

    def remove_address(self, adapter: str, address: str) -> None:
        raise PermissionError


class SystemLan(Lan):
    def adapters(self) -> list[Adapter]:
        from punchlog.adapters.discovery import interfaces

        return interfaces.adapters()

    def source_for(self, host: str) -> str:
        from punchlog.adapters.discovery import interfaces

        return interfaces.source_for(host)

    def mac_of(self, host: str) -> str:
        from punchlog.adapters.discovery.interfaces import system

        return system.neighbours().get(host, "")

    async def search(self, plan: Plan, network: Network, swept: Swept) -> Heard:
        from punchlog.adapters.discovery.search import search

        return await search(plan, network, swept)

    async def knock(self, host: str, port: int) -> bool:
        from punchlog.adapters.discovery.knocking import Knocker

        return await Knocker().knock(None, host, port) != "silent"

    def free_addresses(self, adapter: str, hosts: Sequence[str]) -> list[str]:
        from punchlog.adapters.discovery.interfaces import system

        return system.free_addresses(adapter, hosts)

    def add_address(self, adapter: str, address: str) -> None:
        from punchlog.adapters.discovery.interfaces import system

        system.add_address(adapter, address)

    def remove_address(self, adapter: str, address: str) -> None:
        from punchlog.adapters.discovery.interfaces import system

        system.remove_address(adapter, address)
