"""The requests that a person can make of the hub, from its pages or its commands.

Companies, branches, PCs and machines are named by id or by name.
"""

from typing import Any, Literal

from punchlog.events.protocol import Command
from punchlog.pipeline.machine_users.requests import MachinesRequest
from punchlog.pipeline.people.requests import StaffRequest
from punchlog.pipeline.runtime.requests import ActionRequest
from punchlog.stages.ingest.waiting import Selection
from punchlog.stages.timesheet.query import TimesheetQuery

AUDIT_LINES = 200


class SaveCompany(ActionRequest, frozen=True):
    name: str
    # The one to rename. Empty adds one.
    company: str = ""


class SetDestination(ActionRequest, frozen=True):
    company: str
    # As under [destination] in punchlog.toml. None keeps punches on the hub.
    table: dict[str, Any] | None
    # Punches from before this day that no destination has had stay on the hub.
    # Empty means no limit, and None means the day that was last given.
    first_day: str | None = None


class CheckDestination(ActionRequest, frozen=True):
    """Tests that the hub can reach a company's destination, and is let in."""

    company: str
    # A destination to try in place of the saved one, as in `SetDestination`. It is not saved.
    table: dict[str, Any] | None = None


class CompareDestination(ActionRequest, frozen=True):
    """Runs the daily read-back of a company's destination now."""

    company: str
    # Keep the destination's differences as they are.
    accept: bool = False


class SaveBranch(ActionRequest, frozen=True):
    name: str
    zone: str
    company: str = ""
    # The one to change. Empty adds one.
    branch: str = ""


class SaveMachine(ActionRequest, frozen=True):
    """Adds or changes a machine.

    `values` has the keys of a [[machine]] table, and path, pc, branch, mac, calls_from and shared.
    In a change, a key that is left out stays as it is.
    """

    values: dict[str, Any]
    # The one to change. Empty adds one.
    machine: str = ""


class ReplaceMachine(ActionRequest, frozen=True):
    """Replaces a machine. `values` has the new serial, and any other setting that differs."""

    machine: str
    values: dict[str, Any]


class RetireMachine(ActionRequest, frozen=True):
    machine: str


class Archive(ActionRequest, frozen=True):
    """Takes a company, a branch or a retired machine out of the lists. Nothing is deleted."""

    what: Literal["company", "branch", "machine"]
    name: str
    is_undone: bool = False


class AcceptLoss(ActionRequest, frozen=True):
    """Accepts that the hub has lost punches of a machine, and cannot get them back."""

    machine: str


class ImportFleet(ActionRequest, frozen=True):
    """Imports companies, branches and machines from a CSV file.

    The result's `data` has counts, and these lists: `new_companies` of names, `new_branches` of
    [company, branch, zone], and `new_machines` and `changed_machines` of [company, branch, name,
    serial].
    """

    data: bytes
    # The company to use if the file has no company column.
    company: str = ""
    dry_run: bool = False


class IssueCodes(ActionRequest, frozen=True):
    """Issues a pairing code for each of `branches`.

    If none is given, each branch of the company (or of the hub) that has no PC gets one.
    """

    branches: list[str]
    company: str = ""
    lasts_seconds: int = 0


class Confirm(ActionRequest, frozen=True):
    """Confirms a newly paired PC, which may replace another."""

    pc: str
    replaces: str = ""


class Revoke(ActionRequest, frozen=True):
    pc: str


class ClearFlags(ActionRequest, frozen=True):
    """Clears the warnings that a PC's logs went backwards or forked."""

    pc: str


class GiveCommand(ActionRequest, frozen=True):
    """Queues a command for a PC. The PC may be left out if the command names a machine.

    The hub fills in the command's `id` and `by`, and turns a `first_time` into its `shift`.
    """

    pc: str
    command: Command


class MoveWaiting(ActionRequest, frozen=True):
    """Queues or dismisses punches that are parked, held or dismissed on the hub itself."""

    company: str
    state: Literal["parked", "held", "dismissed"]
    selection: Selection
    dismiss: bool = False
    shift: int | Literal["suggested"] = 0
    first_time: str = ""
    force: bool = False
    # Send them before answering, and say whether the destination took them.
    awaits_sending: bool = False


class ResendOrBackfill(ActionRequest, frozen=True, tag="SendOn"):
    """Resends delivered punches to the destination, or asks a direct machine for older ones."""

    company: str
    what: Literal["resend", "backfill"]
    selection: Selection


class SaveAccount(ActionRequest, frozen=True):
    name: str
    # If this is empty, a password is generated and returned in the result.
    password: str = ""
    company: str = ""
    is_read_only: bool = False


class SetPassword(ActionRequest, frozen=True):
    name: str
    password: str = ""


class RemoveAccount(ActionRequest, frozen=True):
    name: str


class IssueToken(ActionRequest, frozen=True):
    name: str
    company: str
    # These two are as in `Token`.
    has_strict_times: bool = False
    has_raw_states: bool = False
    # Make a token of no company, which reads the whole hub's metrics and nothing else.
    is_for_metrics: bool = False


class RevokeToken(ActionRequest, frozen=True):
    name: str


class SetAlertWebhook(ActionRequest, frozen=True, tag="PointAlerts"):
    """Sets the webhook that alerts are posted to."""

    # Empty turns alerts off.
    url: str
    secret: str = ""


class Show(ActionRequest, frozen=True):
    """Asks for a list or a report. `of` names a company or, for a report on one PC, that PC."""

    what: str
    of: str = ""
    # For the audit trail: show the entries before this line.
    before: int = 0


class ListMissing(ActionRequest, frozen=True):
    """Asks what a company's days may lack. `selection.serial` is an exact serial, not a name."""

    company: str
    selection: Selection


class ListPunches(ActionRequest, frozen=True):
    """Asks for a `PunchFile`, from which the command line writes the CSV."""

    company: str
    selection: Selection
    branch: str = ""
    staff: str = ""


class ForCompany(ActionRequest, frozen=True):
    """Changes a company's staff list or attendance rules, or corrects one of its punches."""

    company: str
    request: StaffRequest


class ThroughPcs(ActionRequest, frozen=True):
    """Has PCs carry out a request about the people on their machines.

    For a write, they are asked only for its plan, and `GoAhead` follows. The staff list is left as
    it is. The result's `data` has the commands' `company` and `group`, and `commands` as [PC, id].
    """

    # It may be left out if the request names a machine.
    company: str
    request: MachinesRequest


class GoAhead(ActionRequest, frozen=True):
    """Has PCs write the plans of a group that a person was shown, which are named by their ids."""

    group: str
    shown: list[str]


class ShowGroup(ActionRequest, frozen=True):
    """Asks how a group's commands stand, as a list of `GroupPart` in `data["parts"]`."""

    group: str


class DescribeTimesheet(ActionRequest, frozen=True):
    """Asks for a `TimesheetSource`. `query.serial` may be a machine's name."""

    company: str
    branch: str
    query: TimesheetQuery


class FindCompany(ActionRequest, frozen=True):
    """Asks for the path of a company's data folder, as `data["folder"]`."""

    company: str
