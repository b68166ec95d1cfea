"""Which decoder tries a kept record again. A module is imported only when a record needs it."""

from collections.abc import Iterable, Mapping
from functools import cache
from pkgutil import resolve_name
from typing import Any

from punchlog.events.punch import Punch, RawRecord

# The start of a record's form -> its decoder, and the settings that the decoder takes.
# A USB file's row means nothing without its header, so it has none: import the file again.
_DECODERS = {
    "zkteco": ("zkteco.records", ("swap_status",)),
    "adms": ("adms.records", ()),
    "sintech": ("sintech.frames", ()),
}


def decode_raws(raws: Iterable[RawRecord], settings: Mapping[str, Any]) -> dict[str, Punch]:
    """A record's data -> its punch, for those that decode today. `settings` are as logged."""
    return {raw.data: punch for raw in raws if (punch := _decode(raw, settings))}


def _decode(raw: RawRecord, settings: Mapping[str, Any]) -> Punch | None:
    module, names = _DECODERS.get(raw.form.partition("-")[0], ("", ()))
    if not module:
        return None
    try:
        punch: Punch | None = _decoder(module)(raw, *map(settings.get, names))
    except ValueError:
        # An anonymised export keeps a record's place, and not its bytes.
        return None
    return punch


@cache
def _decoder(module: str) -> Any:
    return resolve_name(f"{__package__}.{module}:decode_raw")
