"""Reads the errors with which Frappe refuses a request.

Messages are asked for in English, but may come translated. So where it can, a refusal is recognised
by what no translation changes: the exception's type, a field's name, a link.
"""

import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

import msgspec
from msgspec import Struct, field

from punchlog.events import delivery

ADD_LOG = "add_log_based_on_employee_field"
DIRECTION_REQUIRED = "direction_required"
DUPLICATE = "duplicate"
INACTIVE = "inactive_staff"
WRONG_ROUTE = "wrong_route"
UNEXPLAINED = "validation_error"
# The order matters: the first message quotes a staff number, which could match a later pattern.
_CAUSES = (
    (delivery.UNKNOWN_STAFF, "No Employee found|attendance_device_id"),
    (WRONG_ROUTE, f"{ADD_LOG}|AppNotInstalledError|No module named|is not installed"),
    (INACTIVE, "InactiveEmployeeStatusError|Inactive Employee"),
    (DUPLICATE, "same timestamp"),
    (DIRECTION_REQUIRED, "Log Type is required"),
    ("coordinates_required", "Latitude and longitude"),
    ("too_far", "CheckinRadiusExceededError|meters of your shift location"),
)
_LINK = re.compile(r"""href=["'][^"']*employee(?:-| |%20)checkin/([^"'/]{1,140})""", re.IGNORECASE)


class _ErrorBody(Struct):
    exc_type: str = ""
    # A JSON list of JSON objects. The traceback beside it is not read, as it names `ADD_LOG`
    # whatever went wrong.
    messages: str = field(default="[]", name="_server_messages")
    exception: str = ""


class _ServerMessage(Struct):
    message: str = ""


class FrappeRefusal(NamedTuple):
    """Why Frappe refused a request."""

    code: str
    # The check-in that the message links to.
    check_in: str
    # What Frappe would show to a person, as plain text.
    reason: str


def parse_refusal(body: bytes) -> FrappeRefusal | None:
    """Parses an error response's body. Returns None if it is not an error of Frappe's."""
    with suppress(msgspec.DecodeError):
        error = msgspec.json.decode(body, type=_ErrorBody)
        shown = [
            msgspec.json.decode(each, type=_ServerMessage).message
            for each in msgspec.json.decode(error.messages, type=list[str])
        ]
        if text := "\n".join(filter(None, [error.exc_type, error.exception, *shown])):
            code = next((code for code, words in _CAUSES if re.search(words, text)), UNEXPLAINED)
            link = _LINK.search(text)
            reason = re.sub("<[^<>]*>", "", shown[-1] if shown else error.exc_type)
            return FrappeRefusal(code, unquote(link[1]) if link else "", sanitised(reason, 200))
    return None


def sanitised(text: str, most: int = 60) -> str:
    """Shortens and cleans text from an answer, so that only plain words can reach the log."""
    return re.sub(r"[^\w .,:/()'@-]", "?", text[:most])
