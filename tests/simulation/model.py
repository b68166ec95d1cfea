"""What must hold at each step, worked out from what the machines and payroll saw.

`truth` has the rule that is checked at the end.
"""

import csv
import io
from collections import Counter, defaultdict
from dataclasses import dataclass

from punchlog.events import facts
from tests.simulation.truth import Truth, require

# A read that began this long before it was logged may not have seen a punch.
READ_SECONDS_MAX = 600


def key_of_record(record):
    return record.staff, record.time.isoformat()


def key_of_sent(punch):
    return punch["staff"], (punch.get("original_time") or punch["time"])[:19]


def key_of_punch(punch):
    return punch.staff, punch.original_time or punch.time


def name_of_punch(punch):
    return *key_of_punch(punch), punch.status, punch.occurrence


def csv_rows(data):
    return list(csv.DictReader(io.StringIO(data.decode())))


@dataclass
class Acceptance:
    at: float
    # Whether punchlog may have had no way of knowing.
    is_ack_lost: bool


class Model:
    """Follows each punch from its machine, through the log, to payroll."""

    def __init__(self, clock):
        self._clock = clock
        self.truth = Truth()
        self.backfilled = set()
        # Punches that are not yet in the ledger, and when they were made.
        self.owed = defaultdict(dict)
        self.recorded = defaultdict(set)
        # By id. Payroll keeps the first punch that has an id.
        self.accepted = defaultdict(dict)
        self.at_payroll = defaultdict(dict)
        self.refused = defaultdict(set)
        self._last_accepted = {}
        self._bodies = {}
        self.disk_failed_at = -1.0

    def punched(self, machine, record, made):
        key = key_of_record(record)
        self.truth.made[machine.serial][key].append(made)
        if not made.is_history and len(self.truth.made[machine.serial][key]) == 1:
            self.owed[machine.serial][key] = self._clock.monotonic()

    def called(self, call, answer, *, is_too_slow):
        serial, batch_id = call.data["machine"]["serial"], call.headers["webhook-id"]
        require(self._bodies.setdefault(batch_id, call.body) == call.body, "a batch changed")
        require(len(call.punches) <= 200, "a batch is too large")
        if answer.status == 422 and len(call.punches) == 1:
            self.refused[serial].add(key_of_sent(call.punches[0]))
        if answer.status != 200 or answer.body:
            return
        acceptance = Acceptance(self._clock.monotonic(), answer.is_lost or is_too_slow)
        self._last_accepted[serial] = acceptance
        for punch in call.punches:
            key = key_of_sent(punch)
            self.check_sendable(serial, key, punch["time"])
            if earlier := self.accepted[serial].get(punch["id"]):
                require(earlier.is_ack_lost, f"{key} was resent, yet it had been acknowledged")
            self.accepted[serial][punch["id"]] = acceptance
            self.at_payroll[serial].setdefault(punch["id"], punch)

    def check_sendable(self, serial, key, time):
        made = self.truth.made[serial].get(key)
        require(made, f"{key} was sent, and nobody made it")
        require(time > "2010", f"{key} was sent with the date of a reset clock")
        is_unasked = all(each.is_history for each in made) and serial not in self.backfilled
        require(not is_unasked, f"{key} is history, and nobody asked for it")

    def process_ended(self, answer_seconds):
        """An answer that was on its way, or that the disk could not take, went with it."""
        for acceptance in self._last_accepted.values():
            is_recent = self._clock.monotonic() - acceptance.at <= answer_seconds
            acceptance.is_ack_lost |= is_recent or self.disk_failed_at >= acceptance.at

    def log_went_back(self, serial):
        """After a restore, any punch may rightly be recorded and sent again."""
        self.recorded[serial].clear()
        self.acknowledgements_lost(serial)

    def acknowledgements_lost(self, serial):
        for acceptance in self.accepted[serial].values():
            acceptance.is_ack_lost = True

    def process_began(self, serial, punches):
        names = Counter(map(name_of_punch, punches))
        require(max(names.values(), default=1) == 1, "a punch is in the ledger twice")
        gone = self.recorded[serial] - names.keys()
        require(not gone, f"punches that had been recorded are gone: {sorted(gone)[:3]}")
        self._note_recorded(serial, names)

    def logged(self, machine, state, events, sends_to_webhook):
        serial, counts = machine.serial, state.ledger.counts()
        for event in events:
            if isinstance(event, facts.PunchesRecorded):
                names = set(map(name_of_punch, event.punches))
                require(not names & self.recorded[serial], "a punch was recorded again")
                is_made = all(name[:2] in self.truth.made[serial] for name in names)
                require(is_made, "a punch was invented")
                self._note_recorded(serial, names)
        total = sum(counts.values())
        require(total == state.ledger.recorded == len(self.recorded[serial]), "conservation broke")
        if sends_to_webhook:
            is_honest = counts["delivered"] <= len(self.accepted[serial])
            require(is_honest, "more is called delivered than payroll has accepted")
        if any(isinstance(e, facts.MachineRead) and e.path == "read" for e in events):
            self.check_nothing_owed(machine, self._clock.monotonic() - READ_SECONDS_MAX)

    def _note_recorded(self, serial, names):
        self.recorded[serial].update(names)
        for name in names:
            self.owed[serial].pop(name[:2], None)

    def check_nothing_owed(self, machine, made_before):
        owed = self.owed[machine.serial]
        if due := [key for key, at in owed.items() if at < made_before]:
            missed = set(due) & set(map(key_of_record, machine.records))
            require(
                not missed, f"{machine.serial} holds punches that were missed: {sorted(missed)[:3]}"
            )
            for key in due:
                del owed[key]

    def check_settled(self, serial, rows):
        require(all(state != "queued" for _, state in rows), f"{serial} still has some queued")
        parked = {key_of_punch(punch) for punch, state in rows if state == "parked"}
        require(parked <= self.refused[serial], "a punch was parked unrefused")

    def take_rows(self, rows):
        """For an office whose payroll is not the webhook."""
        for row in rows:
            self.check_sendable(row["machine"], key_of_sent(row), row["time"])
            require(row["id"] not in self.at_payroll[row["machine"]], "payroll has a row twice")
            self.at_payroll[row["machine"]][row["id"]] = row

    def arrived(self, serial):
        return [(key_of_sent(p), p["id"], p["time"]) for p in self.at_payroll[serial].values()]
