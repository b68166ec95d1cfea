"""Turns ISAPI's users and templates into people, and fits people to one terminal. Pure."""

from base64 import b64decode
from dataclasses import dataclass, field
from typing import Any

import orjson

from punchlog.adapters.machines.digest_http import bad_reply
from punchlog.adapters.machines.hikvision.replies import Fields, parse_document, section, text_of
from punchlog.adapters.machines.numbered.rows import is_readable_staff, whole_number
from punchlog.adapters.machines.user_fitting import (
    enrolled_after,
    fit_name,
    fit_templates,
    is_digits,
)
from punchlog.events.machine_users import Fitted, MachineUser, Template
from punchlog.events.words import count

RECORD_FORM = "hikvision-json"
FINGER_FORM = "hikvision"
NORMAL_CARD = "normalCard"
NORMAL_FINGER, DURESS_FINGER = "normalFP", "hijackFP"
# These are used where the machine's capabilities give no length.
_LENGTHS_MAX = {"employeeNo": 32, "name": 32, "password": 8, "cardNo": 20}
# `MachineUser` has the first four. The machine makes the rest itself, and may refuse them.
_NOT_IN_RECORD = {"employeeNo", "name", "password", "localUIRight"}
_NOT_IN_RECORD |= {"numOfCard", "numOfFP", "numOfFace", "openDoorTime", "faceURL", "photoURL"}
# A newcomer never expires, and has schedule 1, which is all day, at the one door.
_NEWCOMER = {
    "userType": "normal",
    "Valid": {
        "enable": False,
        "beginTime": "2000-01-01T00:00:00",
        "endTime": "2037-12-31T23:59:59",
        "timeType": "local",
    },
    "doorRight": "1",
    "RightPlan": [{"doorNo": 1, "planTemplateNo": "1"}],
}


@dataclass(repr=False)
class Terminal:
    """What a read has shown of a terminal: what it takes, and who is on it."""

    # The capabilities of users and of cards, by the name of the field.
    limits: Fields
    # Empty where the terminal has no faces.
    face_form: str
    has_fingers: bool
    has_cards: bool
    users: dict[str, MachineUser] = field(default_factory=dict)
    # Card number -> staff number.
    card_holders: dict[str, str] = field(default_factory=dict)

    def length_max(self, name: str) -> int:
        return whole_number(section(self.limits, name).get("@max")) or _LENGTHS_MAX[name]

    def fits(self, name: str, value: str) -> bool:
        least = whole_number(section(self.limits, name).get("@min")) or 1
        is_plain = value.isascii() and value.isalnum()
        return is_plain and least <= len(value) <= self.length_max(name)


def decode_person(row: Fields, cards: list[Fields]) -> MachineUser:
    """Returns the person in a `UserInfo` row, with their `CardInfo` rows and no templates."""
    kinds = {text_of(card, "cardNo"): text_of(card, "cardType") for card in cards}
    record = {
        "UserInfo": {name: value for name, value in row.items() if name not in _NOT_IN_RECORD},
        "cardTypes": {card: kind for card, kind in kinds.items() if kind not in ("", NORMAL_CARD)},
    }
    return MachineUser(
        staff=text_of(row, "employeeNo"),
        name=text_of(row, "name"),
        role="admin" if row.get("localUIRight") in (True, "true") else "user",
        pin=text_of(row, "password"),
        cards=tuple(kinds),
        fingers=whole_number(row.get("numOfFP")),
        faces=whole_number(row.get("numOfFace")),
        record=orjson.dumps(record, option=orjson.OPT_SORT_KEYS),
        record_form=RECORD_FORM,
    )


def decode_finger(row: Fields) -> Template:
    number, kind = whole_number(row.get("fingerPrintID")), text_of(row, "fingerType")
    if number is None or not 1 <= number <= 10:
        raise bad_reply("a finger has no number from 1 to 10")
    # A finger of another kind, such as one that ends an alarm, gets a form that no machine takes,
    # so that it never comes back as an ordinary one.
    form = FINGER_FORM if kind in ("", NORMAL_FINGER, DURESS_FINGER) else f"{FINGER_FORM}-special"
    data = decode_template(text_of(row, "fingerData"))
    return Template("finger", number - 1, data, form, is_duress=kind == DURESS_FINGER)


def decode_template(text: str) -> bytes:
    try:
        data = b64decode("".join(text.split()), validate=True)
    except ValueError:
        data = b""
    if not data:
        raise bad_reply("a template is empty or damaged")
    return data


def objects_in(value: Any) -> list[Fields]:
    """Returns a reply's list of objects, which is empty if the reply left it out."""
    if not isinstance(value, list | None) or not all(isinstance(row, dict) for row in value or ()):
        raise bad_reply("a page is not a list of records")
    return value or []


def user_info(user: MachineUser, present: MachineUser | None) -> Fields:
    """Returns the whole `UserInfo` that writes a fitted person."""
    info = section(parse_document(user.record), "UserInfo")
    info |= {"employeeNo": user.staff, "name": user.name, "localUIRight": user.role == "admin"}
    if present and user.name == present.name and "\N{REPLACEMENT CHARACTER}" in user.name:
        # The machine's bytes were not UTF-8, and would be spoilt if they were sent back.
        del info["name"]
    # Some firmware keeps a PIN that it does not show, which an empty one would erase.
    if user.pin or (present and present.pin):
        info["password"] = user.pin
    return info


def card_type(user: MachineUser, card: str) -> str:
    return text_of(section(parse_document(user.record), "cardTypes"), card) or NORMAL_CARD


def fit(user: MachineUser, terminal: Terminal) -> Fitted:
    """Returns a person as the terminal would keep them."""
    present = terminal.users.get(user.staff)
    record = user.record if user.record_form == RECORD_FORM else present and present.record
    record = record or decode_person(_NEWCOMER, []).record
    if obstacle := _obstacle_to_person(user.staff, record, terminal):
        return Fitted(None, (obstacle,))
    losses: list[str] = []
    name, pin = user.name, user.pin
    if not present or name != present.name:
        name = fit_name(name, terminal.length_max("name"), "utf-8", losses)
    if user.role in ("enroller", "manager"):
        losses.append(f"the role of {user.role}, as the machine has only users and administrators")
    old_pin = present.pin if present else ""
    if pin not in ("", old_pin) and not (is_digits(pin) and terminal.fits("password", pin)):
        losses.append("the PIN, as the machine takes none of that length or with such characters")
        pin = old_pin
    cards = _fit_cards(user, present.cards if present else (), terminal, losses)
    templates = fit_templates(user.templates, lambda each: _obstacle(each, terminal), losses)
    fitted = MachineUser(
        staff=user.staff,
        name=name,
        role="admin" if user.role == "admin" else "user",
        pin=pin,
        cards=cards,
        fingers=enrolled_after("finger", present, templates),
        faces=enrolled_after("face", present, templates),
        templates=templates,
        record=record,
        record_form=RECORD_FORM,
    )
    return Fitted(fitted, tuple(losses))


def _obstacle_to_person(staff: str, record: bytes, terminal: Terminal) -> str:
    is_present = staff in terminal.users and is_readable_staff(staff)
    if not (is_present or terminal.fits("employeeNo", staff)):
        most = terminal.length_max("employeeNo")
        return f"the machine takes staff numbers of up to {most} letters and digits"
    kind = text_of(section(parse_document(record), "UserInfo"), "userType")
    offered = text_of(section(terminal.limits, "userType"), "@opt")
    if kind and offered and kind not in offered.split(","):
        # As an ordinary user, somebody who was blocked would be let in.
        return "the machine does not have their type of user, such as blocked or visitor"
    return ""


def _fit_cards(
    user: MachineUser, held: tuple[str, ...], terminal: Terminal, losses: list[str]
) -> tuple[str, ...]:
    """Returns the cards that a person will have, which include all that they have now."""
    if kept := set(held).difference(user.cards):
        losses.append(
            f"the removal of {count(len(kept), 'card')}, which must be done on the machine"
        )
    cards = list(held)
    for card in dict.fromkeys(card for card in user.cards if card not in held):
        if not terminal.has_cards:
            losses.append("a card, as the machine takes no cards")
        elif not terminal.fits("cardNo", card):
            losses.append("a card, as the machine takes no such card number")
        elif holder := terminal.card_holders.get(card):
            losses.append(f"a card, as {holder} has it on the machine")
        else:
            cards.append(card)
    return tuple(cards)


def _obstacle(template: Template, terminal: Terminal) -> str:
    if template.kind == "face":
        if not terminal.face_form:
            return "the machine takes no faces"
        return "" if template.form == terminal.face_form else "the machine is of another model"
    if not terminal.has_fingers:
        return "the machine takes no fingers"
    return "" if template.form == FINGER_FORM else "the machine has another algorithm"
