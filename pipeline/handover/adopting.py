"""`handover adopt`: shows what it would copy from a Frappe sync tool, and then begins.

`handover cancel` goes back.
"""

import os
import sys
from datetime import datetime
from pathlib import Path

import anyio

from punchlog.adapters.host.services import SERVICE_NAME
from punchlog.adapters.host.settings_file import parse_machine
from punchlog.adapters.legacy import tool_config
from punchlog.adapters.legacy.tool_config import Device, ToolConfig
from punchlog.adapters.machines.registry import open_reader
from punchlog.events.failures import Failure, UsageError
from punchlog.events.frappe import Frappe, FrappeMachine
from punchlog.events.handover import HandoverCancelled, ToolAdopted, wait_text
from punchlog.events.settings import CsvFile
from punchlog.events.words import count
from punchlog.pipeline.actions.requests import Progress, Result
from punchlog.pipeline.app import App
from punchlog.pipeline.handover import steps, tool_settings
from punchlog.pipeline.handover.requests import Adopt
from punchlog.pipeline.handover.tool import open_logs, read_config
from punchlog.stages.projectors.handover import may_reach_site


async def adopt(app: App, request: Adopt, progress: Progress) -> Result:
    disk, path = app.world.disk, Path(request.path)
    config, digest = await disk.offload(lambda: read_config(app, path))
    if request.sha256 not in ("", digest):
        raise UsageError(f"{path} has changed since it was shown. Run the command again.")
    _check(config, request)
    url = request.url or config.url
    tool_settings.site_of(config, {}, url)
    logs = await disk.offload(lambda: _find_logs(app, path, config, request.logs))
    progress("Asking the machines for their serials", 0, 0)
    serials, problems = await _learn_serials(app, config, request.without)
    if problems:
        return Result(problems=[*problems, "Nothing was changed."])
    site = tool_settings.site_of(config, serials, url)
    if not app.bond:
        tool_settings.joined(site, app.settings)
    service = request.service or tool_config.SERVICE
    csv = _replaced_csv(app, str(path))
    adopted = ToolAdopted(str(path), digest, site.url, str(logs), service, serials, request.by, csv)
    if not request.sha256:
        try:
            return await disk.offload(lambda: _preview(app, adopted, config, site))
        except OSError as error:
            raise UsageError(f"Cannot read {logs}: {error.strerror}.") from None
    # First, as it holds the sending back: no crash may leave us sending beside the tool.
    async with app.visits[steps.LOCK]:
        await app.pc.commit(adopted)
    await steps.advance(app)
    return Result([f"Adopted the tool, with {count(len(site.machines), 'machine')}."])


async def give_back(app: App, tool: str, by: str) -> Result:
    """The hold ends only once we would no longer send the tool's machines to its site."""
    from punchlog.adapters.host.settings_editor import set_section

    takeovers, disk, result = app.pc.state.handover.takeovers, app.world.disk, Result()
    takeover = takeovers[tool]
    assert takeover.adopted
    others = [each.adopted for key, each in takeovers.items() if each.adopted and key != tool]
    if takeover.adopted.csv and not others and isinstance(app.settings.destination, Frappe):
        table = {"kind": "csv", "path": takeover.adopted.csv}
        await disk.offload(lambda: set_section(app.folder, disk, "destination", table))
        await app.load_settings(by=by)
        result.lines.append(f"Punches go to {takeover.adopted.csv} again, and not to the site.")
    serials = {*takeover.adopted.serials.values()} - {s for o in others for s in o.serials.values()}
    both_read = [m.name for m in app.settings.machines if any(map(m.has_serial, serials))]
    if both_read and may_reach_site(app.settings.destination.label):
        how = "on the platform" if app.bond else "with `punchlog machine remove`"
        raise UsageError(
            f"Both would send the punches of {', '.join(both_read)}, and Frappe can then store one "
            f"twice. First take each off this PC, {how}."
        )
    await app.pc.commit(HandoverCancelled(tool, by))
    app.sender.wake()
    if takeover.was_told_to_stop or takeover.is_disabled:
        service = takeover.adopted.service
        result.warnings.append(f"We had begun to turn it off. See that {service} starts and runs.")
    result.lines.append("Cancelled. punchlog leaves the tool alone.")
    return result


def _replaced_csv(app: App, tool: str) -> str:
    if isinstance(ours := app.settings.destination, CsvFile):
        return ours.path
    before = app.pc.state.handover.takeovers.get(tool)
    return before.adopted.csv if before and before.adopted and not before.finished else ""


def _check(config: ToolConfig, request: Adopt) -> None:
    if clearing := [each.device_id for each in config.devices if each.clear_from_device_on_fetch]:
        raise UsageError(
            f"The tool clears {', '.join(clearing)} after each read, so punchlog would miss "
            f"punches there. In {request.path}, set 'clear_from_device_on_fetch': False for each "
            "machine. Then restart the tool, and adopt it again."
        )
    labels = [device.device_id for device in config.devices]
    if not set(request.without) < set(labels):
        raise UsageError(f"--without must name some, not all, of these: {', '.join(labels)}.")
    if request.service.casefold().removesuffix(".service") == SERVICE_NAME:
        raise UsageError("--service must name the tool's service, not punchlog's own.")


def _find_logs(app: App, config_path: Path, config: ToolConfig, given: str) -> Path:
    """The tool never sets its working folder, so a service or cron puts `logs` elsewhere."""
    bases = [config_path.parent]
    if sys.platform == "win32":
        bases.append(Path(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32"))
    folders = [Path(given)] if given else list(dict.fromkeys(base / config.logs for base in bases))
    signs = {}
    for folder in folders:
        try:
            logs = open_logs(app, folder)
            if logs.exist:
                signs[folder] = logs.last_sign(config.devices) or datetime.min
        except OSError as error:
            raise UsageError(f"Cannot read {folder}: {error.strerror}.") from None
    if not signs:
        raise UsageError(
            f"The tool's logs are not in {' or '.join(map(str, folders))}. They say how far it has "
            "come. Search this PC for its status.json, and give that folder with --logs."
        )
    return max(signs, key=signs.__getitem__)


async def _learn_serials(
    app: App, config: ToolConfig, without: tuple[str, ...]
) -> tuple[dict[str, str], list[str]]:
    serials, problems = {device.place: "" for device in config.devices}, []

    async def learn(device: Device) -> None:
        try:
            serials[device.place] = await _serial_of(app, device)
        except (Failure, UsageError) as error:
            cause, label = str(error).removeprefix("punchlog.toml: "), device.device_id
            problems.append(f"{label}: {cause} If it is gone for good, add --without {label}.")

    async with anyio.create_task_group() as tasks:
        for device in config.devices:
            if device.device_id not in without:
                tasks.start_soon(learn, device)
    found = [serial for serial in serials.values() if serial]
    if twice := next((serial for serial in found if found.count(serial) > 1), None):
        problems.append(f"The tool lists {twice} twice. Leave one out with --without.")
    return serials, sorted(problems)


async def _serial_of(app: App, device: Device) -> str:
    machine = parse_machine(tool_settings.machine_table(device, "?", app.settings), "")
    reader = open_reader(machine, app.world.network)
    try:
        return (await reader.info()).serial
    finally:
        await reader.close()


def _preview(app: App, adopted: ToolAdopted, config: ToolConfig, site: Frappe) -> Result:
    logs = open_logs(app, Path(adopted.logs))
    key = "" if app.bond else ", with the tool's API key and secret"
    result = Result([f"Site: {site.url}{key}"], data={"sha256": adopted.sha256})
    result.lines.append("Times: each machine's own clock, as the tool writes them")
    for device in config.devices:
        if not (serial := adopted.serials[device.place]):
            result.lines.append(f"Left out: {device.place}. Nothing will read it.")
            continue
        position, owed = logs.position(device), len(logs.undelivered(device, config.start))
        sent = f"sent up to {position.punch.time.replace('T', ' ')}" if position else "none sent"
        result.lines.append(
            f"Machine: {device.place}, serial {serial}; {_rule_text(site.machines[serial])}; {sent}"
            + (f"; {count(owed)} to recover" if owed else "")
        )
    result.lines += [f"Shift: {name}, for {', '.join(each)}" for name, each in site.shifts.items()]
    result.lines += [f"Logs: {adopted.logs}", f"Service to stop and disable: {adopted.service}"]
    if site.shifts:
        result.warnings.append(
            "Unlike the tool, punchlog does not advance a shift past a punch that Frappe has "
            "refused. After the handover, look at `punchlog parked`."
        )
    ours = app.settings.destination
    if app.bond:
        result.warnings.append(
            "This PC is paired. The tool stays on until its company's destination is that site, "
            "with the same times, directions and shifts."
        )
    elif isinstance(ours, CsvFile) and app.settings.machines:
        result.warnings.append(
            f"All of this PC's machines will send there, and not to {ours.path}."
        )
    result.warnings += [f"The tool stays on while {wait_text(w)}." for w in config.unsupported]
    return result


def _rule_text(rule: FrappeMachine) -> str:
    text = {"none": "no direction", "in": "always IN", "out": "always OUT"}.get(rule.direction)
    text = text or f"IN for {list(rule.in_statuses)}, OUT for {list(rule.out_statuses)}"
    return text if rule.latitude is None else f"{text}; at {rule.latitude}, {rule.longitude}"
