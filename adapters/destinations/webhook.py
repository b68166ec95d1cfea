"""Delivers batches as Standard Webhooks."""

import secrets

import msgspec

from punchlog.adapters.host.folder import DataFolder
from punchlog.adapters.network.poster import Poster
from punchlog.events.clock import utc_text
from punchlog.events.delivery import Batch, Refusal, TimeSource
from punchlog.events.failures import Failure, Kind
from punchlog.events.ports import Disk, Network
from punchlog.events.settings import Webhook


class WebhookDestination:
    def __init__(
        self, settings: Webhook, folder: DataFolder, disk: Disk, network: Network, time: TimeSource
    ) -> None:
        self._poster = Poster(settings.url, settings.secret, network, time)
        self._time = time

    async def send(self, batch: Batch) -> Refusal | None:
        body = {
            "type": "punches.recorded",
            "timestamp": utc_text(batch.started),
            "data": {
                "machine": {"serial": batch.serial, "name": batch.name},
                "historical": batch.historical,
                "punches": batch.punches,
            },
        }
        return await self._poster.post(batch.id, msgspec.json.encode(body))

    async def check_access(self, serial: str = "", name: str = "") -> None:
        """Posts a batch without punches, as the sender does to tell whose fault a refusal is."""
        empty = Batch(f"msg_{secrets.token_hex(12)}", self._time.utc(), serial, name, False, [])
        if refusal := await self.send(empty):
            raise Failure(
                Kind.REFUSED,
                f"{self._poster.where} answered {refusal.status} to a batch without punches. "
                "Check the url and the secret, and that the receiver knows this machine.",
            )

    async def ask_time(self) -> None:
        await self._poster.ask_time()

    async def close(self) -> None:
        await self._poster.close()
