"""The registry of brands. It loads quickly, as `--help` needs it."""

from typing import Literal, NamedTuple


class Traits(NamedTuple):
    title: str
    # `reader`, `relay` and `decoder` name code in adapters/machines/, which is imported when it is
    # needed. A brand with both of the first two pushes, and is read only as a backstop.
    reader: str = ""
    relay: str = ""
    # Tries a record that was kept raw again, after an upgrade.
    decoder: str = ""
    # Where it is read, unless the settings say otherwise.
    port: int = 0
    sign_in: Literal["", "comm key", "password"] = ""
    is_known_by_mac: bool = False
    # How much of a serial's end tells one machine from another. 0 is all of it.
    serial_ending: int = 0


BRANDS = {
    "zkteco": Traits(
        "ZKTeco",
        reader="zkteco.reader:ZktecoReader",
        decoder="zkteco.records:decode_raw",
        port=4370,
        sign_in="comm key",
    ),
    # Its long serial holds the firmware's version, so an upgrade changes all but the end.
    "hikvision": Traits(
        "Hikvision",
        reader="hikvision.reader:HikvisionReader",
        decoder="hikvision.replies:decode_raw",
        port=80,
        sign_in="password",
        serial_ending=9,
    ),
    "dahua": Traits(
        "Dahua",
        reader="dahua.reader:DahuaReader",
        decoder="dahua.replies:decode_raw",
        port=80,
        sign_in="password",
    ),
    "adms": Traits(
        "ADMS",
        reader="zkteco.reader:ZktecoReader",
        relay="adms.relay:serve",
        decoder="adms.records:decode_raw",
        port=4370,
        sign_in="comm key",
    ),
    "sintech": Traits(
        "Sintech",
        relay="sintech.relay:serve",
        decoder="sintech.frames:decode_raw",
        is_known_by_mac=True,
    ),
    "file": Traits("USB export"),
}

PULLED_BRANDS = tuple(name for name, brand in BRANDS.items() if brand.reader and not brand.relay)
PUSHING_BRANDS = tuple(name for name, brand in BRANDS.items() if brand.relay)


def lasting_part(brand: str, serial: str) -> str:
    """What every form of one machine's serial has in common. People type it in either case."""
    return serial[-BRANDS[brand].serial_ending :].casefold()
