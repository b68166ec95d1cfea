"""A virtual PC that delivers to a simulated Frappe site."""

import anyio

from punchlog.adapters.store.scan import Scan
from punchlog.pipeline.runtime.requests import ResolvePunches, Sync
from punchlog.stages.audit.invariants import Invariants
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.state import State, fold_into
from tests.simulation.virtual import Site
from tests.simulators.frappe import FrappeSite

RETRY = ResolvePunches("parked", Selection())


def use_frappe(pc, *staff, **settings):
    """The site is in the PC's zone, and employs `staff`."""
    site = FrappeSite(zone=pc.clock.pc_zone, now=pc.clock.true_utc).hire(*staff)
    pc.network.sites["hr.test"] = Site(site, seconds=0)
    configure(pc, **site.destination(**settings))
    return site


def configure(pc, **settings):
    kept = {} if "kind" in settings else pc.settings["destination"]
    pc.settings["destination"] = kept | settings
    pc.save_settings()


async def started(pc, *arguments, **settings):
    """A machine that has had its first read, so that its next punches are new."""
    machine = pc.install(*arguments, **settings)
    await pc.ask(Sync())
    await anyio.sleep(600)
    return machine


def posts(site):
    """Each check-in that the site was asked to store, singly or with others."""
    return [each for request in site.requests for each in request.check_ins]


def people(site):
    return [staff for staff, _, _ in site.stored()]


async def counts(pc, index=0):
    machine = (await pc.status())["machines"][index]
    names = ("queued", "delivered", "parked", "held", "dismissed")
    return {name: machine[name] for name in names if machine[name]}


def assert_sound(pc, machine):
    """The machine's whole log keeps every invariant."""
    state = State()
    apply, invariants = fold_into(state), Invariants(state)
    for line in Scan(pc.disk, pc.folder.log_of(machine.serial), None):
        apply(line)
        invariants.check(line)
    assert invariants.finish() is None


async def backlog(pc, punches):
    """A site, a machine with one new punch of each of that many people, and their numbers."""
    staff = [str(number) for number in range(punches)]
    site, door = use_frappe(pc, *staff), await started(pc)
    for each in staff:
        door.punch(each, pc.ago(minutes=5))
    return site, door, staff


def once_at(site, staff, act):
    """Calls `act` when this person's check-in is next sent. It may return the site's answer."""

    def fault(request):
        names = {staff, site.employees[staff]["name"]}
        if any(
            {c.get("employee_field_value"), c.get("employee")} & names for c in request.check_ins
        ):
            site.fault = lambda request: None
            return act()
        return None

    site.fault = fault


async def parked_codes(pc, machine):
    async def codes(app):
        return [run.refusal.code for run in app.journals[machine.serial].state.ledger.parked]

    return await pc.process(codes)
