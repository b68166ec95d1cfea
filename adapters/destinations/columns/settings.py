"""The settings that describe columns, and their checks."""

# msgspec copies an empty default for each instance.
# ruff: noqa: RUF012

from collections.abc import Collection, Sequence
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, field
from msgspec.structs import replace

from punchlog.adapters.destinations.columns.time_format import time_writer
from punchlog.adapters.destinations.kind import WHERE, SettingField
from punchlog.adapters.destinations.presets import with_preset
from punchlog.events.settings import DestinationConfig, Machine, Section
from punchlog.events.settings_values import read_section, setting_error

Value = Literal[
    "id",
    "machine",
    "machine_name",
    "device",
    "staff",
    "time",
    "original_time",
    "status",
    "verify",
    "direction",
    "written",
    "constant",
    "row_number",
]
TIMES = ("time", "original_time", "written")
Scalar = Annotated[str | int | bool, Meta(description="text in quotes, a number, true or false")]
Width = Annotated[int, Meta(ge=0, le=1000, description="a number of characters up to 1000")]
_BY_SERIAL = 'a table by serial, such as { CKJW203960012 = "%s" }'
Directions = Annotated[dict[str, Literal["in", "out"]], Meta(description=_BY_SERIAL % "in")]
DeviceIds = Annotated[dict[str, str | int], Meta(description=_BY_SERIAL % "7")]
COLUMNS_MAX = 100

DEVICE_ID_FIELD = SettingField(
    "device_id",
    "Device id",
    "What the payroll calls your machines. eSSL and Keka need it.",
    is_shown_again=True,
    is_optional=True,
)


class Column(Section, frozen=True, omit_defaults=True):
    """One column of a table or a file, or one field of a request."""

    name: str
    value: Value
    format: str = ""
    # What a direction is written as. With no `neither`, a punch that has no direction is parked.
    in_: Scalar = field(default="in", name="in")
    out: Scalar = "out"
    neither: Scalar | None = None
    constant: Scalar = ""
    # Whether text is written as a whole number.
    number: bool = False
    # The most characters that it holds, or 0 for no limit. A fixed-width file pads to it.
    width: Width = 0
    align: Literal["left", "right"] = "left"
    pad: Annotated[str, Meta(min_length=1, max_length=1, description="one character")] = " "


class WithColumns(DestinationConfig, frozen=True, kw_only=True):
    """The base of the settings of a destination whose columns the user describes."""

    preset: str = ""
    # With none, the destination has columns of its own.
    columns: tuple[Column, ...] = ()
    device_id: str = ""
    device_ids: DeviceIds = {}
    # For a machine that stands at an entrance or an exit, whatever its punches' statuses say.
    directions: Directions = {}
    # For a punch whose status is neither in nor out.
    default_direction: Literal["in", "out", "neither"] = "neither"


S = TypeVar("S", bound=WithColumns)
# A key of a column -> the values with which it has a meaning.
_ONLY_WITH: dict[str, Collection[str]] = {
    "format": TIMES,
    "constant": ("constant",),
    **dict.fromkeys(("in", "out", "neither"), ("direction",)),
}


def read_with_columns(kind: type[S], table: dict[str, Any], machines: Sequence[Machine]) -> S:
    """Converts a [destination] table, with its preset and columns. Raises `UsageError`."""
    tag = str(kind.__struct_config__.tag)
    table = with_preset(tag, table)
    settings = read_section(kind, table | {"columns": ()}, WHERE)
    for key in ("device_ids", "directions"):
        _check_serials(getattr(settings, key), machines, key)
    return replace(settings, columns=_read_columns(table.get("columns", ()), tag))


def _read_columns(listed: object, kind: str) -> tuple[Column, ...]:
    if not isinstance(listed, list | tuple) or len(listed) > COLUMNS_MAX:
        example = '[{ name = "EmpCode", value = "staff" }]'
        rule = f"must be a list of up to {COLUMNS_MAX}, such as {example}"
        raise setting_error(WHERE, rule, "columns")
    columns = tuple(
        _read_column(each, f"column {number} of {WHERE}", kind)
        for number, each in enumerate(listed, 1)
    )
    if len({column.name.casefold() for column in columns}) < len(columns):
        raise setting_error(WHERE, "must each have a name of their own", "columns")
    if columns and not {"staff", "time"} <= {column.value for column in columns}:
        rule = 'must include one with value = "staff", and one with value = "time"'
        raise setting_error(WHERE, rule, "columns")
    return columns


def _read_column(table: object, where: str, kind: str) -> Column:
    if not isinstance(table, dict):
        raise setting_error(where, 'must be written as { name = "EmpCode", value = "staff" }')
    # Reading strips each text, and a space is the usual padding.
    table = {key: value for key, value in table.items() if (key, value) != ("pad", " ")}
    column = read_section(Column, table, where)
    if not column.name:
        raise setting_error(where, "must not be empty", "name")
    for key, values in _ONLY_WITH.items():
        if key in table and column.value not in values:
            raise setting_error(where, f"counts only if value is {' or '.join(values)}", key)
    if column.value == "row_number" and kind != "sql":
        raise setting_error(where, "can be row_number only in a database", "value")
    try:
        time_writer(column.format)
    except ValueError as error:
        raise setting_error(where, str(error), "format") from None
    return column


def _check_serials(table: Collection[str], machines: Sequence[Machine], key: str) -> None:
    """Refuses a machine's name in place of its serial, which would quietly match nothing."""
    typed = {each.casefold() for each in table}
    for machine in machines:
        if machine.name.casefold() in typed - {machine.serial.casefold()}:
            rule = f"must name {machine.name} by its serial, {machine.serial}"
            raise setting_error(WHERE, rule, key)
