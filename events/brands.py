"""The registry of machine brands. It imports little, as `--help` needs it and must be quick."""

from typing import Literal, NamedTuple


class BrandTraits(NamedTuple):
    """How punchlog talks to the machines of one brand, and how it identifies them."""

    title: str
    # `reader`, `relay` and `decoder` name code in adapters/machines/, which is imported when it is
    # needed. A brand with both a reader and a relay pushes, and is read only as a fallback.
    reader: str = ""
    relay: str = ""
    # The function that tries again, after an upgrade, to decode a record that was kept raw.
    decoder: str = ""
    # The function that says whether such a record is now known to be no punch.
    no_punch_check: str = ""
    # The port on which the machine is read, unless the settings say otherwise.
    port: int = 0
    sign_in: Literal["", "comm key", "password"] = ""
    is_known_by_mac: bool = False
    # Its history is counted without being read, so the count has door events and refusals too.
    estimates_history: bool = False
    # How many characters at the end of a serial identify the machine. 0 means all of them.
    serial_ending: int = 0
    # Whether people can be written to it, in a way that real machines are known to take.
    takes_users: bool = False


BRANDS = {
    "zkteco": BrandTraits(
        "ZKTeco",
        reader="zkteco.reader:ZktecoReader",
        decoder="zkteco.records:decode_raw",
        port=4370,
        sign_in="comm key",
        takes_users=True,
    ),
    # A Hikvision's long serial holds the firmware version, so an upgrade changes all but the end.
    "hikvision": BrandTraits(
        "Hikvision",
        reader="hikvision.reader:HikvisionReader",
        decoder="hikvision.replies:decode_raw",
        no_punch_check="hikvision.replies:is_no_punch",
        port=80,
        sign_in="password",
        serial_ending=9,
        takes_users=True,
        estimates_history=True,
    ),
    "dahua": BrandTraits(
        "Dahua",
        reader="dahua.reader:DahuaReader",
        decoder="dahua.replies:decode_raw",
        estimates_history=True,
        port=80,
        sign_in="password",
    ),
    "adms": BrandTraits(
        "ADMS",
        reader="zkteco.reader:ZktecoReader",
        relay="adms.relay:serve",
        decoder="adms.messages:decode_raw",
        port=4370,
        sign_in="comm key",
        takes_users=True,
    ),
    "sintech": BrandTraits(
        "Sintech",
        relay="sintech.relay:serve",
        decoder="sintech.frames:decode_raw",
        is_known_by_mac=True,
    ),
    "file": BrandTraits("USB export"),
}

PULLED_BRANDS = tuple(name for name, brand in BRANDS.items() if brand.reader and not brand.relay)
PUSHING_BRANDS = tuple(name for name, brand in BRANDS.items() if brand.relay)

# The other names under which these machines are sold, in lower case with no spaces.
_OTHER_NAMES = {
    **dict.fromkeys(("zksoftware", "essl", "identix", "fingertec", "granding"), "zkteco"),
    **dict.fromkeys(("ronaldjack", "solution"), "zkteco"),
    "intelbras": "dahua",
    "realand": "sintech",
}
_IMPORT = "give file, and import its USB export"
_MAYBE_ADMS = f"If its menu has a cloud server or ADMS page, give adms. If not, {_IMPORT}"
# Names that do not tell the protocol, and what to do about each.
_ADVICE_ON_NAMES = {
    **dict.fromkeys(("biomax", "realtime", "mantra"), f"sells several kinds. {_MAYBE_ADMS}"),
    "hilook": f"is not known to work. Try hikvision. If that fails, {_IMPORT}",
    "cpplus": f"is not known to work. Try dahua. {_MAYBE_ADMS}",
    **dict.fromkeys(
        ("anviz", "suprema", "secureye"),
        f"has a protocol that punchlog does not speak. Instead, {_IMPORT}",
    ),
}


def brand_named(name: str) -> str:
    """Returns the key in `BRANDS` for a name that a person typed, such as "eSSL".

    Raises `ValueError`, whose text follows the setting's name: "brand must be one of...".
    """
    plain = "".join(filter(str.isalnum, name.casefold()))
    for brand in BRANDS:
        if plain == brand.replace("_", "") or _OTHER_NAMES.get(plain) == brand:
            return brand
    rule = f"must be one of {', '.join(BRANDS)}"
    if advice := _ADVICE_ON_NAMES.get(plain):
        raise ValueError(f"{rule}. {name.strip()} {advice}")
    raise ValueError(f"{rule}, or a name under which they are sold, such as essl")


def stable_serial(brand: str, serial: str) -> str:
    """Returns the part of a serial that never changes, casefolded as people type either case."""
    return serial[-BRANDS[brand].serial_ending :].casefold()
