"""Makes an export. It reads the logs without their lock, so it works beside the service."""

import secrets
from contextlib import ExitStack
from datetime import datetime
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from punchlog.adapters.destinations.csv_rows import csv_text
from punchlog.adapters.evidence.bundle import new_bundle
from punchlog.adapters.evidence.cut import Cut
from punchlog.adapters.evidence.manifest import (
    MANIFEST_VERSION,
    PUNCHES,
    REPORT,
    ExportedLog,
    Manifest,
    key_fingerprint,
)
from punchlog.adapters.evidence.report import render_report
from punchlog.adapters.host.disk import SystemDisk
from punchlog.adapters.host.folder import DataFolder
from punchlog.adapters.host.identity import pc_key
from punchlog.events import VERSION
from punchlog.events.failures import UsageError
from punchlog.pipeline.evidence.excerpt import CSV_COLUMNS, Excerpt
from punchlog.stages.decisions.waiting import Selection
from punchlog.stages.views.anonymous import Anonymiser


def export(
    folder: DataFolder, out: Path, chosen: Selection, *, anonymise: bool, by: str, now: datetime
) -> tuple[Manifest, str]:
    """Returns the manifest, and the fingerprint of the key that signed it."""
    disk = SystemDisk()
    serials = [serial for serial in folder.serials(disk) if chosen.serial in ("", serial)]
    if not serials:
        raise UsageError(
            f"There is nothing to export in {folder.root}. Check --data, or run `punchlog sync`."
        )
    # The PC's key never vouches for lines that it did not store.
    key = Ed25519PrivateKey.generate() if anonymise else pc_key(folder)
    anonymiser = Anonymiser(secrets.token_bytes(32)) if anonymise else None
    cuts = {serial: Cut(disk, folder.log_of(serial or None)) for serial in (*serials, "")}

    with new_bundle(out) as bundle, ExitStack() as spools:
        parts: list[tuple[ExportedLog, Excerpt]] = []
        for serial, cut in cuts.items():
            name = folder.log_of(serial or None).relative_to(folder.root)
            spool = spools.enter_context(TemporaryFile(dir=out.parent))
            excerpt = Excerpt(serial, name, cut, spool, anonymiser)
            log = excerpt.write(bundle, chosen if serial else _days_for_pc(chosen, parts))
            if log and (log.head.line or log.damage):
                parts.append((log, excerpt))
        machines = [(log, excerpt) for log, excerpt in parts if log.serial]
        if not machines:
            raise UsageError("Nothing was recorded on or before those days. Check the dates.")
        rows = chain.from_iterable(excerpt.csv() for _, excerpt in machines)
        bundle.add(PUNCHES, chain([csv_text([CSV_COLUMNS]).encode()], rows), may_be_huge=True)
        manifest = Manifest(
            v=MANIFEST_VERSION,
            program=f"punchlog {VERSION}",
            made=now.replace(microsecond=0),
            by=anonymiser.user(by) if anonymiser else by,
            anonymised=anonymise,
            machine=chosen.serial,
            first_day=chosen.first_day,
            last_day=chosen.last_day,
            logs=[log for log, _ in parts],
        )
        fingerprint = key_fingerprint(key.public_key())
        bundle.add(REPORT, [render_report(manifest, fingerprint, parts)])
        bundle.sign(manifest, key)
    return manifest, fingerprint


def _days_for_pc(chosen: Selection, parts: list[tuple[ExportedLog, Excerpt]]) -> Selection:
    """The PC's own log says whether the service ran, so it spans all the machines' lines."""
    days = [at.date().isoformat() for _, excerpt in parts for at in excerpt.times or ()]
    return Selection(
        first_day=chosen.first_day and min([chosen.first_day, *days]),
        last_day=chosen.last_day and max([chosen.last_day, *days]),
    )
