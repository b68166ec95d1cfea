"""Talks to the person at a terminal: results on standard output, all else on standard error."""

import getpass
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, tzinfo
from typing import NoReturn

import click

from punchlog.events.failures import PunchlogError, UsageError

# Names come from machines and files, and must not be able to send the terminal escape sequences.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def current_user() -> str:
    """Returns the name of the user who runs the command."""
    with suppress(OSError, KeyError):
        return getpass.getuser()
    return "unknown user"


def replace_controls(text: str) -> str:
    """Replaces each control character except the newline with "?"."""
    return _CONTROL.sub("?", text)


def say(text: str) -> None:
    click.echo(replace_controls(text))


def warn(text: str) -> None:
    click.echo(replace_controls(text), err=True)


def say_bytes(pieces: Iterable[bytes]) -> None:
    """Writes a file's content to standard output, with its encoding and line ends unchanged."""
    sys.stdout.buffer.writelines(pieces)
    sys.stdout.flush()


def say_json(value: object) -> None:
    # orjson here, and rich below, are imported late, as most runs of a command need neither.
    import orjson

    click.echo(orjson.dumps(value, option=orjson.OPT_INDENT_2))


def explain_error(error: Exception) -> str:
    """Returns an error in plain words. With PUNCHLOG_DEBUG set, it raises one that is our fault."""
    error = _first_error(error)
    if isinstance(error, PunchlogError):
        return str(error)
    if isinstance(error, OSError):
        fix = "Check that it exists, that you may use it, and that the disk has room."
        return f"Cannot use {error.filename or 'a file'}: {error.strerror or error}. {fix}"
    if os.environ.get("PUNCHLOG_DEBUG"):
        raise error
    fault = type(error).__name__
    return f"punchlog met a fault ({fault}). Run it with PUNCHLOG_DEBUG=1, and report that."


def exit_with_error(error: Exception) -> NoReturn:
    """Prints an error, and exits with 2 if it is a mistake in what was given, or else with 1."""
    warn(explain_error(error))
    sys.exit(2 if isinstance(_first_error(error), UsageError) else 1)


def _first_error(error: Exception) -> Exception:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error


def local_time(utc: str | None, zone: tzinfo | None = None) -> str:
    """Formats an ISO time in `zone`, or else in this PC's time zone."""
    return f"{datetime.fromisoformat(utc).astimezone(zone):%Y-%m-%d %H:%M:%S}" if utc else "never"


def sections(lines_by_title: dict[str, list[str]]) -> list[str]:
    """Formats each title that has any lines, with its lines indented below it."""
    return ["\n  ".join([title, *lines]) for title, lines in lines_by_title.items() if lines]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Formats rows as a text table, with counts aligned to the right and text to the left."""
    columns = list(zip(*rows, strict=True))
    return table_of_columns(header, columns or [()] * len(header))


def table_of_columns(header: Sequence[str], columns: Sequence[Sequence[object]]) -> str:
    """Formats columns as `table` does rows. It is quicker for a long table."""
    padded = [_padded(title, cells) for title, cells in zip(header, columns, strict=True)]
    return "\n".join(map(str.rstrip, map("  ".join, zip(*padded, strict=True))))


def _padded(title: str, cells: Sequence[object]) -> list[str]:
    """Returns a column's title and cells, as texts of one width."""
    is_count = bool(cells) and isinstance(cells[0], int)
    texts = [title, *(_cells_of_counts(cells) if is_count else map(str, cells))]
    # Most texts of a long column recur, so each is padded only once.
    distinct, pad = set(texts), str.rjust if is_count else str.ljust
    width = max(map(len, distinct))
    padded = {text: pad(text.replace("\n", " "), width) for text in distinct}
    return list(map(padded.__getitem__, texts))


def _cells_of_counts(cells: Sequence[object]) -> list[str]:
    return [f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells]


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a callback that shows progress, or does nothing if standard error is no terminal."""
    if not sys.stderr.isatty():
        yield lambda doing, done, total: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[counts]}"),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None, counts="", visible=False)

        def show(doing: str, done: int, total: int) -> None:
            counts = f"{done:,} of {total:,}" if total else ""
            bar.update(
                task,
                description=replace_controls(doing),
                completed=done,
                total=total or None,
                counts=counts,
                visible=True,
            )

        yield show
