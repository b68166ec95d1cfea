"""Sends each machine's list of names to a platform that holds another version of it."""

from collections.abc import Mapping
from contextlib import suppress

from punchlog.adapters.platform.client import PlatformRefusal
from punchlog.pipeline.platform_link import PlatformLink
from punchlog.stages.features.names import counts_of, in_parts, version_of, within_limits

# A list that the platform refused, or did not keep, is not sent again for this long.
RETRY_SECONDS = 15 * 60


class NameSender:
    """Sends the lists that a heartbeat's answer shows the platform to lack."""

    def __init__(self, link: PlatformLink) -> None:
        self._link = link
        # By serial: the version that the platform has yet to confirm, and when it may go again.
        self._unconfirmed: dict[str, tuple[str, float]] = {}

    async def send(self, versions_held: Mapping[str, str]) -> None:
        """Sends each list whose version is not the one that the platform holds.

        A platform that takes no names gives no versions, and so gets no request. Raises `Failure`.
        """
        app = self._link.app
        for serial, version_held in versions_held.items():
            journal = app.journals.get(serial)
            names = within_limits(journal.state.profile.names) if journal else {}
            counts = counts_of(journal.state.users, names) if journal else None
            version, now = version_of(names, counts), app.world.clock.monotonic()
            version_tried, retry_at = self._unconfirmed.get(serial, ("", now))
            if version == version_held:
                self._unconfirmed.pop(serial, None)
            elif version != version_tried or now >= retry_at:
                self._unconfirmed[serial] = version, now + RETRY_SECONDS
                # No punch depends on names, so a refusal is not a problem for the PC's user.
                with suppress(PlatformRefusal):
                    for part in in_parts(serial, names, counts):
                        await self._link.call("POST", "/v1/names", part, answer=object)
