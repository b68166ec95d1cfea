"""A paired PC's loops: its heartbeat, the platform's commands, and the machine list."""

from contextlib import suppress
from functools import partial
from typing import Any

import anyio

from punchlog.adapters.platform.client import PlatformRefusal
from punchlog.events import protocol
from punchlog.events.failures import Failure, UsageError
from punchlog.events.protocol import SENTENCE_LENGTH_MAX, HeartbeatAnswer, LogHead, MissingSpan
from punchlog.pipeline import platform_link
from punchlog.pipeline.app import App
from punchlog.pipeline.handover.installed import import_settings_if_due
from punchlog.pipeline.heartbeat import mark_reported
from punchlog.pipeline.pairing.commands import run_commands
from punchlog.pipeline.pairing.comparing import compare
from punchlog.pipeline.pairing.names import NameSender
from punchlog.pipeline.platform_link import PLATFORM, PlatformLink, open_link, refresh_list
from punchlog.pipeline.reading.connecting import VISIT_SECONDS_MAX
from punchlog.pipeline.runtime.journal import Journal
from punchlog.pipeline.runtime.logs import Logs
from punchlog.pipeline.runtime.requests import Perform
from punchlog.pipeline.runtime.tasks import STALL_SECONDS, Task, guarded, jittered, loop, report
from punchlog.pipeline.sending.sender import Sender
from punchlog.stages.features.pairing import GROUPS_MAX, NAME_LENGTH_MAX, waiting_groups
from punchlog.stages.features.people_status import people_status
from punchlog.stages.status.missing import spans_to_report
from punchlog.stages.status.summary import heartbeat, outbox_marks

COMMANDS_SECONDS = 30
HEARTBEAT_SECONDS = 60
LIST_SECONDS = 300
CONFIRMATION_SECONDS = 30
OFFER_SECONDS = 2


class HeartbeatReporter:
    """Builds and sends heartbeats, and remembers what the platform has been told."""

    def __init__(self, link: PlatformLink) -> None:
        self._link = link
        # For each log: the line that the platform last named, and the head that was last sent.
        self._named: dict[str, int] = {}
        self._sent: dict[str, LogHead] = {}
        # The missing spans that the platform is known to have. They are sent only when they differ.
        self._missing: list[MissingSpan] | None = None

    async def beat(self, *, is_running: bool = True) -> HeartbeatAnswer:
        """Sends one heartbeat, and returns the answer. Raises `Failure`."""
        # Heartbeats that arrived out of order would make a log seem to have gone backwards.
        async with self._link.app.platform_lock:
            return await self._beat(is_running)

    async def beat_once(self) -> HeartbeatAnswer:
        """Sends a heartbeat for a process that is about to exit.

        If the platform holds other heads, a second follows to prove that the logs grew from them.
        """
        answer = await self.beat(is_running=False)
        if any(self._named.get(name, head.line) != head.line for name, head in self._sent.items()):
            answer = await self.beat(is_running=False)
        return answer

    async def _beat(self, is_running: bool) -> HeartbeatAnswer:
        """Sends one heartbeat, and returns the platform's answer."""
        app = self._link.app
        heads = [await self._head(j) for j in (app.system_log, *app.journals.values()) if j.is_open]
        office = app.office(is_running=is_running)
        marks = outbox_marks(office)
        message = _message(app.logs, heartbeat(office, PLATFORM)["data"], heads)
        missing = _missing(app.sender)
        if missing != self._missing:
            message["missing"], self._missing = missing, None
        answer = await self._link.call("POST", "/v1/heartbeat", message, answer=HeartbeatAnswer)
        # A platform that asks to compare may have been restored from a backup.
        self._missing = None if answer.compare else missing
        self._sent = {head.machine: head for head in heads}
        self._named = {head.machine: head.line for head in answer.logs}
        await mark_reported(app.logs, marks)
        return answer

    async def _head(self, journal: Journal) -> LogHead:
        """Returns a log's head, with the log's checksum at the line that the platform holds.

        That checksum shows the platform whether the log grew from the head that it knows.
        """
        named, sent = self._named.get(journal.serial), self._sent.get(journal.serial)
        known = None
        if sent and sent.line == named:
            known = protocol.LineRef(sent.line, sent.sum)
        elif named and (lines := await journal.lines_from(named, 1)):
            known = protocol.LineRef(named, lines[0].sum if lines[0].n == named else "")
        return LogHead(journal.serial, *journal.head, known)


def _missing(sender: Sender) -> list[MissingSpan]:
    """Returns the spans of time whose punches the platform may lack, for every machine."""
    to, logs = sender.settings.label, sorted(sender.logs.journals.items())
    return [each for serial, log in logs for each in spans_to_report(serial, log.state, to)]


def _message(logs: Logs, data: dict[str, Any], heads: list[LogHead]) -> dict[str, Any]:
    """Returns a heartbeat's body, cut to the protocol's limits."""
    now, states = logs.time.utc(), logs.states().items()
    groups = [each for serial, state in states for each in waiting_groups(serial, state, now)]
    # The PC is neither unconfirmed nor revoked if the platform accepts this heartbeat.
    problems = [each for each in data["problems"] if each["kind"] not in ("unconfirmed", "revoked")]
    # Texts are cut to the protocol's limits, so that one long name cannot fail the heartbeat.
    for rows, key, length_max in (
        (data["machines"], "name", NAME_LENGTH_MAX),
        (problems, "message", SENTENCE_LENGTH_MAX),
        (data["activity"], "text", SENTENCE_LENGTH_MAX),
    ):
        for row in rows:
            row[key] = row[key][:length_max]
    for row in data["machines"]:
        journal = logs.journals.get(row["serial"])
        if journal and (people := people_status(journal.state.users)) != protocol.PeopleStatus():
            row["people"] = people
    more = {"waiting": groups[:GROUPS_MAX], "logs": heads}
    return data | {"problems": problems, "can_compare": True, "can_write_people": True} | more


async def run_platform_loops(app: App, perform: Perform) -> None:
    """Waits until the platform confirms the PC, and then runs the loops until cancelled."""
    async with open_link(app) as link, anyio.create_task_group() as tasks:
        passes = _PlatformLoops(link, perform)
        await passes.wait_for_confirmation()
        stall = VISIT_SECONDS_MAX + STALL_SECONDS
        tasks.start_soon(loop(app.logs, "commands", COMMANDS_SECONDS, passes.run_commands, stall))
        tasks.start_soon(loop(app.logs, "reporting in", HEARTBEAT_SECONDS, passes.beat))
        tasks.start_soon(loop(app.logs, "the machine list", LIST_SECONDS, passes.refresh))
        tasks.start_soon(loop(app.logs, "offering machines", OFFER_SECONDS, passes.offer))


class _PlatformLoops:
    """Does one pass of each of the platform loops."""

    def __init__(self, link: PlatformLink, perform: Perform) -> None:
        self._link, self._perform = link, perform
        self._app = link.app
        self._reporter = HeartbeatReporter(link)
        self._names = NameSender(link)
        self._offered: list[str] = []

    async def wait_for_confirmation(self) -> None:
        """Polls the platform until it has confirmed the PC, and then sends the first heartbeat.

        Unlike the loops, this starts with no random delay, as someone is waiting at a new PC.
        """
        app = self._app
        if app.system_log.state.pairing.standing == "confirmed":
            return
        while True:
            await guarded(app.logs, "the machine list", self.refresh, STALL_SECONDS)
            if app.system_log.state.pairing.standing == "confirmed":
                await guarded(app.logs, "reporting in", self.beat, STALL_SECONDS)
                app.sender.wake()
                return
            await anyio.sleep(jittered(app.logs, CONFIRMATION_SECONDS))

    async def run_commands(self) -> None:
        async def beat_and_names() -> None:
            await self._names.send((await self._reporter.beat()).names)

        beat = partial(self._attempt, "reporting in", beat_and_names)
        await self._attempt("commands", lambda: run_commands(self._link, self._perform, beat))

    async def beat(self) -> None:
        """Sends a heartbeat, and then refreshes, compares and sends names, as its answer asks."""

        async def beat_and_follow_up() -> None:
            answer, pairing_record = await self._reporter.beat(), self._app.pairing_record
            if pairing_record and answer.list_version != pairing_record.listing.version:
                await self.refresh()
            await compare(self._link, answer.compare)
            await self._names.send(answer.names)

        await self._attempt("reporting in", beat_and_follow_up)

    async def refresh(self) -> None:
        refresh = partial(refresh_list, self._link, import_settings_if_due)
        await self._attempt("the machine list", refresh)

    async def offer(self) -> None:
        """Offers a machine that was just added on this PC. A declined one waits for `refresh`."""
        app = self._app
        if not (app.pairing_record and app.sender.unlisted):
            return
        serials = [each.serial for each in platform_link.to_offer(app, app.pairing_record.listing)]
        if serials and serials != self._offered and not app.sender.remote.seconds_left():
            self._offered = serials
            await self.refresh()

    async def _attempt(self, subject: str, work: Task) -> None:
        """Runs `work`, and reports a refusal from the platform as a problem, or clears that."""
        # The link has logged any other failure, and a mistake in the settings is shown elsewhere.
        with suppress(Failure, UsageError):
            try:
                await work()
            except PlatformRefusal as refusal:
                await report(self._app.logs, f"{subject}, which is refused", refusal)
            else:
                await report(self._app.logs, f"{subject}, which is refused", None)
