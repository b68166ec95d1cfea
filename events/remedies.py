"""The command line's wording of each remedy, by its code.

Below the front ends, no other module names a command or an option. A front end that has its own
words for a remedy lists them under the same code, and may use the same values.
"""

REMEDIES = {
    # Adding and reading machines.
    "add_machine": "Add one with `punchlog machine add`.",
    "see_add_machine": "See `punchlog machine add`.",
    "add_caller": "If it is yours, run `punchlog machine add {sender} --brand {brand}`.",
    "give_serial": "Give {label} with --serial.",
    "give_serial_not_address": (
        "If it only pushes, leave its address out, and give --serial from its label."
    ),
    "give_comm_key": (
        "Set `password` to the number under Comm. > PC Connection > Comm Key on the machine."
    ),
    "check_host": "Check `host`.",
    "use_https": "Check its port, or set https = true.",
    "search": "`punchlog search` finds those on this network.",
    "search_further": "`punchlog search --further` looks one router away.",
    "follow_machine": "`punchlog machine find {serial}` follows it.",
    "replace_machine": (
        "If it took that one's place, run `punchlog machine replace`; otherwise correct the host."
    ),
    "replace_or_trust_card": (
        "If another machine took that one's place, run `punchlog machine replace`. If it is the "
        "same one, connected in another way, run `punchlog machine find {serial} --new-card`."
    ),
    "sync": "Run `punchlog sync`.",
    "sync_waits_longer": "Run `punchlog sync`, which waits longer.",
    "clear_log": (
        "Out of hours, run `punchlog machine clear-log {serial}`. It first keeps a copy of every "
        "record."
    ),
    "finish_clearing": "The next read unlocks it: run `punchlog sync`.",
    "empty_machine_log": (
        "Run `punchlog backfill` if you need its older punches. As soon as `punchlog sync` has "
        "read it, delete its old attendance records in its menu."
    ),
    "free_relay_port": (
        "Stop the program that holds the port, or correct [relays] in punchlog.toml."
    ),
    "look_up_kind": "({kind})",
    # Clocks.
    "set_clock": "run `punchlog machine set-clock`.",
    "correct_zone": "{correct} the zone in punchlog.toml, or if that is right,",
    "compare_clock": "Compare it with a phone's. It says {time} UTC.",
    "see_original_times": "`punchlog punches --format csv` shows each stamp as original_time.",
    # Older punches, and USB files.
    "backfill": "`punchlog backfill` would bring them in.",
    "backfill_count": "`punchlog backfill` would bring {punches}.",
    "backfill_held": "`punchlog backfill` would release them.",
    "backfill_from": "`punchlog backfill {serial} --from {first}` would bring them in.",
    "backfill_days": "Run `punchlog backfill {serial} --from {first} --to {last}`.",
    "backfill_punch": "`punchlog backfill {serial} --from {day} --to {day}` sends it.",
    "backfill_day": "`punchlog backfill {serial} --from {day} --to {day}` brings that in.",
    "backfill_history": "`punchlog backfill {serial} --from DATE` brings that in.",
    "first_day_after_last": "--from {first} is after --to {last}.",
    "first_day_after_today": "--from {first} is after today, {last}.",
    "import_file": "Use `punchlog import`.",
    "name_column": "Name it with --columns {role}=NUMBER.",
    "name_time_columns": (
        "Name it with --columns time=NUMBER, or if each is a punch, with time=NUMBER+NUMBER."
    ),
    "name_accepted_codes": (
        "Name the values that mean a punch with --columns accepted={column}:VALUE, joining several "
        "with +. If every row is a punch, give accepted=all."
    ),
    "name_sheet": "To import one, add --columns sheet=NAME.",
    "import_again": "Take those back first with --undo, and import them again afterwards.",
    "give_date_order": "Add --day-first or --month-first.",
    "give_month": "Give the month with --month YYYY-MM.",
    "swap_date_order": "so --{given}-first cannot be right. Use --{right}-first.",
    "skip_doubles": "If it is from {machine}, add --skip-doubles to record only the rest.",
    "list_all_rows": "  and {number} more; --json lists them all",
    # Punches that wait for a person.
    "see_people": (
        "If they are one person, run `punchlog people merge {other} {one}`. If not, give one of "
        "them another number with `punchlog people change {other} --number NUMBER`. If the number "
        "has passed on, give the leaver's --left and the joiner's --joined in the same way."
    ),
    "add_person": "`punchlog people list` shows the staff, and `punchlog people add` adds one.",
    "cancel_changes": "`punchlog machine cancel-changes {serial}` drops it.",
    "remove_leavers": (
        "Run `punchlog people remove NUMBER --machines-only --machine {serial}` for each."
    ),
    "back_up_machine": "Run `punchlog machine backup {serial}`.",
    "restore_machine": "`punchlog machine restore {serial}` writes them to the new one.",
    "hub_restore_machine": "`punchlog hub machine restore {serial}` writes them to the new one.",
    "restore_or_forget": (
        "`punchlog machine restore {serial}` puts them back. If they were deleted on purpose, run "
        "`punchlog machine backup {serial} --forget-lost`."
    ),
    "see_held": "See `punchlog held`.",
    "dismiss_doubles": (
        "Dismiss them with `punchlog held --dismiss --machine {serial} --episode {episode}`."
    ),
    "see_parked": "See `punchlog parked`.",
    "see_gaps": "See `punchlog gaps`.",
    "accept_gaps": "When nothing more can be done: `punchlog gaps --accept`.",
    "mend_destination_or_see_held": "Mend the destination, or see `punchlog held`.",
    "resume_sending": "`punchlog parked --retry` does that.",
    "retry_parked": "run `punchlog parked --retry`.",
    "retry_expired": "Once the cause is mended, `punchlog parked --retry` sends them.",
    "restore_dismissed": "`punchlog dismissed --restore` puts it back.",
    "give_true_time": (
        "Give its true time with --first-time or, if that date is really right, add --force."
    ),
    "choose_episode": "--machine {serial} --episode {episode}",
    "list_episodes": "`punchlog held` lists them.",
    # Sending, and comparing the destination with the log.
    "tried_again": "It will be tried again.",
    "fix_file": "{fix}; punches wait till then.",
    "create_folder": (
        "Create its folder, or change the path in punchlog.toml; punches wait till then."
    ),
    "allow_writing": "Give this user the right to, or change the path in punchlog.toml.",
    "move_file_away": "Move it away, and punchlog writes a new one with every punch.",
    "sync_sends": "The service, or `punchlog sync`, will send it.",
    "sync_tries_now": "`punchlog sync` tries now.",
    "sync_writes_file": (
        "`punchlog sync` writes {path} again, with every punch that was sent to it."
    ),
    "resend": "`punchlog resend --from DATE` sends them again.",
    "resend_deleted": "`punchlog resend --from DATE` puts a deleted one back.",
    "reconcile": (
        "`punchlog reconcile --from {first} --to {last}` checks again and lists them, and with "
        "--accept keeps them as they are."
    ),
    "fix_differences": "`punchlog reconcile --fix` mends what is missing or doubled.",
    "fix_log": "`punchlog reconcile --fix` brings in what the log lacks.",
    "fix_check_ins": (
        "`punchlog reconcile --fix` puts a missing check-in back once, and "
        "`punchlog resend --from DATE` at any time."
    ),
    "delete_wrong_rows": "If they are wrong, delete them; --fix then writes the right ones.",
    "accept_differences": "--accept keeps what someone changed on purpose as it is.",
    "trace": "`punchlog trace` shows what it acknowledged.",
    # The proxy, and pairing.
    "set_proxy": "If the office has a proxy, give it to `punchlog proxy set`.",
    "set_proxy_with_user": (
        "Ask whoever runs this network for its address and a user, and give them to "
        "`punchlog proxy set`."
    ),
    "set_proxy_user": "then run `punchlog proxy set {address} --user NAME`.",
    "set_proxy_again": "Set it again with `punchlog proxy set`, or run `punchlog proxy direct`.",
    "set_same_proxy": "to do the same, run `punchlog proxy set {address}`.",
    "turn_proxy_off": "Away from its network, run `punchlog proxy direct`.",
    "pair_or_unpair": "Get a new code and run `punchlog pair`, or `punchlog unpair`.",
    "pair_again": (
        "Pair it again with `punchlog pair`, and have it confirmed as replacing the PC that it was."
    ),
    "give_heads_file": "{path} is not a file from `punchlog hub pc heads`.",
    # The service, its folder, and the doctor.
    "run": "Start `punchlog run`.",
    "start_stopped": "Start it with `punchlog run`.",
    "run_from_init": "Have its own init start `punchlog run`.",
    "start_service": "Run `punchlog service start` as an administrator.",
    "install_service": "`punchlog service install` keeps it running; `punchlog run` runs it here.",
    "install_firewall_rule": "As an administrator, run `punchlog service install`.",
    "only_sync_reads": "so only `punchlog sync` reads the machines",
    "name_own_folder": "Or name a folder of your own with --data.",
    "accept_folder": (
        "Check the settings in it, then run `punchlog service install --accept-folder`, or choose "
        "another with --data."
    ),
    "copy_folder": 'If it is yours: punchlog service install --copy-from "{folder}"',
    "use_hub_commands": "Change it with `punchlog hub` commands.",
    "refresh_cache": "`punchlog sync` brings their cache up to date.",
    "remake_cache": (
        "The service, or `punchlog sync`, makes it again; if this keeps showing, first delete "
        "{cache}."
    ),
    "doctor": "Run `punchlog doctor`.",
    "doctor_again": "Run doctor again when {when}.",
    "restart_and_doctor": "Restart the PC, then run doctor again.",
    # Exports.
    "check_folder_or_sync": "Check --data, or run `punchlog sync`.",
    "ask_for_export": "Ask for a zip made by `punchlog export`.",
    "give_export_key": (
        "--key is neither a whole fingerprint (64 hex digits) nor a public key that can be read. "
        "Give the fingerprint that `punchlog export` printed, or a key.pem that you trust."
    ),
    "verify_log": (
        "`punchlog verify` names them. On the office's PC, `punchlog reconcile` shows whether a "
        "punch went with them."
    ),
    # Handovers.
    "see_handover": "`punchlog handover` says more.",
    "doctor_says_why": "`punchlog doctor` says why.",
    "finish_by_hand": "turn it off by hand, and run `punchlog handover finish`.",
    "pair_first": "Pair it with `punchlog pair`, or",
    "adopt_again": "Run `punchlog handover adopt` again.",
    "cancel_handover": "To keep the tool instead, run `punchlog handover cancel`.",
    "remove_machines": "with `punchlog machine remove`.",
    "leave_out_some": "--without must name some, not all, of these: {labels}.",
    "leave_out_gone": 'If it is gone for good, add --without "{label}".',
    "leave_out_one": "Leave one out with --without.",
    "name_tools_service": "--service must name the tool's service, not punchlog's own.",
    "name_service": (
        "If it has another name, give that with --service. If not, `punchlog handover` will say "
        "when to turn the tool off by hand."
    ),
    "give_tool_logs": "Search this PC for its status.json, and give that folder with --logs.",
    "site_address_option": "--url",
    "give_site_address": "Give the site's https address with --url.",
    "resolve_parked_later": "After the handover, retry or dismiss those with `punchlog parked`.",
    # Backups.
    "back_up": "`punchlog backup --now` tries at once.",
    "turn_backups_on": "`punchlog backup --daily FOLDER` turns them on.",
    "restore_over": "With --replace, they are set aside and the backup takes their place.",
    # Updates.
    "see_update": "`punchlog update` says more.",
    "mend_before_update": "First mend what `punchlog status` shows.",
    "give_update_address": "--url must be an https address within {domain}.",
    # The hub.
    "hub_add_company": "Add one with `punchlog hub company add NAME`.",
    "hub_add_branch": "Add one with `punchlog hub branch add NAME --zone ZONE`.",
    "hub_make_code": "Make a code for one with `punchlog hub code`.",
    "hub_set_destination": "For another place, use `punchlog hub company destination`.",
    "hub_accept_gaps": "When nothing more can be done: `punchlog hub machine accept-loss`",
    "hub_accept_loss": "accept the loss with `punchlog hub machine accept-loss`",
    "hub_resend_deleted": "`punchlog hub queue resend --from DATE` puts a deleted one back.",
    "hub_reconcile": (
        "`punchlog hub company reconcile` checks again and lists them, and with --accept keeps "
        "them as they are."
    ),
    "hub_list_episodes": "`punchlog hub waiting` lists them.",
    "hub_list_reported": "`punchlog hub waiting` lists those that it has reported.",
    "hub_leave_out_days": "--first-time is that of a whole episode. Leave out --from and --to.",
    "hub_new_password": "For a new password: punchlog hub account password {name}",
    "hub_copy_secret": "{secret}",
    "hub_give_certificate": "--key needs --cert.",
    "hub_check_certificate": (
        "--cert and --key must be a PEM certificate and its own key, with no password on it."
    ),
    "hub_use_https": "Give --cert and --key, or name the proxy that does HTTPS with --proxy.",
    "hub_give_address": "Behind a proxy, give the address that people use with --url.",
    "hub_choose_port": "Choose another with --host and --port.",
}
