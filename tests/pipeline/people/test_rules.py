"""[attendance] as people type it."""

import pytest

from punchlog.adapters.config.settings_file import parse_settings
from punchlog.events.attendance import parse_attendance
from punchlog.events.failures import UsageError

SHIFT = '[[attendance.shift]]\nname = "Night"\n'


@pytest.mark.parametrize(
    "start", ['"22:00"', '"22.00"', '"10 pm"', '"10:00PM"', "22:00:00", "2200", "22"]
)
def test_a_time_of_day_in_any_usual_form(start):
    rules = parse_settings(f'{SHIFT}start = {start}\nend = "6:00"').attendance
    assert (rules.shift[0].start, rules.shift[0].end) == ("22:00", "06:00")
    assert parse_attendance(rules.as_table()) == rules


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[attendance]\nweekly_off = ["S"]', "which is no day"),
        ('[attendance]\nholidays = ["25/12/2026"]', "a list of dates"),
        ("[attendance]\nweekly_of = []", "You may mean weekly_off"),
        ('[attendance.shift]\nname = "A"', "two brackets"),
        (f'{SHIFT}start = "25:00"\nend = "06:00"', "start in shift 'Night' must be a time"),
        (f'{SHIFT}start = "22:00"\nend = "06:00"\nbreak_minutes = 480', "shorter than the shift"),
        (f'{SHIFT}start = "22:00"\nend = "06:00"\n' * 2, "used by two shifts"),
        (
            f'{SHIFT}start = "22:00"\nend = "06:00"\nbreak_start = "12:00"\nbreak_end = "13:00"',
            "inside",
        ),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(UsageError, match=message):
        parse_settings(text)
