"""An adopted Frappe sync tool. It has no heartbeat, so all that we know of it is in its files."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Self, TypeVar

from msgspec.structs import replace

from punchlog.adapters.host.outside import disk_for
from punchlog.adapters.legacy import tool_config
from punchlog.adapters.legacy.tool_config import Device, ToolConfig
from punchlog.adapters.legacy.tool_logs import ToolLogs
from punchlog.events.clock import Now, wall
from punchlog.events.facts import Event
from punchlog.events.failures import UsageError
from punchlog.events.frappe import Frappe
from punchlog.events.handover import OldSettingsCopied, PunchesRecovered, ToolAdopted
from punchlog.events.handover_terms import OldMachine, Report, RetireCheck, Wait
from punchlog.events.punch import Punch
from punchlog.events.settings import Machine
from punchlog.pipeline.actions.moving import resend
from punchlog.pipeline.actions.requests import Resend
from punchlog.pipeline.app import App
from punchlog.pipeline.handover import tool_settings
from punchlog.pipeline.handover.old_agent import MustWait, check_of
from punchlog.stages.decisions.admit import admit_file, days_needed
from punchlog.stages.decisions.handover import carry, differences, listed_as
from punchlog.stages.decisions.novelty import Days
from punchlog.stages.decisions.recording import recorded_in
from punchlog.stages.decisions.waiting import Selection
from punchlog.stages.state import State

T = TypeVar("T")

# A scheduler that starts it as often as it wants to run makes it skip every other round.
QUIET_ROUNDS = 2
QUIET_MARGIN = timedelta(minutes=10)


def open_logs(app: App, folder: Path) -> ToolLogs:
    """We may be SYSTEM or root, and the folder a user's: no link of theirs is followed."""
    disk = disk_for(folder / "status.json", app.folder, app.world.disk)
    return ToolLogs(disk, folder, app.world.clock.zone())


def read_config(app: App, path: Path) -> tuple[ToolConfig, str]:
    """With its SHA-256. Raises `UsageError`."""
    try:
        data = disk_for(path, app.folder, app.world.disk).read(path, tool_config.SIZE_MAX + 1)
        return tool_config.parse_tool_config(data), sha256(data).hexdigest()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


class FrappeTool:
    def __init__(self, app: App, adopted: ToolAdopted, config: ToolConfig, digest: str) -> None:
        self._app = app
        self._adopted = adopted
        self._config = config
        self._is_as_adopted = digest == adopted.sha256
        self._serials = {d: adopted.serials[d.place] for d in config.devices if self._has(d)}
        self.service = adopted.service

    @classmethod
    async def find(cls, app: App, adopted: ToolAdopted) -> Self:
        try:
            found = await app.world.disk.offload(partial(read_config, app, Path(adopted.tool)))
        except UsageError as error:
            raise MustWait("unreadable", error) from None
        return cls(app, adopted, *found)

    async def copy_settings(self) -> None:
        """Anyone may be able to write its file, so we copy only the bytes that a person saw."""
        app, tool = self._app, self._adopted.tool
        if app.pc.state.handover.takeovers[tool].is_copied:
            return
        if not self._is_as_adopted:
            raise MustWait("not_adopted", f"{tool} has changed since it was adopted.")
        try:
            await self._write_settings()
        except UsageError as error:
            raise MustWait([Wait("differs", "", "[destination]")], error) from None
        await self.recover()
        await app.pc.commit(OldSettingsCopied(tool))

    async def check(self) -> RetireCheck:
        app, config = self._app, self._config
        objections = list(config.unsupported)
        for device in config.devices:
            if device.place not in self._adopted.serials:
                objections.append(Wait("not_adopted"))
            if device.clear_from_device_on_fetch:
                objections.append(Wait("clears", self._serials.get(device, "")))
        habits = tool_settings.habits_of(self._site())
        if not app.bond:
            names = {machine.serial: machine.name for machine in app.settings.machines}
            objections += differences(habits, app.settings.destination, names)
        machines = [OldMachine(serial) for serial in self._serials.values()]
        check = check_of(app, self._adopted.tool, machines, objections)
        return replace(check, report=await self._look(self._report), habits=habits)

    async def carry(self, watermarks: Mapping[str, str]) -> None:
        """Its own files say more than a verdict can."""
        app, start = self._app, self._config.start

        def marks(device: Device, logs: ToolLogs) -> tuple[str, tuple[str, str] | None]:
            first = logs.first_tried(device) if start else None
            # It takes the first punch after its start date for one that it has sent.
            skipped = (start, first.time) if first and start <= first.time else None
            return self._watermark(device, logs), skipped

        for device, machine in self._machines():
            journal = await app.journal_of(machine)
            await journal.decide(partial(carry, *await self._look(partial(marks, device))))

    async def recover(self) -> None:
        """Takes all that the tool has left undone. Harmless to repeat."""
        app = self._app
        await self.carry({})
        for device, machine in self._machines():
            punches = await self._look(
                partial(ToolLogs.undelivered, device=device, start=self._config.start)
            )
            journal = await app.journal_of(machine)
            await journal.admit(days_needed(punches, []), partial(_admit_recovered, punches))
            # What we had delivered elsewhere, such as to the CSV file, the site has yet to get.
            if journal.state.ledger.missing_at(app.settings.destination.label):
                days = [
                    first for each in journal.state.watermarks.carried for first, _ in each.days
                ]
                first_day = min([*days, *(punch.time[:10] for punch in punches[:1])])
                chosen = Selection(serial=machine.serial, first_day=first_day)
                await resend(app, Resend(chosen, only_missing=True), lambda *news: None)

    async def has_run_since_retired(self) -> bool:
        finished = self._app.pc.state.handover.takeovers[self._adopted.tool].finished
        began = (await self._look(ToolLogs.pulse)).round_began
        if not (finished and began):
            return False
        clock = self._app.world.clock
        ago = wall(clock.utc(), clock.zone()) - began
        return timedelta() <= ago < min(self._quiet_after, self._app.time.utc() - finished)

    def _has(self, device: Device) -> bool:
        return bool(self._adopted.serials.get(device.place))

    def _machines(self) -> list[tuple[Device, Machine]]:
        ours = self._app.settings.machines
        listed = ((device, listed_as(serial, ours)) for device, serial in self._serials.items())
        return [(device, machine) for device, machine in listed if machine]

    def _site(self) -> Frappe:
        try:
            return tool_settings.site_of(self._config, self._adopted.serials, self._adopted.url)
        except UsageError as error:
            raise MustWait("unreadable", error) from None

    async def _write_settings(self) -> None:
        from punchlog.adapters.host import settings_editor

        app, disk = self._app, self._app.world.disk
        site = None if app.bond else tool_settings.joined(self._site(), app.settings)
        for device, serial in self._serials.items():
            if not listed_as(serial, app.settings.machines):
                table = tool_settings.machine_table(device, serial, app.settings)
                await disk.offload(partial(settings_editor.add_machine, app.folder, disk, table))
        if site and site != app.settings.destination:
            table = tool_settings.table_of(site)
            write = partial(settings_editor.set_section, app.folder, disk, "destination", table)
            await disk.offload(write)
        await app.load_settings(by=self._adopted.by)

    async def _look(self, question: Callable[[ToolLogs], T]) -> T:
        app, folder = self._app, Path(self._adopted.logs)
        try:
            return await app.world.disk.offload(lambda: question(open_logs(app, folder)))
        except OSError as error:
            raise MustWait("unreadable", f"{error.filename or folder}: {error.strerror}.") from None

    def _watermark(self, device: Device, logs: ToolLogs) -> str:
        position = logs.position(device)
        return max(position.punch.time if position else "", self._config.start)

    def _report(self, logs: ToolLogs) -> Report | None:
        if not logs.exist:
            return None
        pulse = logs.pulse()
        is_running, began = self._is_running(logs), pulse.round_began
        # A dump that outlives its round is one that the tool is stuck on, and we take it over.
        is_uploading = is_running and pulse.is_in_round
        dumped = [device for device in self._serials if is_uploading and logs.has_dump(device)]
        marks = {serial: self._watermark(d, logs) for d, serial in self._serials.items()}

        def is_failing(device: Device) -> bool:
            read = pulse.last_reads.get(device.device_id)
            return not is_running or bool(not is_uploading and began and (not read or read < began))

        return Report(
            pending=sum(len(logs.dumped(device, self._config.start)) for device in dumped),
            watermarks={serial: mark for serial, mark in marks.items() if mark},
            failing=[serial for device, serial in self._serials.items() if is_failing(device)],
            is_running=is_running,
        )

    @property
    def _quiet_after(self) -> timedelta:
        return timedelta(minutes=self._config.round_minutes * QUIET_ROUNDS) + QUIET_MARGIN

    def _is_running(self, logs: ToolLogs) -> bool:
        """Only the time in which we were watching counts: it cannot run on a PC that is off."""
        app, clock = self._app, self._app.world.clock
        began = app.pc.state.handover.takeovers[self._adopted.tool].began
        quiet = app.time.utc() - max(began, app.pc.state.pc.started_at or began)
        # Where only `sync` runs, no start of the service marks a boot.
        quiet = min(quiet, timedelta(seconds=clock.monotonic()))
        if last_sign := logs.last_sign(self._config.devices):
            quiet = min(quiet, abs(wall(clock.utc(), clock.zone()) - last_sign))
        return quiet < self._quiet_after


def _admit_recovered(punches: list[Punch], state: State, days: Days, now: Now) -> list[Event]:
    events = admit_file(state, days, punches, [], False, now)
    return [*events, PunchesRecovered(new)] if (new := recorded_in(events)) else events
