"""Reads the settings of a folder of files as a destination."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from os.path import expanduser
from pathlib import Path, PureWindowsPath
from typing import Any, ClassVar, Literal

from msgspec.structs import replace

from punchlog.adapters.data_folder.layout import WINDOWS_DEVICE, DataFolder
from punchlog.adapters.destinations import kind
from punchlog.adapters.destinations.columns.settings import WithColumns, read_with_columns
from punchlog.adapters.destinations.columns.time_format import dated_name
from punchlog.adapters.destinations.kind import WHERE, SettingField
from punchlog.adapters.destinations.presets import preset_field
from punchlog.events.delivery import Destination
from punchlog.events.settings import BATCH_PUNCHES, Machine
from punchlog.events.settings_values import setting_error

NUMBER = "{number}"
# The one folder within a data folder that may be used, as the others are punchlog's own.
OWN_FOLDER = "outbox"
_FILE_NAME = re.compile(r"\w[\w .,+=@#()-]{0,150}(?<![ .])")
_DELIMITERS = {"tab": "\t", "space": " "}


class Files(WithColumns, frozen=True, tag="files"):
    """The settings of a folder in which an importer finds files."""

    # It is no larger because the halves of a refused batch must suit any later destination.
    hurried_batch_punches: ClassVar[int] = 2 * BATCH_PUNCHES

    folder: str
    name: str = "punches-{yyyyMMdd}-{number}.csv"
    period: Literal["now", "hour", "day", "month"] = "now"
    delimiter: str = ","
    fixed_widths: bool = False
    headings: bool = True
    encoding: str = "utf-8"
    line_end: Literal["crlf", "lf"] = "crlf"

    def may_keep_repeats(self, *, has_old_outbox: bool) -> bool:
        return has_old_outbox and self.folder == OWN_FOLDER

    @property
    def label(self) -> str:
        return f"files {self.folder}"

    @property
    def place(self) -> str:
        return self.folder

    @property
    def separator(self) -> str:
        return "" if self.fixed_widths else _DELIMITERS.get(self.delimiter.lower(), self.delimiter)

    def path_in(self, data: DataFolder) -> Path:
        return data.root / expanduser(self.folder)  # noqa: PTH111

    def name_at(self, time: datetime) -> str:
        """Returns the name of a file that is begun at this time, with any {number} still in it."""
        return NUMBER.join(dated_name(part, time) for part in self.name.split(NUMBER))


def _parse(table: dict[str, Any], machines: Sequence[Machine]) -> Files:
    # Reading strips each text and refuses control characters, so these two go by their names.
    if named := [name for name, sign in _DELIMITERS.items() if table.get("delimiter") == sign]:
        table = table | {"delimiter": named[0]}
    files = read_with_columns(Files, table, machines)
    path = expanduser(files.folder)  # noqa: PTH111
    # Another system's path passes here, and is reported as missing when it is tried.
    if not (path == OWN_FOLDER or Path(path).is_absolute() or PureWindowsPath(path).is_absolute()):
        rule = f'must be a whole path, or "{OWN_FOLDER}" for one in the data folder'
        raise setting_error(WHERE, rule, "folder")
    _check_name(files)
    if files.fixed_widths:
        if not files.columns or not all(column.width for column in files.columns):
            raise setting_error(WHERE, "must each have a width, for fixed_widths", "columns")
        files = replace(files, headings=files.headings and "headings" in table)
    elif not re.fullmatch(r'[^\w"\r\n]', files.separator):
        raise setting_error(WHERE, 'must be one sign, such as ";", or "tab"', "delimiter")
    _check_headings(files)
    return files


def _check_name(files: Files) -> None:
    try:
        example = files.name_at(datetime(2026, 12, 31, tzinfo=UTC)).replace(NUMBER, "1")
    except ValueError as error:
        raise setting_error(WHERE, str(error), "name") from None
    if not _FILE_NAME.fullmatch(example) or WINDOWS_DEVICE.fullmatch(example):
        rule = 'must be a file\'s name with no folder, such as "in-{yyyyMMdd}-{number}.csv"'
        raise setting_error(WHERE, rule, "name")


def _check_headings(files: Files) -> None:
    names = [column.name for column in files.columns] if files.headings else []
    try:
        "".join([*names, files.separator, *(column.pad for column in files.columns)]).encode(
            files.encoding
        )
    except (LookupError, ValueError):
        rule = 'must be one that can hold the headings, such as "utf-8", "utf-16" or "cp1252"'
        raise setting_error(WHERE, rule, "encoding") from None
    if files.fixed_widths and names and any(len(c.name) > c.width for c in files.columns):
        raise setting_error(
            WHERE, "must be false while a name is wider than its column", "headings"
        )


def _open(settings: Files, context: kind.DestinationContext) -> Destination:
    from punchlog.adapters.destinations.files.destination import FilesDestination

    return FilesDestination(settings, context)


KIND = kind.DestinationKind(
    title="Files for an importer",
    hint="For greytHR, or another payroll that takes each new file from a folder.",
    asks=(
        SettingField("folder", "Folder", "Where the importer looks.", is_shown_again=True),
        preset_field("files"),
    ),
    settings=Files,
    parse=_parse,
    open=_open,
    more_example='name = "{ddMMyyyy}.txt"\nperiod = "day"\ndelimiter = ";"',
)
