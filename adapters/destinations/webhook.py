"""Delivers batches as Standard Webhooks. Network code is imported late, as `kind` explains."""

import secrets
from collections.abc import Sequence
from hashlib import sha256
from typing import Any, ClassVar
from urllib.parse import urlsplit

import msgspec

from punchlog.adapters.destinations import kind
from punchlog.events.clock import utc_text
from punchlog.events.delivery import Batch, Refusal
from punchlog.events.failures import Failure, Kind
from punchlog.events.settings import Machine, WebDestination
from punchlog.events.settings_values import check_secret, check_url, read_section


class Webhook(WebDestination, frozen=True, tag="webhook"):
    """The settings of a webhook destination."""

    knows_people_by_number: ClassVar[bool] = False

    url: str
    secret: str

    @property
    def label(self) -> str:
        # The URL's path may hold a token, so only a hash of it is shown.
        return f"webhook {urlsplit(self.url).netloc} #{sha256(self.url.encode()).hexdigest()[:6]}"


class WebhookDestination:
    """Posts each batch to a URL, as one signed JSON message."""

    def __init__(self, settings: Webhook, context: kind.DestinationContext) -> None:
        from punchlog.adapters.network.poster import WebhookPoster

        self._poster = WebhookPoster(settings.url, settings.secret, context.network, context.time)
        self._time = context.time

    async def send(self, batch: Batch) -> Refusal | None:
        # An empty batch only tests whether the machine is refused. An error such as "no punches" is
        # no refusal of the machine, so only a crash counts.
        return await self._post(batch, only_crash_fails=not batch.punches)

    async def _post(self, batch: Batch, *, only_crash_fails: bool = False) -> Refusal | None:
        from punchlog.adapters.network.receipts import crash_in, failure_in

        find_error = crash_in if only_crash_fails else failure_in
        body = {
            "type": "punches.recorded",
            "timestamp": utc_text(batch.started),
            "data": {
                "machine": {"serial": batch.serial, "name": batch.name},
                "historical": batch.historical,
                "punches": batch.punches,
            },
        }
        return await self._poster.post(batch.id, msgspec.json.encode(body), find_error)

    async def check_access(self, serial: str = "", name: str = "") -> None:
        """Posts a batch without punches, as the sender does to tell whose fault a refusal is."""
        empty = Batch(f"msg_{secrets.token_hex(12)}", self._time.utc(), serial, name, False, [])
        if refusal := await self._post(empty):
            raise Failure(
                Kind.REFUSED,
                f"{self._poster.where} answered {refusal.status} to a batch without punches. "
                "Check the address and the secret, and that the receiver knows this machine.",
            )

    async def ask_time(self) -> None:
        await self._poster.ask_time()

    async def close(self) -> None:
        await self._poster.close()


def _parse(table: dict[str, Any], machines: Sequence[Machine]) -> Webhook:
    settings = read_section(Webhook, table, kind.WHERE)
    check_url(settings.url, kind.WHERE, "url")
    check_secret(settings.secret, kind.WHERE)
    return settings


KIND = kind.DestinationKind(
    title="A webhook",
    hint="For another system. You need its address and secret.",
    asks=(
        kind.SettingField("url", "Webhook address", example="https://hr.example.com/punches"),
        kind.SettingField(
            "secret", "Secret", "It begins with whsec_.", is_secret=True, can_be_made=True
        ),
    ),
    settings=Webhook,
    parse=_parse,
    open=WebhookDestination,
)
