"""Which decoder tries a kept record again. A module is imported only when a record needs it."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pkgutil import resolve_name
from typing import Any

import orjson

from punchlog.events.punch import Punch, RawRecord

Settings = Mapping[str, Any]


@cache
def _load(name: str) -> Any:
    return resolve_name(f"{__package__}.{name}")


def _listed(brand: str, raw: RawRecord) -> object:
    row = _load(f"{brand}.replies:row")(orjson.loads(bytes.fromhex(raw.data)))
    # Only the machine can say what its face showed at a time in UTC.
    return None if row.is_utc else row.found


# By the start of a record's form. A USB file's row means nothing without the file's header.
_DECODERS: dict[str, Callable[[RawRecord, Settings], object]] = {
    "zkteco": lambda raw, s: _load("zkteco.records:decode_raw")(raw, s.get("swap_status", False)),
    "hikvision": lambda raw, _: _listed("hikvision", raw),
    "dahua": lambda raw, _: _listed("dahua", raw),
    "adms": lambda raw, _: _load("adms.records:decode_raw")(raw),
    "sintech": lambda raw, _: _load("sintech.frames:decode_raw")(raw),
}


def decode_raws(raws: Iterable[RawRecord], settings: Settings) -> dict[str, Punch]:
    """A record's data -> its punch, for those that decode today. `settings` are as logged."""
    return {raw.data: punch for raw in raws if isinstance(punch := _decode(raw, settings), Punch)}


def _decode(raw: RawRecord, settings: Settings) -> object:
    decode = _DECODERS.get(raw.form.partition("-")[0])
    try:
        return decode(raw, settings) if decode else None
    except ValueError:
        # An anonymised export keeps a record's place, and not its bytes.
        return None
