"""The table of the pages of the timesheet and the staff list, which both sites serve."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from punchlog.pipeline.pages.context import Context, Page
from punchlog.pipeline.pages.screens import (
    day,
    machine_people,
    people,
    person_on_machines,
    plan,
    report,
    shifts,
    staff_import,
)
from punchlog.pipeline.pages.screens.staff_source import StaffSource

Handler = Callable[[StaffSource], Awaitable[Any]]


def staff_pages(call: Callable[[Handler, Context], Awaitable[Any]]) -> list[Page[Context]]:
    """Returns the pages for a site, whose `call` gives a handler its `StaffSource`."""

    def page(path: str, show: Handler, file_bytes_max: int = 0, **forms: Handler) -> Page[Context]:
        actions = {name: partial(call, handler) for name, handler in forms.items()}
        return Page(path, partial(call, show), actions, file_bytes_max)

    return [
        page("/report", report.show_report, mend=report.mend),
        page("/report.xlsx", report.download_workbook),
        page("/report.csv", report.download_csv),
        page("/days", day.show_days),
        page(
            "/day",
            day.show_day,
            add_punch=day.add_punch,
            void=day.void_punch,
            mark=day.mark_days,
            roster=day.set_shift,
        ),
        page(
            "/people",
            people.show_people,
            same=people.say_same_person,
            renumber=people.give_new_number,
            has_left=people.say_one_has_left,
        ),
        page(
            "/people/import",
            staff_import.show_people_import,
            staff_import.FILE_BYTES_MAX,
            **{"import": staff_import.import_people},
        ),
        page(
            "/roster/import",
            staff_import.show_roster_import,
            staff_import.FILE_BYTES_MAX,
            **{"import": staff_import.import_roster},
        ),
        page(
            "/person",
            people.show_person,
            person=people.save_person,
            number=people.save_number,
            merge=people.merge_person,
            add_to=partial(person_on_machines.write, "add"),
            change_on=partial(person_on_machines.write, "change"),
            remove_from=partial(person_on_machines.write, "remove"),
            copy_to=person_on_machines.copy,
        ),
        page("/people/machines", machine_people.show_everyone, read=machine_people.read_now),
        page(
            "/machine/people",
            machine_people.show_machine,
            back_up=machine_people.back_up,
            forget_lost=machine_people.forget_lost,
            stop_backup=machine_people.stop_backup,
            cancel_changes=machine_people.cancel_changes,
            restore_people=machine_people.restore,
            clear_log=machine_people.clear_log,
        ),
        page("/plan", plan.show_plan, go_ahead=plan.go_ahead),
        page(
            "/shifts",
            shifts.show_shifts,
            shift=shifts.save_shift,
            weekly_offs=shifts.save_weekly_offs,
            holiday=shifts.add_holiday,
            remove_holiday=shifts.remove_holiday,
            hours=shifts.save_hours,
            remove_rules=shifts.remove_rules,
        ),
    ]
