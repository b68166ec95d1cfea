"""Carries out the platform's commands. The log says how far each got, so none is done twice."""

import logging
from contextlib import suppress
from datetime import date
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio
import msgspec

from punchlog.adapters.platform.client import PlatformRefusal
from punchlog.events import protocol
from punchlog.events.clock import DAY
from punchlog.events.failures import PunchlogError, UsageError
from punchlog.events.pairing import CommandBegan, CommandEnded, CommandReported
from punchlog.events.protocol import Command, CommandList, Outcome
from punchlog.events.words import count
from punchlog.pipeline.pairing import people_commands
from punchlog.pipeline.platform_link import PlatformLink
from punchlog.pipeline.runtime import requests
from punchlog.pipeline.runtime.logs import Logs, MachineSet
from punchlog.pipeline.runtime.requests import ActionRequest, Perform, Result
from punchlog.pipeline.runtime.tasks import Task
from punchlog.stages.features.pairing import next_step_for_command, waiting_punches
from punchlog.stages.ingest.waiting import Selection

EXPORT_SECONDS = 900
EXPORTED_DAYS = 7
LINES_MAX = 20
LISTED_MAX = 800
# This leaves room for the rest of an outcome.
LISTED_BYTES_MAX = protocol.OUTCOME_BYTES_MAX - 1024
_INTERRUPTED = Outcome(False, ["The PC stopped while doing this, and has not done it again."])

log = logging.getLogger(__name__)


async def run_commands(link: PlatformLink, perform: Perform, beat: Task) -> None:
    """Fetches the platform's commands, runs each one and reports its result. Raises `Failure`.

    `beat` sends a heartbeat. It goes before each result, so that a person who sees the result also
    sees the state that the command left.
    """
    app = link.app
    await _report(link)
    for command in (await link.call("GET", "/v1/commands", answer=CommandList)).commands:
        match next_step_for_command(command, app.system_log.state):
            case "nothing":
                continue
            case "giving_up":
                outcome = _INTERRUPTED
            case "carrying_out":
                await app.system_log.commit(CommandBegan(command.id, command.kind, command.by))
                outcome = await _carry_out(link, command, perform)
        await app.system_log.commit(CommandEnded(command.id, command.kind, outcome))
        await beat()
        await _report(link)


async def _report(link: PlatformLink) -> None:
    """Sends the platform the result of each command that has ended but is not yet reported."""
    for command_id, outcome in list(link.app.system_log.state.pairing.unreported.items()):
        # A refused result counts as reported, as the platform would go on refusing it for ever.
        with suppress(PlatformRefusal):
            await link.call("POST", f"/v1/commands/{command_id}/result", outcome, answer=object)
        await link.app.system_log.commit(CommandReported(command_id))


async def _carry_out(link: PlatformLink, command: Command, perform: Perform) -> Outcome:
    machines, lines_max = link.app.machines, LINES_MAX
    try:
        if command.kind in protocol.PEOPLE_COMMANDS:
            result = await people_commands.carry_out(machines, command, perform, _asker(command))
            lines_max = people_commands.LINES_MAX
        elif command.kind == "export":
            result = await _send_export(link, command, _selection(machines, command))
        elif command.kind == "list_waiting":
            result = _list_waiting(link.app.logs, _selection(machines, command))
        else:
            result = await perform(_request(command, _selection(machines, command)))
    except PunchlogError as error:
        result = Result(problems=[str(error)])
    except Exception as error:
        log.exception("A command met a fault")
        result = Result(problems=[f"punchlog met a fault ({type(error).__name__})."])
    problems = [result.usage_error] if result.usage_error else result.problems
    messages = [*problems, *result.lines, *result.warnings][:lines_max]
    lines = [line[: protocol.SENTENCE_LENGTH_MAX] for line in messages]
    # With a line's parts, a platform can name its own buttons in place of our commands.
    details = {line: result.detail(line) for line in lines if result.detail(line).remedies}
    data = result.data | {"details": details} if details else result.data
    outcome = Outcome(not problems, lines, msgspec.to_builtins(data))
    is_small = len(msgspec.json.encode(outcome)) <= protocol.OUTCOME_BYTES_MAX
    return outcome if is_small else Outcome(not problems, [line[:500] for line in lines])


def _selection(machines: MachineSet, command: Command) -> Selection:
    """Returns the punches that a platform's command chooses. Raises `UsageError`."""
    ours = (machine for machine in machines.listed if machine.has_serial(command.machine))
    serial = next((machine.serial for machine in ours), command.machine)
    if serial and serial not in machines.logs.journals:
        raise UsageError(f"This PC has no machine {serial}.")
    days = command.first_day, command.last_day
    try:
        first, last = (day and str(date.fromisoformat(day)) for day in days)
    except ValueError:
        raise UsageError("The command's dates are not dates.") from None
    return Selection(serial=serial, first_day=first, last_day=last, episode=command.episode)


def _asker(command: Command) -> str:
    return f"{command.by or 'someone'} on the platform"


def _request(command: Command, chosen: Selection) -> ActionRequest:
    """Returns the request that carries out a platform's command."""
    by = _asker(command)
    match command.kind:
        case "sync":
            return requests.Sync(by=by, leaves_sending=True)
        case "search":
            return requests.SearchNetwork(further=command.further, by=by)
        case "set_clock":
            return requests.SetClock(chosen.serial, by=by)
        case "backfill" if chosen.first_day:
            days = chosen.first_day, chosen.last_day
            return requests.Backfill(chosen.serial, *days, leaves_sending=True, by=by)
        case "find":
            return requests.Find(chosen.serial, by=by)
        case "retry_parked":
            return requests.ResolvePunches("parked", chosen, awaits_sending=True, by=by)
        case "release_held":
            how = command.shift, command.first_time, command.force
            return requests.ResolvePunches("held", chosen, False, *how, awaits_sending=True, by=by)
        case "accept_gaps":
            return requests.AcceptGaps(chosen, by=by)
        case "resend" if chosen.first_day:
            return requests.Resend(chosen, by=by)
        case "doctor":
            return requests.Diagnose(summaries_only=True, by=by)
    raise UsageError("This version of punchlog does not know that command, or it lacks a date.")


def _list_waiting(logs: Logs, chosen: Selection) -> Result:
    rows = [
        row
        for journal in logs.selected(chosen.serial)
        for row in waiting_punches(journal.serial, journal.state, chosen.episode)
    ]
    sizes = accumulate(len(msgspec.json.encode(row)) + 1 for row in rows[:LISTED_MAX])
    shown = rows[: sum(size < LISTED_BYTES_MAX for size in sizes)]
    rest = f" These are the first {len(shown):,}." if shown != rows else ""
    return Result([f"Parked or held: {count(len(rows))}.{rest}"], data={"waiting": shown})


async def _send_export(link: PlatformLink, command: Command, chosen: Selection) -> Result:
    first_day = chosen.first_day or str((link.app.time.utc() - EXPORTED_DAYS * DAY).date())
    chosen = msgspec.structs.replace(chosen, first_day=first_day)
    data = await anyio.to_thread.run_sync(_export, link.app.logs, command, chosen)
    path = f"/v1/commands/{command.id}/export"
    await link.call("PUT", path, data, answer=object, seconds=EXPORT_SECONDS)
    return Result([f"Sent an export from {first_day}, of {len(data) / 1024:,.0f} KB."])


def _export(logs: Logs, command: Command, chosen: Selection) -> bytes:
    # This is imported late, so that a service which makes no export does not load its libraries.
    from punchlog.pipeline.evidence.export import export

    with TemporaryDirectory(dir=logs.folder.run) as scratch:
        out, now = Path(scratch, "export.zip"), logs.time.utc()
        anonymise, by = command.anonymise, command.by
        export(logs.folder, logs.world.disk, out, chosen, anonymise=anonymise, by=by, now=now)
        if out.stat().st_size > protocol.EXPORT_BYTES_MAX:
            raise UsageError("The export is over 64 MB. Ask for fewer days, or for one machine.")
        return out.read_bytes()
