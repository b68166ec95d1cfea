"""What the page and the terminal can do. Each blocks, and calls the code that a command calls."""

from collections.abc import Callable
from datetime import date
from pathlib import Path
from socket import AF_INET
from tempfile import TemporaryDirectory
from typing import Any, Literal, TypeVar

import psutil
from msgspec.structs import asdict, replace

from punchlog.adapters.host import desktop, settings_editor
from punchlog.adapters.host.clock import SystemClock
from punchlog.adapters.host.disk import SystemDisk
from punchlog.adapters.host.folder import DataFolder
from punchlog.adapters.network.proxy import load_proxy, parse_proxy, save_proxy
from punchlog.adapters.platform.bond import load_bond
from punchlog.events.failures import UsageError
from punchlog.events.lan import is_private
from punchlog.events.words import count, parse_duration
from punchlog.pipeline import sheets
from punchlog.pipeline.actions import enrolling, requests
from punchlog.pipeline.actions.requests import Progress, Request, Result
from punchlog.pipeline.actions.submit import submit
from punchlog.pipeline.doctor.requests import ApplyProxy, Diagnose
from punchlog.pipeline.look import Look
from punchlog.pipeline.pairing.requests import CheckIn, Pair, Unpair
from punchlog.pipeline.replica import ALL_DAYS
from punchlog.pipeline.settings import find_machine, load_file
from punchlog.pipeline.setup import choosing
from punchlog.pipeline.setup.invitation import offered_platform
from punchlog.pipeline.setup.keeper import Keeper
from punchlog.pipeline.setup.waiting import held_groups, parked_people
from punchlog.pipeline.setup.wording import said
from punchlog.pipeline.whereabouts.requests import Find, Search
from punchlog.stages.decisions.waiting import Selection
from punchlog.stages.decisions.whereabouts import located

F = TypeVar("F", bound=Callable[..., Result])

REPORT_ROWS_MAX = 2000
# The page can call these and no others. Their annotations check what it sends.
OFFERED: dict[str, Callable[..., Result]] = {}


def offered(operation: F) -> F:
    OFFERED[operation.__name__] = operation
    return operation


class Operations:
    """Each may raise `PunchlogError`."""

    def __init__(self, folder: DataFolder, keeper: Keeper, by: str, url: str = "") -> None:
        self.folder, self.keeper, self._by, self._url = folder, keeper, by, url
        self.progress: Progress = lambda doing, done, total: None
        self._disk = SystemDisk()

    def _ask(self, request: Request) -> Result:
        result = submit(self.folder, replace(request, by=self._by), self.progress)
        if result.usage_error:
            raise UsageError(result.usage_error)
        return result

    def _then_send(self, result: Result) -> Result:
        if self.keeper.reader() == "nobody":
            result.problems += self._ask(requests.Sync()).problems
        return result

    @offered
    def suggestions(self) -> Result:
        bond = load_bond(self.folder, self._disk)
        url = self._url or (bond.url if bond else offered_platform(self.folder))
        return Result(data={"url": url, "path": str(desktop.documents() / choosing.FILE_NAME)})

    @offered
    def pair(self, url: str, code: str) -> Result:
        return self._ask(Pair(url, code))

    @offered
    def check_in(self) -> Result:
        return self._ask(CheckIn())

    @offered
    def choose(self, kind: Literal["csv", "webhook", "frappe"], typed: dict[str, str]) -> Result:
        """A paired PC leaves its platform only once its punches have another place to go."""
        load_file(self.folder, self._disk)
        warnings = choosing.choose(self.folder, kind, typed)
        is_paired = load_bond(self.folder, self._disk)
        result = self._ask(Unpair() if is_paired else requests.ApplySettings())
        return Result(["The destination is saved."], result.problems, warnings + result.warnings)

    @offered
    def search(self, further: bool = False) -> Result:
        return self._ask(Search(further))

    @offered
    def relays(self) -> Result:
        """What to type into a machine that sends to this PC."""
        cards = psutil.net_if_addrs().values()
        hosts = [each.address for card in cards for each in card if each.family == AF_INET]
        relays = Look(self.folder).settings.relays
        ports = {"adms": relays.adms_port, "sintech": relays.sintech_port}
        return Result(data=ports | {"hosts": list(filter(is_private, hosts))})

    @offered
    def add_machine(self, typed: dict[str, str]) -> Result:
        stripped = {key: text if key == "password" else text.strip() for key, text in typed.items()}
        result = enrolling.add(self.folder, stripped, self._ask)
        # Its punches wait until the platform lists it, and someone is watching for the first.
        if load_bond(self.folder, self._disk):
            self._ask(CheckIn())
        return result

    @offered
    def change_machine(self, machine: str, host: str, password: str, zone: str) -> Result:
        """What is left empty stays as it is."""
        if load_bond(self.folder, self._disk):
            raise UsageError("This PC is paired. Change the machine on the platform.")
        old = find_machine(machine, load_file(self.folder, self._disk))
        typed = {"host": host.strip(), "password": password, "zone": zone.strip()}
        changes = {key: text for key, text in typed.items() if text}
        enrolling.checked(asdict(old) | changes)
        in_use = located(old, Look(self.folder).replica(old.serial).state).host
        if old.password and not password and typed["host"] not in ("", old.host, in_use):
            secret = "password" if old.brand in ("hikvision", "dahua") else "comm key"
            raise UsageError(f"Type its {secret} again. The saved one goes to no new address.")
        settings_editor.change_machine(self.folder, self._disk, old.serial, changes)
        result = self._ask(requests.Welcome(old.serial))
        return replace(result, lines=[f"Saved {old.name}."])

    @offered
    def remove_machine(self, machine: str) -> Result:
        return enrolling.remove(self.folder, machine, self._ask)

    @offered
    def replace_machine(self, machine: str) -> Result:
        return enrolling.succeed(self.folder, machine, {}, self._ask)

    @offered
    def find_machine(self, machine: str) -> Result:
        return self._ask(Find(machine))

    @offered
    def set_clock(self, machine: str) -> Result:
        return self._ask(requests.SetClock(machine))

    @offered
    def read_all(self) -> Result:
        return self._ask(requests.Sync())

    @offered
    def look_for_punches(self) -> Result:
        """For someone who stands at the machine, and should not wait a minute for its turn."""
        return self._ask(requests.Sync(leaves_sending=self.keeper.reader() != "nobody"))

    @offered
    def bring_older(self, machine: str, first: date, last: date) -> Result:
        return self._ask(requests.Backfill(machine, first.isoformat(), last.isoformat()))

    @offered
    def resend(self, first: date) -> Result:
        chosen = Selection(first_day=first.isoformat())
        return self._then_send(self._ask(requests.Resend(chosen, only_missing=True)))

    @offered
    def import_file(self, machine: str, name: str, data: bytes, day_first: bool | None) -> Result:
        return self._then_send(self._ask(requests.Import(machine, name, data, day_first, False)))

    @offered
    def waiting(self) -> Result:
        replicas = Look(self.folder).replicas(None)
        return Result(data={"held": held_groups(replicas), "parked": parked_people(replicas)})

    @offered
    def retry(self) -> Result:
        return self._then_send(self._ask(requests.Move("parked", Selection())))

    @offered
    def release(self, selection: Selection, shift: str) -> Result:
        move = requests.Move("held", selection, shift=parse_duration(shift or "0"))
        return self._then_send(self._ask(move))

    @offered
    def dismiss(self, selection: Selection) -> Result:
        return self._ask(requests.Move("held", selection, dismiss=True))

    @offered
    def report(self, month: str, as_file: bool = False) -> Result:
        try:
            month = sheets.month_meant(month)
        except ValueError as error:
            raise UsageError(str(error)) from None
        replicas = Look(self.folder, ALL_DAYS).replicas(None)
        sheet, result = sheets.month_sheet(replicas, month), Result()
        if held := sum(replica.state.ledger.held.count for replica in replicas):
            result.warnings.append(f"This leaves out {count(held, 'held punch')}.")
        if as_file:
            result.data = _file(f"attendance-{month}.xlsx", sheets.as_workbook(month, sheet))
            return result
        if len(sheet) > REPORT_ROWS_MAX:
            result.warnings.append(f"These are the first rows. Excel gets all {len(sheet):,}.")
        result.data = {"days": sheet[:REPORT_ROWS_MAX]}
        return result

    @offered
    def support_file(self) -> Result:
        """The page saves it, so that nothing is written to a user's folder with our rights."""
        from punchlog.pipeline.evidence.export import export

        now = SystemClock().utc()
        with TemporaryDirectory(dir=self.folder.run) as scratch:
            out = Path(scratch, f"punchlog-support-{now:%Y-%m-%d}.zip")
            export(self.folder, out, Selection(), anonymise=True, by=self._by, now=now)
            line = "Send this file to support. It holds no names, staff numbers or passwords."
            return Result([line], data=_file(out.name, out.read_bytes()))

    @offered
    def diagnose(self) -> Result:
        from punchlog.pipeline.doctor.consult import consult

        checks = consult(self.folder, Diagnose(by=self._by)).data["checks"]
        # That the service runs is no comfort when it is only this window's.
        if self.keeper.reader() == "window":
            checks = [
                each for each in checks if (each["topic"], each["level"]) != ("service", "ok")
            ]
        levels: dict[str, Any] = {"problem": [], "note": [], "ok": []}
        for check in checks:
            levels[check["level"]].append(said(check["message"], check["machine"]))
        return Result(data=levels)

    @offered
    def proxy(self) -> Result:
        if not (saved := load_proxy(self.folder, self._disk).proxy):
            return Result(data={"address": "", "username": "", "has_password": False})
        shown = {"address": saved.address, "username": saved.username}
        return Result(data=shown | {"has_password": bool(saved.password)})

    @offered
    def set_proxy(self, address: str, username: str, password: str) -> Result:
        """No address means none. A saved password is kept only for the same proxy and user."""
        chosen = parse_proxy(address, username, password) if address.strip() else None
        try:
            old = load_proxy(self.folder, self._disk).proxy
        except UsageError:
            old = None
        if chosen and old:
            is_same = (chosen.address, chosen.username) == (old.address, old.username)
            kept = old.password if is_same else ""
            chosen = replace(chosen, password=password or kept, bypass=old.bypass)
        save_proxy(self.folder, self._disk, chosen, self._by)
        line = f"The proxy is {chosen.address}." if chosen else "No proxy is used."
        return replace(self._ask(ApplyProxy()), lines=[line])

    @offered
    def keep_running(self) -> Result:
        return self.keeper.keep_running()


def _file(name: str, data: bytes) -> dict[str, Any]:
    return {"file": {"name": name, "data": data}}
