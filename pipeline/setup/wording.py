"""Words problems for the setup window: a remedy becomes a button.

For example, the remedy "follow_machine" is "“Find it” follows it.", with that button.
"""

from punchlog.events.problems import Message, advise, as_problem
from punchlog.pipeline.pages.context import PageMessage, machine_of_people_remedy

# The page's name for each button, and its label.
BUTTONS = {
    "add": "Add a machine",
    "backup": "People and backup",
    "backups": "Backups",
    "change": "Change",
    "changes": "See the changes",
    "clear-log": "Clear its log",
    "destination": "Change destination",
    "differences": "See the differences",
    "doctor": "Check for problems",
    "find": "Find it",
    "gaps": "See the gaps",
    "import": "Import a USB file",
    "older": "Bring in older punches",
    "pair": "Enter a code",
    "people": "People",
    "proxy": "Proxy",
    "punches": "Find a punch",
    "read-all": "Read all now",
    "replace": "Use the new machine",
    "resend": "Send them here too",
    "restore-people": "Restore the people",
    "retry": "Try them again",
    "search-further": "Search further",
    "service": "Keep it running",
    "set-clock": "Set its clock",
    "waiting": "Review",
}
_CHECK_ADDRESSES = "Check the server's address, any proxy's, and that this PC is online."
# A remedy's code -> its wording here, and then its buttons. The wording is empty where the button
# says it all, and None where the command line's is kept.
REMEDIES: dict[str, tuple[str | None, *tuple[str, ...]]] = {
    "add_machine": ("Add one with “Add a machine”.", "add"),
    "see_add_machine": ("", "add"),
    "add_caller": ("If it is yours, choose “Add a machine”.", "add"),
    "give_serial": ("Enter {label}.",),
    "give_serial_not_address": (
        "If it only pushes, leave its address out, and give its serial number from its label.",
    ),
    "give_comm_key": ("Enter the number under Comm. > PC Connection > Comm Key on the machine.",),
    "check_host": ("Check the address.",),
    "use_https": ("Check its port, or add it by address, with a secure connection.",),
    "search": ("“Add a machine” finds those on this network.", "add"),
    "search_further": ("“Search further” looks one router away.", "search-further"),
    "follow_machine": ("“Find it” follows it.", "find"),
    "replace_machine": (
        "If it took that one's place, choose “Use the new machine”; otherwise correct the host.",
        "replace",
    ),
    "replace_or_trust_card": (
        "If another machine took that one's place, choose “Use the new machine”. If it is the same "
        "one, connected in another way, choose “Find it”.",
        "replace",
        "find",
    ),
    "sync": ("", "read-all"),
    "sync_waits_longer": ("Choose “Read all now”, which waits longer.", "read-all"),
    "empty_machine_log": (
        "Choose “Bring in older punches” if you need its older punches. As soon as “Read all now” "
        "has read it, delete its old attendance records in its menu.",
        "older",
        "read-all",
    ),
    "finish_clearing": ("The next read unlocks it.", "read-all"),
    "look_up_kind": ("",),
    "set_clock": ("choose “Set its clock”.", "set-clock"),
    "correct_zone": ("{correct} its time zone, or if that is right,",),
    "compare_clock": ("Compare it with a phone's.",),
    "backfill": ("", "older"),
    "backfill_count": ("“Bring in older punches” would bring {punches}.", "older"),
    "backfill_held": ("", "older"),
    "backfill_from": ("", "older"),
    "backfill_days": ("", "older"),
    "first_day_after_last": ("The first day, {first}, is after the last, {last}.",),
    "first_day_after_today": ("The first day, {first}, is after today, {last}.",),
    "import_file": ("", "import"),
    "name_column": ("Choose it below.",),
    "name_time_columns": ("Choose it below.",),
    "name_accepted_codes": ("Choose below which rows are punches.",),
    "name_sheet": ("To import one of them, save it as a file of its own.",),
    "import_again": ("Undo those first, and import them again afterwards.",),
    "see_original_times": ("“Find a punch” shows each stamp.", "punches"),
    "mend_destination_or_see_held": (
        "Mend the destination, or review the held punches.",
        "waiting",
    ),
    "give_date_order": ("Choose the order of its dates.",),
    "give_month": ("Choose its month.",),
    "swap_date_order": ("so the {given} cannot come first. Choose the other order.",),
    "skip_doubles": ("If it is from {machine}, choose to record only the rest.",),
    "list_all_rows": ("  and {number} more",),
    "see_people": ("Say who is who under “People”.", "people"),
    "add_person": ("“People” lists the staff, and can add someone.", "people"),
    "cancel_changes": ("“See the changes” can cancel it.", "changes"),
    "back_up_machine": ("Try it now under “People and backup”.", "backup"),
    "restore_machine": ("“Restore the people” writes them to the new one.", "restore-people"),
    "restore_or_forget": (
        "“Restore the people” puts them back. If they were deleted on purpose, let them go under "
        "“People and backup”.",
        "restore-people",
        "backup",
    ),
    "clear_log": (
        "Out of hours, choose “Clear its log”. It first keeps a copy of every record.",
        "clear-log",
    ),
    "see_held": ("", "waiting"),
    "dismiss_doubles": ("Choose “Review”, and dismiss them.", "waiting"),
    "see_parked": ("", "waiting"),
    "see_gaps": ("", "gaps"),
    "accept_gaps": ("", "gaps"),
    "resume_sending": ("“Try them again” does that.", "retry"),
    "retry_parked": ("choose “Try them again”.", "retry"),
    "retry_expired": ("Once the cause is mended, “Try them again” sends them.", "retry"),
    "give_true_time": ("Look at them again.",),
    "create_folder": (
        "Create its folder, or choose another file; punches wait till then.",
        "destination",
    ),
    "allow_writing": ("Give this user the right to, or choose another file.", "destination"),
    "sync_tries_now": ("", "read-all"),
    "sync_writes_file": (
        "“Read all now” writes {path} again, with every punch that was sent to it.",
        "read-all",
    ),
    "resend": ("", "resend"),
    "resend_deleted": ("“Send them here too” puts a deleted one back.", "resend"),
    "reconcile": ("", "differences"),
    "set_proxy": ("If the office has a proxy, give it to “Proxy”.", "proxy"),
    "set_proxy_with_user": (
        "Ask whoever runs this network for its address and a user, and give them to “Proxy”.",
        "proxy",
    ),
    "set_proxy_user": ("then choose “Proxy”.", "proxy"),
    "set_proxy_again": ("Set it again with “Proxy”, or turn it off there.", "proxy"),
    "set_same_proxy": ("to do the same, choose “Proxy”.", "proxy"),
    "turn_proxy_off": ("Away from its network, turn it off.",),
    "pair_or_unpair": (
        "Get a new code and choose “Enter a code”, or “Change destination”.",
        "pair",
        "destination",
    ),
    "pair_again": (
        "Pair it again with “Enter a code”, and have it confirmed as replacing the PC that it was.",
        "pair",
    ),
    "run": ("", "service"),
    "start_stopped": ("",),
    "start_service": ("", "service"),
    "install_service": ("“Keep it running” keeps it running.", "service"),
    "install_firewall_rule": ("As an administrator, choose “Keep it running”.", "service"),
    "refresh_cache": ("“Read all now” brings their cache up to date.", "read-all"),
    "back_up": ("", "backups"),
    "turn_backups_on": ("",),
    "restore_over": ("To replace them, tick the box, and choose the file again.",),
    "doctor": ("", "doctor"),
    "doctor_again": ("Check again when {when}.",),
    "restart_and_doctor": ("Restart the PC, then check again.",),
    "check_folder_or_sync": ("Add a machine first.",),
    # Failures from a log, by their kind. Any other is shown as it was stored.
    "reading_wrong_password": ("It did not accept its password or comm key.",),
    "reading_wrong_serial": (
        "If another machine took its place, choose “Use the new machine”. If it has moved, or is "
        "connected in another way, choose “Find it”.",
        "replace",
        "find",
    ),
    "reading_store_full": ("Mend the destination, or review the held punches.", "waiting"),
    "sending_connect_timeout": (
        "The server did not answer in time. Check that this PC is online. If the office has a "
        "proxy, give it to “Proxy”.",
        "proxy",
    ),
    "sending_dns": (f"The server's name could not be looked up. {_CHECK_ADDRESSES}",),
    "sending_connect_refused": (f"The connection was refused. {_CHECK_ADDRESSES}",),
    "sending_connect_reset": (
        "The connection was cut. If this goes on, check the firewall, the antivirus and any proxy.",
    ),
    "sending_proxy_auth": (
        "Ask whoever runs this network for the proxy's address, user and password, and give them "
        "to “Proxy”.",
        "proxy",
    ),
    # The stored text of these two names the file or the check-in, which the person needs.
    "sending_file_busy": (None, "destination"),
}
_WORDING = {code: text for code, (text, *_) in REMEDIES.items() if text is not None}
# In place of the note from the doctor, whose summary names a command.
NO_SERVICE = advise(
    "The service is not running, so only “Read all now” reads the machines.", "install_service"
)
_MENDED_BY_A_CHANGE = ("wrong_password", "wrong_zone")


def page_message(message: Message, machine: str = "") -> PageMessage:
    """Words a message for the page, with a button for each remedy that has one."""
    problem = as_problem(message)
    known = [REMEDIES[each.code] for each in problem.remedies if each.code in REMEDIES]
    buttons = {name: BUTTONS[name] for _, *names in known for name in names}
    machine = machine_of_people_remedy(problem) or machine
    return PageMessage(str(problem.reworded(_WORDING)), list(buttons.items()), machine)


def finding_message(kind: str, message: Message, machine: str, *, is_paired: bool) -> PageMessage:
    """Words a finding of `status` or `doctor`. One that a setting fixes gets a button too."""
    shown = page_message(message, machine)
    if kind in _MENDED_BY_A_CHANGE and not is_paired:
        shown.buttons.append(("change", BUTTONS["change"]))
    return shown
