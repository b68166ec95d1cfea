"""Reads a posted form within limits, and words its errors for the field that they are about."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import IO
from urllib.parse import parse_qsl

from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from punchlog.events.failures import NETWORK_KINDS, Kind
from punchlog.events.problems import Message, Problem, as_problem
from punchlog.pipeline.http_requests import HttpRefusal, body_of

FORM_BYTES_MAX = 16 * 1024
FIELDS_MAX = 50
# As a limit on a file: none. It then waits in a temporary file, so it must hold no plain secret.
ANY_SIZE = -1

# What people call the settings whose keys would not do in a sentence.
_FIELD_NAMES = {
    "url": "address",
    "host": "address",
    "api_key": "API key",
    "api_secret": "API secret",
    "device_id": "device id",
    "read_every": "time between reads",
    "username": "user name",
    "zone": "time zone",
    "grace_minutes": "grace",
    "break_minutes": "length of the break",
    "break_start": "start of the break",
    "break_end": "end of the break",
    "weekly_off": "list",
    "absent_under_minutes": "limit for an absence",
    "half_day_under_minutes": "limit for half a day",
    "overtime_min_minutes": "least overtime",
}
# By a problem's code and its field's key: those that the settings file's terms would not explain.
_FORM_ERRORS = {
    ("missing", "host"): "Enter the machine's address, such as 192.168.1.201.",
    ("not_an_address", "host"): "Enter only an address, such as 192.168.1.201.",
    ("not_a_comm_key", "password"): "The comm key is digits only. Leave it empty if there is none.",
}
# A failure names no field, so its kind says which is the likeliest to be wrong.
_FIELDS_OF_FAILURE: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((*NETWORK_KINDS, Kind.WRONG_SERIAL), ("host", "url")),
    Kind.WRONG_PASSWORD: ("password",),
    Kind.DENIED: ("secret", "api_secret", "api_key", "password"),
    Kind.FILE_BUSY: ("path", "folder"),
}


@dataclass(frozen=True)
class File:
    """A file that a person has uploaded, or is to download."""

    name: str
    data: bytes


class Form(dict[str, str]):
    """A posted form's fields and uploaded file. A field that was not sent reads as empty."""

    file: File | None = None
    # In place of `file`, on a page that takes `ANY_SIZE`. Its action closes it.
    large_file: IO[bytes] | None = None

    def __missing__(self, key: str) -> str:
        return ""


def whole_number(typed: str) -> int:
    """Parses a whole number that a page itself filled in. Anything else counts as 0."""
    return int(typed) if typed.isascii() and typed.isdigit() and len(typed) < 16 else 0


async def read_form(request: Request, file_bytes_max: int = 0) -> Form:
    """Reads the request's form, with a file if `file_bytes_max` allows it. Raises `HttpRefusal`."""
    is_multipart = request.headers.get("content-type", "").startswith("multipart/")
    if file_bytes_max == ANY_SIZE:
        return await (_with_large_file(request) if is_multipart else read_form(request))
    try:
        body = await body_of(request, FORM_BYTES_MAX + file_bytes_max)
    except HttpRefusal:
        limit = f" A file may have {file_bytes_max // 2**20} MB." if file_bytes_max else ""
        raise HttpRefusal(413, "too_large", f"That is too large.{limit}") from None
    try:
        if file_bytes_max and is_multipart:
            return await _with_file(request, body)
        text = body.decode(errors="replace")
        return Form(parse_qsl(text, keep_blank_values=True, max_num_fields=FIELDS_MAX))
    except (ValueError, MultiPartException):
        raise HttpRefusal(400, "bad_request", "That is not a form of this page.") from None


async def _with_file(request: Request, body: bytes) -> Form:
    async def stream() -> AsyncGenerator[bytes, None]:
        yield body

    parser = MultiPartParser(
        request.headers, stream(), max_files=1, max_fields=FIELDS_MAX, max_part_size=FORM_BYTES_MAX
    )
    # The file may hold passwords, so it stays off the disk.
    parser.spool_max_size = len(body)
    form = Form()
    for key, value in (await parser.parse()).multi_items():
        if isinstance(value, str):
            form[key] = value
        else:
            # A browser sends a part with no name for a box in which no file was chosen.
            form.file = File(value.filename, await value.read()) if value.filename else None
            await value.close()
    return form


async def _with_large_file(request: Request) -> Form:
    limits = {"max_files": 1, "max_fields": FIELDS_MAX, "max_part_size": FORM_BYTES_MAX}
    try:
        parts = await MultiPartParser(request.headers, request.stream(), **limits).parse()
    except (ValueError, MultiPartException):
        raise HttpRefusal(400, "bad_request", "That is not a form of this page.") from None
    form = Form()
    for key, value in parts.multi_items():
        if isinstance(value, str):
            form[key] = value
        elif value.filename:
            form.large_file = value.file
        else:
            await value.close()
    return form


def form_error(message: Message) -> Problem:
    """Returns an error with its field named as a form names it, and not by its settings key.

    A mistake that is in the settings file, and not in what was typed, keeps the file's terms.
    """
    problem = as_problem(message)
    if not (field := problem.field) or not field.label:
        return problem
    if problem.code == "taken":
        return problem.with_field_named(f"The {field.label}")
    if field.file or not field.key:
        return problem
    name = _FIELD_NAMES.get(field.key, field.key)
    otherwise = f"Enter the {name}." if problem.code == "missing" else ""
    if text := _FORM_ERRORS.get((problem.code, field.key), otherwise):
        return Problem((text,), problem.code, field).with_field_named("")
    return problem.with_field_named(f"The {name}")


def fields_of(error: Problem) -> tuple[str, ...]:
    """Returns the names of the fields beside which an error from `form_error` belongs."""
    if error.field:
        return () if error.field.file else (error.field.key,)
    return _FIELDS_OF_FAILURE.get(error.code, ())
