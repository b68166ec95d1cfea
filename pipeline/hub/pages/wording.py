"""Words advice for the hub's pages, which have buttons where the command line has commands."""

import msgspec

from punchlog.events.problems import Message, Problem
from punchlog.events.protocol import Outcome

_ACCEPT = "When nothing more can be done, accept that on the machine's page"
_BRING_IN = "The machine's page can bring them in."
_SEE_WAITING = "See “Parked and held”."
_SEND_AGAIN = "“Send punches again” puts a deleted one back."

# By a remedy's code. A remedy that only someone at the PC can follow keeps its command.
WORDING = {
    # A page shows a new password or token apart, with a button that copies it.
    "hub_copy_secret": "",
    "hub_add_company": "Add one under Companies.",
    "hub_add_branch": "Add one on its company's page.",
    "hub_make_code": "Make a code for one under Pairing.",
    "hub_set_destination": "",
    "hub_list_episodes": "",
    "hub_list_reported": "",
    "hub_accept_gaps": _ACCEPT,
    "hub_accept_loss": "accept the loss on the machine's page",
    "hub_resend_deleted": _SEND_AGAIN,
    "hub_reconcile": "The company's page can check again, or keep them as they are.",
    "accept_gaps": f"{_ACCEPT}.",
    "name_column": "Choose it below.",
    "name_sheet": "To import one of them, save it as a file of its own.",
    "give_date_order": "Choose the order of its dates.",
    "swap_date_order": "so the {given} cannot come first. Choose the other order.",
    "give_month": "Choose its month.",
    "list_all_rows": "  and {number} more",
    "see_gaps": "",
    "cancel_changes": "The machine's “People and backup” can cancel it.",
    "back_up_machine": "Try it now under the machine's “People and backup”.",
    "hub_restore_machine": "The new machine's “People and backup” restores them.",
    "restore_or_forget": "The machine's “People and backup” restores them, or lets them go.",
    "clear_log": "Out of hours, clear its log under the machine's “People and backup”.",
    "finish_clearing": "The next read unlocks it.",
    "backfill_held": _BRING_IN,
    "see_people": "Say who is who under “People”.",
    "add_person": "“People” lists the staff, and can add someone.",
    "give_true_time": "Look at them again.",
    "see_parked": _SEE_WAITING,
    "see_held": _SEE_WAITING,
    "list_episodes": _SEE_WAITING,
    "mend_destination_or_see_held": "Mend the destination, or see “Parked and held”.",
    "resume_sending": "“Resume sending” does that.",
    "retry_parked": "try them again under “Parked and held”.",
    "doctor": "Press “Run doctor” on the PC's page.",
    "sync": "Press “Sync now” on the PC's page.",
    "sync_tries_now": "“Sync now” on the PC's page tries at once.",
    "search": "“Search the network” on the PC's page finds those near it.",
    "follow_machine": "“Find it” on the machine's page follows it.",
    "set_clock": "press “Set its clock” on the machine's page.",
    "check_host": "Check its address.",
    "give_comm_key": "Its comm key is under Comm. > PC Connection > Comm Key on the machine.",
    "back_up": "See “Backups”.",
    "turn_backups_on": "",
    "backfill": _BRING_IN,
    "backfill_from": _BRING_IN,
    "backfill_days": _BRING_IN,
    "backfill_history": _BRING_IN,
}


def outcome_lines(outcome: Outcome) -> list[Message]:
    """Returns a PC's answer to a command, as problems where the PC has sent their parts."""
    try:
        details = msgspec.convert(outcome.data.get("details", {}), dict[str, Problem])
    except msgspec.ValidationError:
        # A PC may send any JSON, and the lines can be shown without it.
        details = {}
    return [details.get(line, line) for line in outcome.lines]
