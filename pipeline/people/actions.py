"""The table of the actions on people and punches, which a PC and the hub both dispatch from."""

from collections.abc import Awaitable, Callable
from typing import Any

from punchlog.pipeline.people import correcting, importing, requests, staff
from punchlog.pipeline.people.workplace import Workplace
from punchlog.pipeline.runtime.requests import ActionRequest, Result

ACTIONS: dict[type[ActionRequest], Callable[[Workplace, Any], Awaitable[Result]]] = {
    requests.SavePerson: staff.save_person,
    requests.MergePeople: staff.merge_people,
    requests.MarkDays: staff.mark_days,
    requests.ImportPeople: importing.import_people,
    requests.ImportRoster: importing.import_roster,
    requests.SetRoster: staff.set_roster,
    requests.SetAttendance: staff.set_attendance,
    requests.AddPunch: correcting.add_punch,
    requests.VoidPunch: correcting.void_punch,
}
