"""Downloads updates over HTTPS, never leaving the publisher's domain, and checks their signature.

A signed manifest is a line of JSON, then its Ed25519 signature in base64. Both are in one file, so
that a server can never offer half of a release.
"""

import re
from base64 import b64decode, b64encode
from hashlib import sha256

import httpx
import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from punchlog.adapters.network.http_client import ANSWER_BYTES_MAX, TIMEOUT_SECONDS, HttpClient
from punchlog.events.delivery import TimeSource
from punchlog.events.failures import Failure, Kind
from punchlog.events.ports import Network
from punchlog.events.updates import UpdateManifest, UpdateRefusedError

REDIRECTS_MAX = 5
# 40 MB at 100 kbit/s.
DOWNLOAD_SECONDS = 3200


def is_within(url: str, domain: str) -> bool:
    """Whether `url` is HTTPS, and in `domain` or a subdomain of it.

    It uses the parser that makes the request, so the two cannot disagree about the host.
    """
    try:
        parsed = httpx.URL(url)
    except (httpx.InvalidURL, ValueError):
        return False
    if not domain or parsed.scheme != "https" or parsed.userinfo:
        return False
    return bool(re.fullmatch(rb"([a-z0-9-]+\.)*" + re.escape(domain.encode()), parsed.raw_host))


class Publisher:
    """A client for the update server.

    Each method raises `UpdateRefusedError`, or `Failure` when the server cannot be reached.
    """

    def __init__(self, domain: str, network: Network, time: TimeSource) -> None:
        self._domain = domain
        self._network = network
        self._time = time

    async def signed_manifest(self, url: str) -> bytes:
        return await self._get(url, TIMEOUT_SECONDS, ANSWER_BYTES_MAX)

    async def update_file(self, manifest: UpdateManifest) -> bytes:
        """Downloads the update file and checks its SHA-256.

        It stays in memory until it is unpacked, so nobody can swap it on disk.
        """
        data = await self._get(manifest.url, DOWNLOAD_SECONDS, manifest.size)
        if sha256(data).hexdigest() != manifest.sha256:
            raise UpdateRefusedError("changed", "Tell whoever supplies punchlog.")
        return data

    async def _get(self, url: str, seconds: float, bytes_max: int) -> bytes:
        for _ in range(REDIRECTS_MAX + 1):
            if not is_within(url, self._domain):
                raise UpdateRefusedError("off_domain", f"Updates come only from {self._domain}.")
            client = HttpClient(url, self._network, self._time)
            try:
                answer = await client.request(
                    "GET", client.url, {}, seconds=seconds, bytes_max=bytes_max
                )
            finally:
                await client.close()
            if 300 <= answer.status < 400 and "location" in answer.headers:
                url = _joined(client.url, answer.headers["location"])
                continue
            # A zip skips the check, as HTML inside it could be mistaken for a web page.
            if answer.status != 200 or not answer.body.startswith(b"PK"):
                client.check(answer)
            if answer.status != 200:
                raise Failure(Kind.REFUSED, f"{client.where} answered {answer.status}.")
            return answer.body
        raise Failure(Kind.HTTP_BLOCKED, f"{client.where} redirects without end.")


def _joined(url: httpx.URL, location: str) -> str:
    """Returns the URL that a redirect leads to, or "" if it is not valid."""
    try:
        return str(url.join(location))
    except (httpx.InvalidURL, ValueError):
        return ""


def sign(manifest: UpdateManifest, key: Ed25519PrivateKey) -> bytes:
    """Returns a manifest's JSON on one line, and its signature on the next."""
    text = msgspec.json.encode(manifest)
    return b"%b\n%b\n" % (text, b64encode(key.sign(text)))


def verify(signed: bytes, public_key: bytes) -> UpdateManifest:
    """Returns the manifest, parsed only if its signature holds. Raises `UpdateRefusedError`."""
    try:
        text, signature = signed.removeprefix(b"\xef\xbb\xbf").strip().splitlines()
        Ed25519PublicKey.from_public_bytes(public_key).verify(b64decode(signature), text)
    except (ValueError, InvalidSignature):
        raise UpdateRefusedError("signature", "Tell whoever supplies punchlog.") from None
    try:
        return msgspec.json.decode(text, type=UpdateManifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UpdateRefusedError("bad_file", f"Its manifest is wrong: {error}.") from None
