"""Reads the settings of an Odoo database as a destination."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar
from urllib.parse import urlsplit

from msgspec.structs import replace

from punchlog.adapters.destinations import kind
from punchlog.adapters.destinations.kind import WHERE, SettingField
from punchlog.events.delivery import Destination
from punchlog.events.settings import BATCH_PUNCHES, Machine, WebDestination
from punchlog.events.settings_values import check_url, read_section, setting_error


class Odoo(WebDestination, frozen=True, tag="odoo", omit_defaults=True):
    """The settings of Odoo's Attendances app as a destination."""

    # Each batch reads the days around it, from the logs and from Odoo.
    hurried_batch_punches: ClassVar[int] = 10 * BATCH_PUNCHES
    takes_attendance_records: ClassVar[bool] = True
    # HR deletes an attendance on purpose.
    may_consume_rows: ClassVar[bool] = True
    advice_on_wrong_rows: ClassVar[str] = "punchlog leaves an attendance that someone has edited."

    url: str
    api_key: str
    # Odoo 19 needs this only on a server that has several. Earlier versions need it, and `user`.
    database: str = ""
    user: str = ""

    @property
    def label(self) -> str:
        return f"odoo {urlsplit(self.url).netloc.lower()}/{self.database}".rstrip("/")


def _parse(table: dict[str, Any], machines: Sequence[Machine]) -> Odoo:
    site = read_section(Odoo, table, WHERE)
    check_url(site.url, WHERE, "url")
    if not re.fullmatch(r"[!-~]+", site.api_key):
        raise setting_error(WHERE, "must be as Odoo showed it, under New API Key", "api_key")
    if not re.fullmatch(r"[!-~]*", site.database):
        raise setting_error(WHERE, "must be the database's name, such as acme", "database")
    if site.user and not site.database:
        raise setting_error(WHERE, "must be given together with user", "database")
    # People paste the address of whichever page they have open, and Odoo is always at the root.
    parts = urlsplit(site.url)
    return replace(site, url=f"{parts.scheme}://{parts.netloc}")


def _open(settings: Odoo, context: kind.DestinationContext) -> Destination:
    from punchlog.adapters.destinations.odoo.destination import OdooDestination

    return OdooDestination(settings, context)


KIND = kind.DestinationKind(
    title="Odoo",
    hint="Fills its Attendances app. You need its address and an API key.",
    asks=(
        SettingField("url", "Odoo's address", example="https://acme.odoo.com", is_shown_again=True),
        SettingField(
            "api_key", "Odoo's API key", "In Odoo: My Preferences, Security.", is_secret=True
        ),
        SettingField(
            "database",
            "Odoo's database",
            "Needed up to Odoo 18, and on a server that has several.",
            is_shown_again=True,
            is_optional=True,
        ),
        SettingField(
            "user",
            "Login of the key's user",
            "Needed up to Odoo 18.",
            is_shown_again=True,
            is_optional=True,
        ),
    ),
    settings=Odoo,
    parse=_parse,
    open=_open,
)
