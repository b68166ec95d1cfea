"""Layouts: told apart, decoded, or refused."""

import random
import struct
from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from punchlog.adapters.machines.zkteco.records import decode_raw
from punchlog.adapters.simulators.zkteco.terminal import packed_time
from punchlog.adapters.simulators.zkteco.users import USER_PASSWORD
from punchlog.events.failures import Failure, Kind
from punchlog.events.machines import User
from punchlog.events.punch import Punch, RawRecord, fingerprint_of
from tests.adapters.machines.zkteco_office import LAYOUTS, NOW, ZktecoOffice, record_40, rows

pytestmark = pytest.mark.anyio

FEBRUARY_30 = int.from_bytes(bytes.fromhex("80b61e32"), "little")


@pytest.fixture
def office():
    with ZktecoOffice().on_sockets() as office:
        yield office


async def test_two_49_byte_records_are_two_punches(office):
    office.machine.faults.add("record_49")
    assert office.punch(2) == await office.seen()


async def test_a_lone_time_last_record_is_in_2016(office):
    office.terminal.raw_records = [bytes.fromhex("07002800a8eba71e")]
    office.terminal.users.slots["107"] = 7
    assert await office.seen() == [("107", "2016-01-01T19:02:00", 1, 1)]


async def test_30_february_is_kept_raw_between_two_punches(office):
    bad = record_40(b"2", FEBRUARY_30)
    office.terminal.raw_records = [record_40(b"1"), bad, record_40(b"3")]
    reading = await office.read()
    assert [punch.staff for punch in reading.punches] == ["1", "3"]
    assert reading.raws == [RawRecord(bad.hex(), "zkteco-40", "its date does not exist")]


@pytest.mark.parametrize("fault", ["short_counter", "zero_counter", "refuse_optional"])
async def test_a_counter_that_says_nothing_hides_no_punch(office, fault):
    office.machine.faults.add(fault)
    assert office.punch(100) == await office.seen()
    assert office.punch(1) == await office.seen()


async def test_status_255_is_passed_on(office):
    made = [office.machine.punch(staff, status=255) for staff in ("NB0042", "007")]
    assert await office.seen() == rows(made)


@pytest.mark.parametrize("staff", [b"\xc912", b"", b"1\n2"])
async def test_an_unreadable_staff_number_is_raw_and_never_altered(office, staff):
    office.terminal.raw_records = [record_40("Zoë".encode()), record_40(staff)]
    reading = await office.read()
    assert [punch.staff for punch in reading.punches] == ["Zoë"]
    assert [(raw.data, raw.time) for raw in reading.raws] == [
        (record_40(staff).hex(), NOW.isoformat())
    ]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("first", [NOW, datetime(2012, 5, 6), datetime(2000, 1, 1, 0, 3, 7)])
async def test_tiny_tables_are_told_apart_whatever_the_counter_and_clock(layout, first):
    for count in (1, 2, 3, 5, 6, 10, 11):
        for counter in (None, 0, 2 * count, 605):
            office = ZktecoOffice(layout=layout)
            office.terminal.counter = counter
            office.machine.set_clock(datetime(2000 + 11 * (count % 4), 1, 2))
            times = (first + timedelta(seconds=61 * step) for step in range(count))
            made = [office.machine.punch("103", time) for time in times]
            assert await office.seen() == rows(made), (count, counter)


@pytest.mark.parametrize("layout", LAYOUTS)
async def test_punches_of_2000_and_of_the_far_future_are_not_dropped(layout):
    office = ZktecoOffice(layout=layout)
    times = (NOW, datetime(2000, 1, 1), datetime(2099, 1, 1), NOW)
    made = [office.machine.punch("101", time) for time in times]
    assert await office.seen() == rows(made)


@pytest.mark.parametrize("layout", LAYOUTS)
async def test_a_garbled_record_among_few_is_raw(layout):
    office = ZktecoOffice(layout=layout)
    made = office.punch(2)
    table = office.terminal.punch_table()[4:]
    size = len(table) // 2
    office.terminal.raw_records = [table[:size], b"\xff" * size, table[size:]]
    reading = await office.read()
    assert [(p.staff, p.time) for p in reading.punches] == [row[:2] for row in made]
    assert [(raw.data, raw.form) for raw in reading.raws] == [("ff" * size, f"zkteco-{layout}")]


@pytest.mark.parametrize("counter", [None, 0])
@pytest.mark.parametrize(
    "shape", ["<H24sBIB12x", "<H24sBIB16x", "<H24sBxIB7x", "<H24sB5xIB3x", "<H32sBIB8x", "noise"]
)
async def test_an_unknown_layout_is_a_failed_read(shape, counter):
    office = ZktecoOffice()
    noise = random.Random(1)
    office.terminal.counter = counter
    office.terminal.raw_records = [
        noise.randbytes(40)
        if shape == "noise"
        else struct.pack(shape, step, b"%d" % (100 + step), 1, packed_time(NOW) + 97 * step, 0)
        for step in range(1, 21)
    ]
    assert (await office.failure()).kind == Kind.UNSUPPORTED_FIRMWARE


@pytest.mark.parametrize("flags", [0, 1, 8, 40])
async def test_a_few_time_last_records_of_2000_are_read_right_or_wait(flags):
    choose = random.Random(flags)
    for _ in range(150):
        office, count = ZktecoOffice(), choose.randint(1, 6)
        office.terminal.counter = choose.choice([None, 0, count // 2])
        office.terminal.users.slots = {staff: int(staff) - 100 for staff in office.machine.users}
        first = choose.randrange(1, choose.choice([600, 45 * 86400]))
        times = [datetime(2000, 1, 1) + timedelta(seconds=first + 61 * n) for n in range(count)]
        office.terminal.raw_records = [
            struct.pack("<HBxI", 3, flags, packed_time(t)) for t in times
        ]
        try:
            seen = [row[:2] for row in await office.seen()]
        except Failure as failure:
            assert count < 3 and "one more punch" in str(failure)
        else:
            assert seen == [("103", time.isoformat()) for time in times]


async def test_two_short_records_are_not_taken_for_one_time_last_record():
    office = ZktecoOffice(layout="8b")
    office.punch(3)
    office.terminal.raw_records = [office.terminal.punch_table()[4:], b"\1\0\x2c\x10\2\0\x2c\x20"]
    reading = await office.read()
    assert (len(reading.punches), len(reading.raws)) == (3, 1)


async def test_a_counter_with_no_table_is_not_an_empty_log():
    office = ZktecoOffice()
    office.terminal.counter = 100
    assert (await office.failure()).kind == Kind.BAD_REPLY


@pytest.mark.parametrize("layout", ["8a", "16", "40"])
async def test_swapping_the_status_keeps_the_fingerprint(layout):
    office = ZktecoOffice("swap_status", layout=layout)
    office.machine.punch("101", status=4, verify=15)
    (plain,) = (await office.read()).punches
    office.settings["swap_status"] = True
    (swapped,) = (await office.read(thorough=True)).punches
    assert [(p.status, p.verify) for p in (plain, swapped)] == [(15, 4), (4, 15)]
    assert fingerprint_of(plain) == fingerprint_of(swapped)


@pytest.mark.parametrize("layout", ["8a", "8b"])
async def test_a_slot_with_no_user_is_raw_until_someone_is_enrolled(layout):
    office = ZktecoOffice(layout=layout)
    office.machine.punch("900", NOW + timedelta(seconds=1))
    reading = await office.read()
    (raw,) = reading.raws
    assert (reading.punches, raw.time) == ([], "2026-03-02T09:00:01")
    assert decode_raw(raw, False) is None
    office.machine.users["900"] = "New hire"
    (punch,) = (await office.read(thorough=True)).punches
    assert (punch.staff, punch.time, punch.origin) == ("900", raw.time, raw.data)


@pytest.mark.parametrize("layout", LAYOUTS)
async def test_users_are_fetched_only_for_new_records_that_name_a_slot(layout):
    office = ZktecoOffice(layout=layout)
    office.punch(300)
    await office.read()
    await office.read()
    assert office.terminal.user_table_reads == layout.startswith("8")


@pytest.mark.parametrize(("faults", "count"), [((), 7), (("users_28",), 18), ((), 0), ((), 700)])
async def test_user_tables_are_told_apart_and_leak_no_password(faults, count):
    # 7 records of 72 bytes are as long as 18 of 28.
    office = ZktecoOffice(*faults, "short_counter")
    office.machine.users = {str(number): f"Zoë {number}" for number in range(1, count + 1)}
    async with office.reader() as reader:
        users = await reader.users()
    assert users == [User(*pair) for pair in office.machine.users.items()]
    assert USER_PASSWORD.decode() not in repr(users)


def test_a_kept_record_can_be_tried_again():
    raw = RawRecord(record_40(b"42", status=1, verify=15).hex(), "zkteco-40", "")
    assert decode_raw(raw, False) == Punch("42", NOW.isoformat(), 1, 15)
    assert decode_raw(raw, True) == Punch("42", NOW.isoformat(), 15, 1, origin="42\n1\n15")
    for data, form in [(raw.data, "adms"), ("zz", raw.form), (raw.data[2:], raw.form)]:
        assert decode_raw(RawRecord(data, form, ""), False) is None


@given(table=st.binary(max_size=200), users=st.binary(max_size=150))
async def test_any_table_is_a_failure_or_no_more_punches_than_fit(table, users):
    office = ZktecoOffice()
    office.terminal.raw_records, office.terminal.raw_users = [table], [users]
    try:
        reading = await office.read()
    except Failure as failure:
        assert failure.kind in (Kind.UNSUPPORTED_FIRMWARE, Kind.BAD_REPLY)
    else:
        assert len(reading.punches) + len(reading.raws) <= len(table) // 8


@given(layout=st.sampled_from(LAYOUTS), count=st.integers(1, 12), cut=st.integers(1, 100))
async def test_a_table_cut_short_invents_no_punch(layout, count, cut):
    office = ZktecoOffice(layout=layout)
    made = office.punch(count)
    office.terminal.raw_records = [office.terminal.punch_table()[4:-cut]]
    office.terminal.counter = count
    try:
        punches = (await office.read()).punches
    except Failure:
        return
    assert {(punch.staff, punch.time) for punch in punches} <= {row[:2] for row in made}
