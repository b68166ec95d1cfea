"""The takeover from an old agent: each step is an event, so a crash between two resumes rightly.

In the PC's log, `tool` is the path of an adopted Frappe sync tool's local_config.py. Left empty,
it means the installed agent, whose settings are a JSON file.
"""

from typing import ClassVar, Literal

from punchlog.events.facts import Days, Told
from punchlog.events.fleet import Change
from punchlog.events.handover_terms import Report, Wait
from punchlog.events.words import count

_WAITS = {
    "untrusted": "others could have written its settings file",
    "unreadable": "its files cannot be read",
    "no_id": "its settings give it no ID",
    "shared_id": "another PC has an old agent with the same ID",
    "unsupported": "it has the setting {setting}{on}, which punchlog does not have",
    "clears": "it clears the log of {serial}",
    "differs": "our setting {setting}{on} is not the same as its own",
    "not_adopted": "it has a machine that was not adopted",
    "no_serial": "one of its machines has no serial in its settings",
    "unread": "this PC has not read {serial}",
    "new": "this PC has not read {serial} for 30 minutes yet",
    "failing": "it can read {serial}, and this PC cannot",
    "no_platform": "it reports to a platform, and this PC is not paired with one",
    "unanswered": "the platform has not answered",
    "no_report": "it has sent no report",
    "old_report": "its last report is over 30 minutes old",
    "pending": "it still has punches to deliver",
    "no_service": "it is running, but not as its service",
    "stopping": "its service has been told to stop, and has not stopped yet",
    "service_refused": "the system would not stop or disable its service",
}


def wait_text(wait: Wait) -> str:
    on = f" for {wait.serial}" if wait.serial else ""
    return _WAITS[wait.kind].format(serial=wait.serial or "a machine", setting=wait.setting, on=on)


def agent_name(tool: str) -> str:
    return "Frappe's sync tool" if tool else "the old agent"


class OldAgentFound(Told, frozen=True):
    """A settings file of the installed agent. `id` is empty if it has none, or is not trusted."""

    id: str

    def told(self, name: str) -> str:
        return "Found an old agent on this PC"


class ToolAdopted(Told, frozen=True):
    """From here on, nothing is sent to Frappe or a platform until the handover is finished."""

    tool: str
    # Of the file as the person saw it.
    sha256: str
    # The destination's address.
    url: str
    logs: str
    service: str
    # The tool's label and address of each machine -> its serial, or "" if it was left out.
    serials: dict[str, str]
    by: str
    # The CSV file that the site replaces as the destination, if it does.
    csv: str = ""

    def told(self, name: str) -> str:
        machines = count(sum(map(bool, self.serials.values())), "machine")
        return f"Adopted Frappe's sync tool, with {machines}"


class OldSettingsCopied(Told, frozen=True):
    """Into punchlog.toml."""

    tool: str

    def told(self, name: str) -> str:
        return f"Copied the settings of {agent_name(self.tool)}"


class OldSettingsImported(Told, frozen=True):
    """The platform has taken them, now or, with `was_done`, before."""

    connector: str
    was_done: bool = False

    def told(self, name: str) -> str:
        if self.was_done:
            return "The platform had taken an old agent's settings from this PC already"
        return "Gave the platform the old agent's settings"


class HandoverWaiting(Told, frozen=True):
    """Logged when the reasons change."""

    PLAIN: ClassVar[str] = "waits"

    waits: list[Wait]
    tool: str = ""
    # An error's own text, for the person at the PC.
    detail: str = ""

    def told(self, name: str) -> str:
        return f"Left {agent_name(self.tool)} on: {'; '.join(map(wait_text, self.waits[:5]))}"


class RetirementAllowed(Told, frozen=True):
    PLAIN: ClassVar[str] = "watermarks"

    watermarks: dict[str, str]
    is_live: bool
    tool: str = ""

    def told(self, name: str) -> str:
        return f"Every machine of {agent_name(self.tool)} is covered, and it has nothing pending"


class OldAgentToldToStop(Told, frozen=True):
    """Logged before the stop, so that after a crash we know why its service is not running."""

    service: str
    tool: str = ""

    def told(self, name: str) -> str:
        return f"Told {agent_name(self.tool)} to stop"


class OldAgentStopped(Told, frozen=True):
    PLAIN: ClassVar[str] = "how"

    how: Literal["stopped", "not_running", "not_installed", "by_hand"]
    tool: str = ""
    by: str = ""

    def told(self, name: str) -> str:
        return {
            "stopped": "Stopped {}",
            "not_running": "Found {} quiet, and its service not running",
            "not_installed": "Found {} quiet, with no service",
            "by_hand": "Was told that {} has been turned off by hand",
        }[self.how].format(agent_name(self.tool))


class OldAgentDisabled(Told, frozen=True):
    """After this its service is never touched again."""

    service: str
    tool: str = ""

    def told(self, name: str) -> str:
        return f"Disabled the service of {agent_name(self.tool)}"


class HandoverFinished(Told, frozen=True):
    tool: str = ""
    told_platform: bool = False

    def told(self, name: str) -> str:
        told = ", and told the platform" if self.told_platform else ""
        return f"Took over from {agent_name(self.tool)}{told}"


class HandoverCancelled(Told, frozen=True):
    tool: str
    by: str

    def told(self, name: str) -> str:
        return f"Gave up taking over from {agent_name(self.tool)}"


class ToolSeenAgain(Told, frozen=True):
    """A retired tool is making rounds again, or has gone quiet again."""

    tool: str
    is_running: bool

    def told(self, name: str) -> str:
        if self.is_running:
            return "Frappe's sync tool is running again, and is left alone"
        return "Frappe's sync tool has stopped again"


# In a machine's log


class WatermarkCarried(Told, frozen=True):
    """History from the old agent's watermark on is ours to send. Times are the machine's."""

    PLAIN: ClassVar[str] = "reported since floor until skipped"

    # Empty if it had read nothing.
    reported: str
    # That, held between `floor` and our own time.
    since: str
    floor: str
    until: str
    # The first punch between these two is one that the Frappe tool passed over.
    skipped: tuple[str, str] | None = None

    @property
    def days(self) -> list[Days]:
        ranges = [(self.since, self.until), *([self.skipped] if self.skipped else [])]
        return [(first[:10], last[:10]) for first, last in ranges]

    @property
    def is_cut_short(self) -> bool:
        return "" < self.reported < self.since

    def told(self, name: str) -> str:
        text = f"Took over reading {name} from {self.since.replace('T', ' ')}"
        if self.is_cut_short:
            return f"{text}; the old agent had read only to {self.reported.replace('T', ' ')}"
        return text


class PunchesRecovered(Told, frozen=True):
    """From the Frappe tool's dump and its log of refusals."""

    new: int

    def told(self, name: str) -> str:
        return f"Recovered {count(self.new)} of {name} that Frappe's sync tool had not delivered"


# On the hub


class OldSettingsTaken(Change, frozen=True):
    """A connector's one import. It is saved in one write with the rows that it changed."""

    connector: str
    name: str
    entries: int
    changed: int

    def told(self, name: str) -> str:
        return (
            f"Took the old agent's settings from the PC {self.name}: "
            f"{count(self.entries, 'machine')} listed, and {self.changed} changed"
        )


class OldAgentNamed(Change, frozen=True):
    connector: str
    name: str
    agent: str
    # Stands for its ID and its token. Empty for one that sends no reports.
    digest: str

    def told(self, name: str) -> str:
        return f"The PC {self.name} has the old agent {self.agent}"


class OldAgentReplaced(Change, frozen=True):
    connector: str
    name: str
    agent: str

    def told(self, name: str) -> str:
        return f"The old agent {self.agent} was stopped, and is replaced by the PC {self.name}"


class OldAgentReported(Told, frozen=True):
    """In the hub's log of the PC that it runs on."""

    PLAIN: ClassVar[str] = "report"
    IS_ACTIVITY: ClassVar[bool] = False

    agent: str
    report: Report

    def told(self, name: str) -> str:
        return f"The old agent reported, with {count(self.report.pending)} pending"
