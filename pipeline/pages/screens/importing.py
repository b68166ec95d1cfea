"""The steps of every import: a file is uploaded once, previewed, and only then imported."""

from collections.abc import Awaitable, Callable
from hashlib import sha256

from punchlog.events.failures import UsageError
from punchlog.events.problems import at_field
from punchlog.pipeline.pages.context import PageContext
from punchlog.pipeline.pages.forms import File, Form
from punchlog.pipeline.runtime.requests import Result

# The fields of the form that say nothing about how the file is to be read.
_NOT_OPTIONS = ("csrf", "previewed", "go")
# The prefix of the fields that name a column. The rest of the name is the column's role.
_COLUMN = "column_"
ANSWERS = {"yes": True, "no": False}


def named_columns(form: Form) -> dict[str, str]:
    """Returns, by role, the columns that the person has named in answer to questions."""
    return {k.removeprefix(_COLUMN): at for k, at in form.items() if k.startswith(_COLUMN) and at}


def column_question(visit: PageContext) -> dict[str, object]:
    """Returns what the macro `column_question` needs: any open question, and earlier answers."""
    error = visit.error
    unclear = dict(error.values) if error and error.code == "unclear_column" else None
    return {"unclear": unclear, "named": named_columns(visit.form)}


async def preview_or_import(
    visit: PageContext, run: Callable[[File, bool], Awaitable[Result]]
) -> Result | None:
    """Imports the form's file if the page has previewed it with these very options.

    Otherwise it returns the preview, for import.html to show. `run` takes the file, and whether
    this is a preview.
    """
    form, session = visit.form, visit.session
    is_kept = session.upload and form["upload"] == _digest(session.upload.data)
    if not (file := form.file or (session.upload if is_kept else None)):
        raise UsageError(at_field("file", "Choose a file."))
    session.upload, form["upload"] = file, _digest(file.data)
    options = sorted(item for item in form.items() if item[0] not in _NOT_OPTIONS and item[1])
    previewed, form["previewed"] = form["previewed"], _digest(repr(options).encode())
    if not (form["go"] and previewed == form["previewed"]):
        return await run(file, True)
    visit.report(await run(file, False))
    session.upload = None
    return None


def _digest(data: bytes) -> str:
    return sha256(data).hexdigest()
