"""Which adapter leads to a machine, and the second address for one to which none does."""

from collections.abc import Collection, Iterator, Sequence
from ipaddress import IPv4Address, IPv4Network
from itertools import islice

from punchlog.events.clock import Now, seconds_left
from punchlog.events.lan import Adapter, bare, range_of
from punchlog.events.whereabouts import Removal, Route, SecondAddressAdded
from punchlog.stages.state import State

SECOND_ADDRESSES_MAX = 4
CANDIDATES_MAX = 8
# How long an address waits for the machine that a person is adding.
ADDING_SECONDS = 600


def route(serial: str, host: str, source: str, adapters: Sequence[Adapter]) -> Route:
    """`source` is our own address on the route to `host`."""
    leaving = next((each for each in adapters if source in map(bare, each.addresses)), None)
    if leaving is None:
        return Route(serial, "")
    is_next_door = any(each.is_searched and each.covers(host) for each in adapters)
    is_direct = leaving.is_searched and leaving.covers(host)
    return Route(serial, leaving.name, leaving.is_vpn or (is_next_door and not is_direct))


def own_ranges(adapter: Adapter, pc: State) -> list[IPv4Network]:
    ours = pc.whereabouts.second_addresses
    return [range_of(address) for address in adapter.addresses if address not in ours]


def candidates(host: str, adapters: Sequence[Adapter], others: Collection[str]) -> list[str]:
    """Addresses beside `host`, each with the smallest range that holds both.

    The whole range is taken off the router's hands, so it must not hold a network of ours, or one
    of the `others`, which are machines that are reached some other way.
    """
    ours = [range_of(address) for adapter in adapters for address in adapter.addresses]

    def nearest_first() -> Iterator[str]:
        machine, offered = IPv4Address(host), {IPv4Address(host)}
        for prefix in range(29, 23, -1):
            block = IPv4Network((host, prefix), strict=False)
            if any(map(block.overlaps, ours)) or any(IPv4Address(each) in block for each in others):
                return
            usable = list(block.hosts())
            for each in reversed(usable) if machine in usable else ():
                # Routers sit at the two ends, and may be off just now.
                if each not in offered and each.packed[3] not in (1, 254):
                    offered.add(each)
                    yield f"{each}/{prefix}"

    return list(islice(nearest_first(), CANDIDATES_MAX))


def unwanted(
    pc: State, adapters: Sequence[Adapter], hosts: Collection[str], now: Now, *, is_patient: bool
) -> Iterator[tuple[SecondAddressAdded, Removal]]:
    """Second addresses that are to be forgotten. `hosts` is where machines are read."""
    for at, added in pc.whereabouts.second_addresses.values():
        adapter = next((each for each in adapters if each.name == added.adapter), None)
        block = range_of(added.address)
        is_used = any(IPv4Address(host) in block for host in hosts)
        is_awaited = is_patient and added.is_for_adding and seconds_left(at, ADDING_SECONDS, now)
        if adapter is None:
            # Unplugged, it may still hold the address, which is seen to when it is back.
            continue
        if added.address not in adapter.addresses:
            yield added, "gone"
        elif (
            not (is_used or is_awaited)
            or added.beside not in map(str, own_ranges(adapter, pc))
            or any(block.overlaps(own) for each in adapters for own in own_ranges(each, pc))
        ):
            yield added, "unneeded"
