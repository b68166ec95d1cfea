"""What must hold, worked out from what the machines and payroll saw, and not from punchlog."""

import csv
import io
from collections import Counter, defaultdict
from dataclasses import dataclass

from punchlog.events import facts

# A read that began this long before it was logged may not have seen a punch.
READ_SECONDS_MAX = 600


class Broken(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Broken(message)


def key_of_record(record):
    return record.staff, record.time.isoformat()


def key_of_sent(punch):
    return punch["staff"], punch.get("original_time", punch["time"])[:19]


def key_of_punch(punch):
    return punch.staff, punch.original_time or punch.time


@dataclass
class Acceptance:
    batch_id: str
    at: float
    # Whether punchlog may have had no way of knowing.
    is_ack_lost: bool


class Model:
    """A punch is a staff number and a time here: the office never makes two that share both."""

    def __init__(self, clock):
        self._clock = clock
        self.made = defaultdict(dict)
        self.history = defaultdict(set)
        self.backfilled = set()
        self.started = set()
        self.since_start = defaultdict(set)
        # Punches made since the start that are not yet in the ledger, and when they were made.
        self.owed = defaultdict(dict)
        self.recorded = defaultdict(set)
        self.accepted = defaultdict(dict)
        self.refused = defaultdict(set)
        self._last_accepted = {}
        self._bodies = {}
        self.disk_failed_at = -1.0

    def punched(self, machine, record):
        key = key_of_record(record)
        self.made[machine.serial][key] = record
        if machine.serial in self.started and key not in self.recorded[machine.serial]:
            self.since_start[machine.serial].add(key)
            self.owed[machine.serial][key] = self._clock.monotonic()

    def called(self, call, answer):
        serial, batch_id = call.data["machine"]["serial"], call.headers["webhook-id"]
        require(self._bodies.setdefault(batch_id, call.body) == call.body, "a batch changed")
        require(len(call.punches) <= 200, "a batch is too large")
        keys = list(map(key_of_sent, call.punches))
        if answer.status == 422 and len(keys) == 1:
            self.refused[serial].update(keys)
        if answer.status != 200 or answer.body:
            return
        acceptance = Acceptance(batch_id, self._clock.monotonic(), answer.is_lost)
        self._last_accepted[serial] = acceptance
        for key, punch in zip(keys, call.punches, strict=True):
            self._check_sendable(serial, key, punch["time"])
            if earlier := self.accepted[serial].get(key):
                require(earlier.is_ack_lost, f"{key} was resent, yet it had been acknowledged")
            self.accepted[serial][key] = acceptance

    def _check_sendable(self, serial, key, time):
        require(key in self.made[serial], f"{key} was sent, and nobody made it")
        require(time > "2010", f"{key} was sent with the date of a reset clock")
        is_unasked = key in self.history[serial] and serial not in self.backfilled
        require(not is_unasked, f"{key} is history, and nobody asked for it")

    def process_ended(self, answer_seconds):
        """An answer that was on its way, or that the disk could not take, went with it."""
        for acceptance in self._last_accepted.values():
            is_recent = self._clock.monotonic() - acceptance.at <= answer_seconds
            acceptance.is_ack_lost |= is_recent or self.disk_failed_at >= acceptance.at

    def process_began(self, serial, rows):
        keys = Counter(key_of_punch(punch) for punch, _ in rows)
        require(max(keys.values(), default=1) == 1, "a punch is in the ledger twice")
        gone = self.recorded[serial] - keys.keys()
        require(not gone, f"punches that had been recorded are gone: {sorted(gone)[:3]}")
        self._note_recorded(serial, keys)

    def logged(self, machine, state, events, has_webhook):
        serial, counts = machine.serial, state.ledger.counts()
        for event in events:
            if isinstance(event, facts.PunchesRecorded):
                keys = set(map(key_of_punch, event.punches))
                require(not keys & self.recorded[serial], "a punch was recorded again")
                require(keys <= self.made[serial].keys(), "a punch was invented")
                self._note_recorded(serial, keys)
        total = sum(counts.values())
        require(total == state.ledger.recorded == len(self.recorded[serial]), "conservation broke")
        if has_webhook:
            is_honest = counts["delivered"] <= len(self.accepted[serial])
            require(is_honest, "more is called delivered than payroll has accepted")
        if any(isinstance(e, facts.MachineRead) and e.path == "read" for e in events):
            self.check_nothing_owed(machine, self._clock.monotonic() - READ_SECONDS_MAX)

    def _note_recorded(self, serial, keys):
        self.recorded[serial].update(keys)
        for key in keys:
            self.owed[serial].pop(key, None)

    def check_nothing_owed(self, machine, made_before):
        owed = self.owed[machine.serial]
        if due := [key for key, at in owed.items() if at < made_before]:
            missed = set(due) & set(map(key_of_record, machine.records))
            require(
                not missed, f"{machine.serial} holds punches that were missed: {sorted(missed)[:3]}"
            )
            for key in due:
                del owed[key]

    def check_settled(self, serial, rows, in_file):
        """`in_file` is None when the destination is the webhook."""
        by_state = defaultdict(set)
        for punch, state in rows:
            by_state[state].add(key_of_punch(punch))
        require(not by_state["queued"], f"{serial} still has {len(by_state['queued'])} queued")
        require(by_state["parked"] <= self.refused[serial], "a punch was parked unrefused")
        if in_file is None:
            # One whose answer was lost may have been refused when it was sent again.
            require(by_state["delivered"] <= self.accepted[serial].keys(), "one never arrived")
            return
        rows_in_file = [row for row in in_file if row["machine"] == serial]
        for row in rows_in_file:
            row["original_time"] = row["original_time"] or row["time"]
            self._check_sendable(serial, key_of_sent(row), row["time"])
        is_same = sorted(map(key_of_sent, rows_in_file)) == sorted(by_state["delivered"])
        require(is_same, "the CSV file does not hold each delivered punch once")


def csv_rows(data):
    return list(csv.DictReader(io.StringIO(data.decode())))
