"""Ready-made settings for payroll products. None has been tried against the product itself."""

from typing import Any, NamedTuple

from punchlog.adapters.destinations.kind import WHERE, SettingField
from punchlog.events.settings_values import missing_key_error, setting_error


class Preset(NamedTuple):
    """A payroll's settings for one kind of destination. The user's own keys replace them."""

    title: str
    kind: str
    table: dict[str, Any]
    # Key -> what it is, for each one that only the user can know.
    needs: dict[str, str] = {}  # noqa: RUF012


PRESETS = {
    "zoho-people": Preset(
        "Zoho People's table",
        "sql",
        {
            "table": "Attendance",
            "columns": [
                {"name": "employeeID", "value": "staff"},
                {"name": "eventTime", "value": "time"},
                {"name": "isCheckin", "value": "direction", "in": 1, "out": 0},
                {"name": "downloadDate", "value": "written"},
            ],
        },
    ),
    "essl": Preset(
        "eSSL's DeviceLogs",
        "sql",
        {
            "table": "DeviceLogs_{M}_{yyyy}",
            "columns": [
                {"name": "DeviceLogId", "value": "row_number"},
                {"name": "DownloadDate", "value": "written"},
                {"name": "DeviceId", "value": "device", "number": True},
                {"name": "UserId", "value": "staff"},
                {"name": "LogDate", "value": "time"},
                {"name": "Direction", "value": "direction", "neither": ""},
            ],
        },
        {"device_id": "the number by which eSSL's software knows the machine"},
    ),
    "greythr": Preset(
        "greytHR's daily files",
        "files",
        {
            "name": "{ddMMyyyy}.csv",
            "period": "day",
            "columns": [
                {"name": "EmployeeNo", "value": "staff"},
                {"name": "SwipeTime", "value": "time"},
                {"name": "Door", "value": "device"},
                {"name": "InOut", "value": "direction", "in": 1, "out": 0, "neither": ""},
            ],
        },
    ),
    "keka": Preset(
        "Keka's API",
        "http",
        {
            "api_key_header": "X-API-Key",
            "success": {"succeeded": True},
            "accepted_count": "data.logsAccepted",
            # Keka says how many punches it took, and not which. It publishes no rate limit.
            "punches_per_request": 1,
            "requests_per_minute": 50,
            "columns": [
                {"name": "DeviceIdentifier", "value": "device"},
                {"name": "EmployeeAttendanceNumber", "value": "staff"},
                {"name": "Timestamp", "value": "time", "format": "yyyy-MM-ddTHH:mm:ss"},
                {"name": "Status", "value": "direction", "in": 0, "out": 1},
            ],
        },
        {
            "api_key": "the key that Keka's support issued",
            "device_id": "the device identifier that Keka's support issued",
        },
    ),
}


def with_preset(kind: str, table: dict[str, Any]) -> dict[str, Any]:
    """Returns a [destination] table with its preset's settings filled in. Raises `UsageError`."""
    if not (name := str(table.get("preset", "")).strip().lower()):
        return table
    if name not in PRESETS or PRESETS[name].kind != kind:
        choices = ", ".join(f'{key} (kind = "{each.kind}")' for key, each in PRESETS.items())
        raise setting_error(WHERE, f"must be one of {choices}", "preset")
    for key, description in PRESETS[name].needs.items():
        if table.get(key, "") == "":
            raise missing_key_error(WHERE, key, description)
    return PRESETS[name].table | table | {"preset": name}


def preset_field(kind: str) -> SettingField:
    """Returns the form's list of the presets for one kind of destination."""
    return SettingField(
        "preset",
        "Payroll",
        "Each is built from its maker's documents, and has not been tried with the product.",
        is_shown_again=True,
        is_optional=True,
        choices={"": "Another, or none"}
        | {name: each.title for name, each in PRESETS.items() if each.kind == kind},
    )
