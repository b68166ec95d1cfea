"""Builds the pages' responses: Jinja templates with their shared filters, and downloads."""

import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from functools import cache
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo, available_timezones

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from starlette.responses import Response

from punchlog.adapters.destinations.csv_layout import csv_text, escape_formula
from punchlog.events import VERSION
from punchlog.events.brands import BRANDS, PULLED_BRANDS
from punchlog.events.delivery import REFUSAL_FIXES
from punchlog.events.failures import PHRASES
from punchlog.events.fleet import PATHS
from punchlog.events.protocol import COMMANDS
from punchlog.events.timesheet import hours_text
from punchlog.events.words import count, duration_text, roughly

# For the brands whose title alone would not help a receptionist to recognise a machine.
_PLAINER_BRANDS = {
    "zkteco": "ZKTeco, eSSL and similar",
    "adms": "One that sends by itself (ADMS)",
    "file": "One with no network (USB files)",
}


def brand_label(name: str) -> str:
    """Returns what a brand is called where a person has to choose one."""
    return _PLAINER_BRANDS.get(name, BRANDS[name].title)


def render_template(package: str, template: str, /, **values: object) -> str:
    """Renders one of the templates of a site's package, or one of those that all sites share."""
    return _environment(package).get_template(f"{template}.html").render(values)


def link(path: str, /, **query: object) -> str:
    """Returns a URL made of `path` and the query parameters that are not empty."""
    given = urlencode({key: value for key, value in query.items() if value})
    return f"{path}?{given}" if given else path


def _ago(moment: datetime, now: datetime) -> str:
    seconds = (now - moment).total_seconds()
    if abs(seconds) < 90:
        return "just now" if seconds < 60 else "1 min ago"
    return f"{roughly(seconds)} ago" if seconds > 0 else f"in {roughly(seconds)}"


def _wall(moment: datetime, zone: str) -> str:
    try:
        return f"{moment.astimezone(ZoneInfo(zone)):%d %b %H:%M:%S}"
    except OverflowError:
        # A PC may report any time at all.
        return moment.isoformat()


def _weekday_and_date(text: str) -> str:
    """Returns the day of an ISO date or time, like "Mon 2 Mar"."""
    day = date.fromisoformat(text[:10])
    return f"{day:%a} {day.day} {day:%b}"


def _brands_with(trait: str, value: str = "") -> str:
    """Returns the condition that shows a form field only for the brands with this trait.

    It is the word "brand" and then those brands' names, separated by spaces.
    """
    traits = {name: getattr(brand, trait) for name, brand in BRANDS.items()}
    return " ".join(
        ["brand", *(name for name, its in traits.items() if its and value in ("", its))]
    )


@cache
def _zones() -> list[str]:
    return [*sorted(name for name in available_timezones() if "/" in name), "UTC"]


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        ago=_ago,
        moment=datetime.fromisoformat,
        wall=_wall,
        weekday_and_date=_weekday_and_date,
        hours=hours_text,
        count=count,
        duration=duration_text,
        number="{:,}".format,
    )
    environment.globals.update(
        link=link,
        zones=_zones,
        VERSION=VERSION,
        BRANDS={name: brand.title for name, brand in BRANDS.items()},
        BRAND_CHOICES=[(name, brand_label(name)) for name in BRANDS],
        brands_with=_brands_with,
        PATHS=PATHS,
        REFUSAL_FIXES=REFUSAL_FIXES,
        PULLED_BRANDS=PULLED_BRANDS,
        PHRASES=PHRASES,
        COMMANDS=COMMANDS,
    )
    return environment


def file_name(*parts: str, extension: str) -> str:
    """Returns a download's name, made of the words in `parts`, which any system can save."""
    words = re.sub(r"""[\s\x00-\x1f\x7f"'*/:<>?\\|%,;.]+""", "-", " ".join(parts))
    return f"{words.strip('-')}.{extension}"


def download_headers(name: str) -> dict[str, str]:
    if name == quote(name):
        return {"content-disposition": f'attachment; filename="{name}"'}
    return {"content-disposition": f"attachment; filename*=utf-8''{quote(name)}"}


def attachment(content: bytes | str, name: str, media_type: str) -> Response:
    return Response(content, 200, download_headers(name), media_type)


def csv_file(name: str, headings: Sequence[str], rows: Iterable[Iterable[str]]) -> Response:
    return attachment(
        csv_text([headings, *(map(escape_formula, row) for row in rows)]), name, "text/csv"
    )
