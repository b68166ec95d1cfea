"""The screen on which a destination is chosen, and its form."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from starlette.responses import Response

from punchlog.adapters.destinations.registry import all_kinds, kind_named
from punchlog.events.failures import UsageError
from punchlog.events.problems import at_field
from punchlog.events.settings import AnyDestination
from punchlog.pipeline.pages.context import PageContext
from punchlog.pipeline.pages.screens import other_settings


class DestinationName(Struct):
    """How a page names a destination. It leaves out a webhook's path, which may hold a token."""

    title: str
    where: str

    @classmethod
    def of(cls, destination: AnyDestination) -> "DestinationName":
        kind = all_kinds().get(destination.kind)
        return cls(kind.title if kind else "The platform", destination.place)


def show_destination(
    visit: PageContext,
    template: str,
    name: DestinationName | None,
    stored: Mapping[str, Any],
    suggested: Mapping[str, str] = {},
    **more: object,
) -> Response:
    """Shows the kinds of destination, or the form of the one that is asked for.

    `template` extends destination.html. `stored` is the present [destination] table, and
    `suggested` has defaults for a new one.
    """
    kind = all_kinds().get(visit.asked("kind"))
    is_same_kind = stored.get("kind") == visit.asked("kind")
    more_text = ""
    if kind and kind.more_example and is_same_kind:
        stored = other_settings.chosen_in(kind, stored)
        more_text = other_settings.as_text(kind, stored)
    values = {
        ask.key: (is_same_kind and stored.get(ask.key)) or suggested.get(ask.key, ask.default)
        for ask in (kind.asks if kind else ())
        if ask.is_shown_again
    }
    return visit.show(
        template,
        kinds=all_kinds(),
        kind=kind,
        present=name,
        is_same_kind=is_same_kind,
        values=values,
        more_text=more_text,
        saved_keys={key for key, value in stored.items() if value and is_same_kind},
        **more,
    )


def typed_table(kind: str, typed: Mapping[str, str], stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the [destination] table that a form describes. Raises `UsageError`.

    What a form never shows again may be left empty, to keep it. So are kept the settings that have
    no field, such as Frappe's rules.
    """
    described = kind_named(kind)
    asks = described.asks
    kept = dict(stored) if stored.get("kind") == kind else {}
    given: dict[str, Any] = {ask.key: typed.get(ask.key, "").strip() for ask in asks}
    if given.get("url") and "://" not in given["url"]:
        given["url"] = f"https://{given['url']}"
    is_new_address = given.get("url", "") not in ("", kept.get("url"))
    if described.more_example:
        # The terminal has no such box, which is the same as leaving it untouched.
        text = typed.get(other_settings.FIELD, other_settings.as_text(described, kept))
        kept = other_settings.replaced(described, kept, text, is_new_address=is_new_address)
    for ask in asks:
        if ask.is_tick and given[ask.key]:
            given[ask.key] = True
        if ask.default.isdecimal() and given[ask.key].isdecimal():
            given[ask.key] = int(given[ask.key])
        if given[ask.key] != "":
            continue
        if ask.is_secret and is_new_address and kept.get(ask.key):
            raise UsageError(
                at_field(ask.key, "Type it again. The saved one goes to no new address.")
            )
        del given[ask.key]
        if ask.is_shown_again:
            kept.pop(ask.key, None)
        if not (ask.default or ask.is_optional or ask.key in kept):
            raise UsageError(at_field(ask.key, f"“{ask.label}” is needed."))
    return {"kind": kind} | kept | given
