"""Delivers batches as Standard Webhooks."""

import msgspec

from punchlog.adapters.host.folder import DataFolder
from punchlog.adapters.network.poster import Poster
from punchlog.events.clock import utc_text
from punchlog.events.delivery import Batch, Refusal, TimeSource
from punchlog.events.ports import Disk, Network
from punchlog.events.settings import Webhook


class WebhookDestination:
    def __init__(
        self, settings: Webhook, folder: DataFolder, disk: Disk, network: Network, time: TimeSource
    ) -> None:
        self._poster = Poster(settings.url, settings.secret, network, time)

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

    async def ask_time(self) -> None:
        await self._poster.ask_time()

    async def close(self) -> None:
        await self._poster.close()
