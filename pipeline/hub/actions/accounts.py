"""Actions on accounts, read API tokens and the webhook for alerts."""

import secrets
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from punchlog.adapters.destinations.registry import parse_destination
from punchlog.events.failures import UsageError
from punchlog.events.fleet import (
    AccountRemoved,
    AccountSaved,
    AlertsPointed,
    HubAccount,
    Token,
    TokenIssued,
    TokenRevoked,
)
from punchlog.events.problems import advise, at_field
from punchlog.events.settings_values import check_url
from punchlog.events.words import count
from punchlog.pipeline.hub import requests
from punchlog.pipeline.hub.actions.typed import errors_at, hub_worded_errors
from punchlog.pipeline.hub.hub import Hub
from punchlog.pipeline.hub.passwords import generate_password, hash_password
from punchlog.pipeline.runtime.requests import Result
from punchlog.stages.hub.access import (
    Actor,
    NotFound,
    check_not_archived,
    checked_name,
    resolve_company,
)
from punchlog.stages.hub.fleet import Fleet


def _account(fleet: Fleet, actor: Actor, name: str) -> HubAccount:
    """Returns the account of that name. Raises `NotFound` if the actor may see none."""
    row = fleet.accounts.get(" ".join(name.split()).casefold())
    if row is None or (actor.company and row.company != actor.company):
        raise NotFound(f"No account is called {name!r}.")
    return row


def _company_in_use(fleet: Fleet, actor: Actor, typed: str) -> str:
    row = resolve_company(fleet, actor, typed)
    check_not_archived(fleet, row)
    return row.id


async def _save(hub: Hub, actor: Actor, row: HubAccount, typed: str, *, is_new: bool) -> Result:
    password = typed or generate_password()
    row = replace(row, secret=hub.new_id("secret"))

    def save(fleet: Fleet) -> list[AccountSaved]:
        if is_new == (row.name.casefold() in fleet.accounts):
            raise UsageError(
                at_field("name", f"The name {row.name} is {'taken' if is_new else 'gone'}.")
            )
        return [AccountSaved(row, is_new, by=actor.name, company=row.company)]

    [saved] = await hub.change(save, {row.secret: await hash_password(password)})
    result = Result([f"{saved.describe('')}."], data={"name": row.name})
    if not typed:
        lead = "Its password, which is not shown again:"
        result.add_line(advise(lead, "hub_copy_secret", secret=password))
        result.data["password"] = password
    return result


async def save_account(hub: Hub, actor: Actor, request: requests.SaveAccount) -> Result:
    typed = request.company or actor.company
    company = typed and _company_in_use(hub.fleet, actor, typed)
    row = HubAccount(checked_name(request.name, "an account"), "", company, request.is_read_only)
    return await _save(hub, actor, row, request.password, is_new=True)


async def set_password(hub: Hub, actor: Actor, request: requests.SetPassword) -> Result:
    row = _account(hub.fleet, actor, request.name)
    if row.name != actor.name:
        actor.must_be_no_reader()
    return await _save(hub, actor, row, request.password, is_new=False)


async def remove_account(hub: Hub, actor: Actor, request: requests.RemoveAccount) -> Result:
    tokens: list[Token] = []

    def remove(fleet: Fleet) -> list[AccountRemoved]:
        row = _account(fleet, actor, request.name)
        if row.name == actor.name and not actor.is_local:
            raise UsageError("You cannot remove your own account.")
        tokens.extend(fleet.tokens_made_by(row.name))
        return [AccountRemoved(row.name, by=actor.name, company=row.company)]

    [removed] = await hub.change(remove)
    result = Result([f"{removed.describe('')}."])
    if tokens:
        names = ", ".join(row.name for row in tokens)
        result.warnings.append(
            f"{removed.name} made {count(len(tokens), 'API token')}: {names}. "
            "A token goes on working until it is revoked."
        )
    return result


async def issue_token(hub: Hub, actor: Actor, request: requests.IssueToken) -> Result:
    token = f"plt_{secrets.token_urlsafe(32)}"
    if request.is_for_metrics:
        actor.must_run_the_hub()
        if request.company or request.has_strict_times or request.has_raw_states:
            raise UsageError("A token for the hub's metrics takes no company or BioTime option.")
    company = "" if request.is_for_metrics else _company_in_use(hub.fleet, actor, request.company)
    row = Token(
        checked_name(request.name, "a token"),
        company,
        hub.new_id("secret"),
        has_strict_times=request.has_strict_times,
        has_raw_states=request.has_raw_states,
    )

    def issue(fleet: Fleet) -> list[TokenIssued]:
        if row.name.casefold() in fleet.tokens:
            raise UsageError(at_field("name", f"The name {row.name} is taken."))
        return [TokenIssued(row, by=actor.name, company=company)]

    await hub.change(issue, {row.secret: hub.vault.digest(token)})
    result = Result(data={"token": token})
    result.add_line(advise("The token, which is not shown again:", "hub_copy_secret", secret=token))
    return result


async def revoke_token(hub: Hub, actor: Actor, request: requests.RevokeToken) -> Result:
    def revoke(fleet: Fleet) -> list[TokenRevoked]:
        row = fleet.tokens.get(request.name.strip().casefold())
        if row is None or not actor.sees(row.company):
            raise NotFound(f"No token is called {request.name!r}.")
        return [TokenRevoked(row.name, by=actor.name, company=row.company)]

    [revoked] = await hub.change(revoke)
    return Result([f"{revoked.describe('')}."])


async def set_alert_webhook(hub: Hub, actor: Actor, request: requests.SetAlertWebhook) -> Result:
    actor.must_run_the_hub()
    url, secret = request.url.strip(), request.secret.strip()
    with hub_worded_errors():
        if url:
            with errors_at("url"):
                check_url(url, "The address")
        if url and secret:
            parse_destination({"kind": "webhook", "url": url, "secret": secret})
    # The address may hold a token, so the log has only its host.
    event = AlertsPointed(urlsplit(url).netloc, url and hub.new_id("secret"), by=actor.name)
    stored = {event.secret: msgspec.json.encode((url, secret)).decode()} if url else {}
    await hub.change(lambda fleet: [event], stored)
    return Result([f"{event.describe('')}."])
