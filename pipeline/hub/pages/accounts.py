"""The pages for accounts, one's own password, API tokens and alerts."""

from functools import partial

from starlette.responses import Response

from punchlog.events.failures import UsageError
from punchlog.events.fleet import HubAccount
from punchlog.events.problems import at_field
from punchlog.pipeline.http_requests import client_address
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub.pages.context import HubContext
from punchlog.pipeline.hub.passwords import LENGTH_MIN
from punchlog.pipeline.pages.context import Page
from punchlog.pipeline.pages.lists import filtered_page
from punchlog.pipeline.runtime.requests import Result
from punchlog.stages.hub.access import is_orphaned

# The choice of all companies. It has a value, so that it is never what an empty form means.
EVERY_COMPANY = "*"


def _company_names(visit: HubContext) -> dict[str, str]:
    names = {row.id: row.name for row in visit.all_companies}
    return names | ({} if visit.actor.company else {"": "All companies"})


async def _accounts(visit: HubContext) -> Response:
    names = _company_names(visit)
    rows = (row for _, row in sorted(visit.hub.fleet.accounts.items()) if row.company in names)
    shown = filtered_page(visit, rows, lambda row: f"{row.name} {names[row.company]}")

    def tokens_of(account: HubAccount) -> list[str]:
        tokens = (row for row in visit.hub.fleet.tokens.values() if row.company in names)
        return [row.name for row in tokens if row.made_by == account.name]

    return visit.show(
        "accounts", shown=shown, names=names, tokens_of=tokens_of, EVERY_COMPANY=EVERY_COMPANY
    )


async def _add(visit: HubContext) -> None:
    form = visit.form
    if not form["company"]:
        visit.actor.must_be_no_reader()
        raise UsageError(at_field("company", "Choose what it sees."))
    company = "" if form["company"] == EVERY_COMPANY else form["company"]
    await visit.do(requests.SaveAccount(form["name"], "", company, "may_change" not in form))


async def _reset(visit: HubContext) -> str | None:
    if " ".join(visit.form["row"].split()).casefold() == visit.actor.name.casefold():
        return "/password"
    await visit.do(requests.SetPassword(visit.form["row"]))
    return None


async def _remove(visit: HubContext) -> None:
    await visit.do(requests.RemoveAccount(visit.form["row"]))


async def _password(visit: HubContext) -> Response:
    return visit.show("password", length_min=LENGTH_MIN)


async def _change_password(visit: HubContext) -> None:
    """Changes the user's own password, and starts a new session.

    The old password is required, as someone else may be using a screen that was left signed in.
    """
    form, name, sessions = visit.form, visit.actor.name, visit.sessions
    if not form["new"] or form["new"] != form["again"]:
        raise UsageError(at_field("again", "Type the same new password in both boxes."))
    if not await sessions.account_of(name, form["old"], client_address(visit.request)):
        raise UsageError(at_field("old", "That is not your present password."))
    await visit.do(requests.SetPassword(name, form["new"]))
    visit.renewed_cookie = sessions.begin(visit.hub.fleet.accounts[name.casefold()])
    if session := sessions.find(visit.renewed_cookie, is_use=True):
        session.result = Result(["Your password is changed, and you are signed out elsewhere."])


async def _integrations(visit: HubContext) -> Response:
    fleet, names = visit.hub.fleet, _company_names(visit)
    rows = (row for _, row in sorted(fleet.tokens.items()) if row.company in names)
    shown = filtered_page(visit, rows, lambda row: f"{row.name} {names[row.company]}")
    return visit.show(
        "integrations",
        shown=shown,
        names=names,
        alerts=fleet.alerts,
        is_orphaned=partial(is_orphaned, fleet),
    )


async def _issue_token(visit: HubContext) -> None:
    form = visit.form
    options = "strict_times" in form, "raw_states" in form
    await visit.do(requests.IssueToken(form["name"], form["company"], *options))


async def _revoke_token(visit: HubContext) -> None:
    await visit.do(requests.RevokeToken(visit.form["row"]))


async def _set_alert_webhook(visit: HubContext) -> None:
    await visit.do(requests.SetAlertWebhook(visit.form["url"], visit.form["secret"]))


PAGES = (
    Page("/accounts", _accounts, {"add": _add, "reset": _reset, "remove": _remove}),
    Page("/password", _password, {"password": _change_password}),
    Page(
        "/integrations",
        _integrations,
        {"token": _issue_token, "revoke": _revoke_token, "alerts": _set_alert_webhook},
    ),
)
