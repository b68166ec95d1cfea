"""Reads and writes the people on a Hikvision terminal, with their cards, fingers and faces.

`UserInfoDetail/Delete` must never be used: given one person, it has erased everyone.
"""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Awaitable, Collection, Sequence
from contextlib import suppress

import anyio
from msgspec.structs import replace

from punchlog.adapters.machines.digest_http import UnsupportedRequest, bad_reply
from punchlog.adapters.machines.hikvision import user_records as records
from punchlog.adapters.machines.hikvision.isapi import PLAIN_PAGE_ROWS, Isapi
from punchlog.adapters.machines.hikvision.replies import (
    Fields,
    RefusedContent,
    is_no_match,
    section,
    text_of,
)
from punchlog.adapters.machines.hikvision.user_records import Terminal, objects_in
from punchlog.adapters.machines.numbered.rows import whole_number
from punchlog.adapters.machines.user_fitting import refusals_text, require_staff
from punchlog.events.failures import Failure, Kind
from punchlog.events.machine_users import Fitted, MachineUser, Template, UserTable

# The waits before each question about a finger that the machine is still storing.
PROGRESS_SECONDS = (0.1, 0.2, 0.5, 1.0, 2.0, 4.0)
ROWS_MAX = 500_000
_STORED, _DUPLICATE = 1, 5
_MAY_BE_FULL = "refused; it may be full"
_FACE_LIBRARY = {"faceLibType": "blackFD", "FDID": "1"}
_FACE_SEARCH = "Intelligent/FDLib/FDSearch"
_FINGER_SEARCH = "AccessControl/FingerPrintUpload"
_CARD_SEARCH = "AccessControl/CardInfo/Search"


class _NotStored(Exception):
    """The machine refused one part of a write. The argument names it, for a message."""


class HikvisionUserStore:
    """The `UserStore` of a Hikvision terminal, for one visit."""

    def __init__(self, isapi: Isapi) -> None:
        self._isapi = isapi
        self._terminal: Terminal | None = None

    async def read_users(
        self, templates_of: Collection[str] | None, needed: Collection[str] = ()
    ) -> UserTable:
        terminal, rows = await self._read_people()
        users = terminal.users
        wanted = list(users if templates_of is None else users.keys() & set(templates_of))
        # Faces are found by one search of them all, and fingers by a search for each person.
        has_faces = terminal.face_form and any(users[staff].faces != 0 for staff in wanted)
        faces = await self._faces() if has_faces else {}
        gives_faces = bool(terminal.face_form)
        for staff in wanted:
            user, templates = users[staff], []
            if terminal.has_fingers:
                templates = await self._fingers(user)
                user = replace(user, fingers=len(templates))
            if faces.get(staff):
                data = records.decode_template(faces[staff])
                templates.append(Template("face", 0, data, terminal.face_form))
            elif user.faces or staff in faces:
                gives_faces = False
            if has_faces and user.faces is None:
                user = replace(user, faces=int(staff in faces))
            users[staff] = replace(user, templates=tuple(templates))
        is_withheld = {
            "PINs": bool(rows) and not any("password" in row for row in rows),
            "cards": not terminal.has_cards and any(row.get("numOfCard") for row in rows),
            "fingers": not terminal.has_fingers and any(user.fingers for user in users.values()),
            "faces": not gives_faces and (bool(faces) or any(u.faces for u in users.values())),
        }
        # No room is given, as `maxRecordNum` may be the size of a batch and not of the machine.
        not_given = tuple(name for name, is_so in is_withheld.items() if is_so)
        return UserTable(users=list(users.values()), not_given=not_given)

    def fitted(self, user: MachineUser) -> Fitted:
        if self._terminal is None:
            raise ValueError("The machine's people must be read first.")
        return records.fit(user, self._terminal)

    async def write_users(self, users: Sequence[MachineUser]) -> None:
        require_staff([user.staff for user in users])
        # An earlier attempt may have added some of them, so who is there is read again.
        terminal, _ = await self._read_people()
        has_newcomers = any(user.staff not in terminal.users for user in users)
        with_faces = await self._faces() if has_newcomers and terminal.face_form else {}
        with_leftovers = {*with_faces, *terminal.card_holders.values()} - terminal.users.keys()
        refusals: list[str] = []
        for user in users:
            if user.staff in with_leftovers:
                refusals.append(f"{user.staff} (somebody's face or card is left at that number)")
            else:
                refusals += await self._write_person(user, terminal)
        if refusals:
            raise Failure(Kind.REFUSED, refusals_text(refusals))

    async def remove_user(self, staff: str) -> None:
        require_staff([staff])
        if staff not in await self._user_rows():
            return
        condition = {"UserInfoDelCond": {"EmployeeNoList": [{"employeeNo": staff}]}}
        try:
            await self._isapi.change("PUT", "AccessControl/UserInfo/Delete", condition)
        except UnsupportedRequest:
            raise UnsupportedRequest(
                f"This firmware has no safe way to remove one person. Remove {staff} at the "
                "machine."
            ) from None

    # Reading

    async def _read_people(self) -> tuple[Terminal, list[Fields]]:
        """Reads everyone but their templates, and returns that with the machine's own rows."""
        terminal = self._terminal or await self._probe()
        rows = await self._user_rows()
        cards = await self._search("CardInfo", "cardNo") if terminal.has_cards else {}
        cards_of = defaultdict(list)
        for card in cards.values():
            cards_of[text_of(card, "employeeNo")].append(card)
        terminal.card_holders = {card: text_of(row, "employeeNo") for card, row in cards.items()}
        terminal.users = {
            staff: records.decode_person(row, cards_of[staff]) for staff, row in rows.items()
        }
        self._terminal = terminal
        return terminal, list(rows.values())

    async def _probe(self) -> Terminal:
        """Finds what the machine takes. Searches are tried, as capabilities leave some out."""
        isapi, limits = self._isapi, dict[str, object]()
        about = await isapi.get("System/deviceInfo", "DeviceInfo")
        for root in ("CardInfo", "UserInfo"):
            with suppress(UnsupportedRequest):
                limits |= await isapi.get(f"AccessControl/{root}/capabilities?format=json", root)
        page = {"searchResultPosition": 0, "maxResults": 1}
        cards = {"CardInfoSearchCond": page | {"searchID": isapi.new_search_id()}}
        fingers = {"FingerPrintCond": {"searchID": isapi.new_search_id(), "employeeNo": "1"}}
        has_faces = await _is_known(isapi.query(_FACE_SEARCH, _FACE_LIBRARY | page))
        model = text_of(about, "model") or text_of(about, "serialNumber")
        return Terminal(
            limits,
            face_form=f"hikvision-{model}" if has_faces else "",
            has_fingers=await _is_known(isapi.query(_FINGER_SEARCH, fingers)),
            has_cards=await _is_known(isapi.query(_CARD_SEARCH, cards)),
        )

    async def _user_rows(self) -> dict[str, Fields]:
        return await self._search("UserInfo", "employeeNo")

    async def _search(self, table: str, key: str) -> dict[str, Fields]:
        condition = {"searchID": self._isapi.new_search_id()}
        return await self._all_rows(
            f"AccessControl/{table}/Search", f"{table}Search", condition, table, key
        )

    async def _faces(self) -> dict[str, str]:
        """Returns each face's template in base64, or "" where none is given, by staff number."""
        rows = await self._all_rows(_FACE_SEARCH, "", _FACE_LIBRARY, "MatchList", "FPID")
        return {staff: text_of(row, "modelData") for staff, row in rows.items()}

    async def _all_rows(
        self, path: str, root: str, condition: dict[str, str], listed: str, key: str
    ) -> dict[str, Fields]:
        """Returns all of a search's rows by `key`. A search with no `root` has no wrapper.

        A page may be short and still say that it is the last, so only the total ends the search.
        """
        rows: dict[str, Fields] = {}
        total = None
        while total is None or len(rows) < total:
            asked = condition | {"searchResultPosition": len(rows), "maxResults": PLAIN_PAGE_ROWS}
            reply = await self._isapi.query(path, {f"{root}Cond": asked} if root else asked)
            page = section(reply, root) if root else reply
            found, stated = objects_in(page.get(listed)), whole_number(page.get("totalMatches"))
            if total is None and not found and not stated and (stated == 0 or is_no_match(page)):
                break
            new = {text_of(row, key): row for row in found}
            is_sound = new and len(new) == len(found) and rows.keys().isdisjoint(new)
            if not is_sound or not stated or stated > ROWS_MAX or total not in (None, stated):
                raise bad_reply("its list of people came short, or changed while it was read")
            rows |= new
            total = stated
        return rows

    async def _fingers(self, user: MachineUser) -> list[Template]:
        """Returns a person's fingers, which may come all at once, or one at each request."""
        condition = {"searchID": self._isapi.new_search_id(), "employeeNo": user.staff}
        fingers: dict[int, Template] = {}
        while user.fingers is None or len(fingers) < user.fingers:
            # A request that is sent again could pass over a finger, so this one never is.
            reply = await self._isapi.send("POST", _FINGER_SEARCH, {"FingerPrintCond": condition})
            if "FingerPrintInfo" not in reply:
                raise bad_reply("the expected FingerPrintInfo is missing")
            rows = objects_in(section(reply, "FingerPrintInfo").get("FingerPrintList"))
            found = {finger.index: finger for finger in map(records.decode_finger, rows)}
            if found.keys() <= fingers.keys():
                break
            fingers |= found
        if len(fingers) < (user.fingers or 0):
            raise bad_reply("it gave fewer of a person's fingers than it counts")
        return [fingers[index] for index in sorted(fingers)]

    # Writing

    async def _write_person(self, user: MachineUser, terminal: Terminal) -> list[str]:
        """Writes one person, and returns the parts that the machine refused."""
        present, fitted = terminal.users.get(user.staff), records.fit(user, terminal)
        if fitted.user is None:
            return [f"{user.staff} ({fitted.losses[0]})"]
        user, refusals = fitted.user, []
        try:
            await self._write_record(user, present)
        except _NotStored as error:
            return [str(error)]
        terminal.users[user.staff] = user
        new_cards = [card for card in user.cards if card not in terminal.card_holders]
        parts: list[str | Template] = [*new_cards, *user.templates]
        for part in parts:
            try:
                if isinstance(part, str):
                    await self._write_card(user, part)
                    terminal.card_holders[part] = user.staff
                elif part.kind == "face":
                    await self._write_face(user.staff, part)
                else:
                    await self._write_finger(user.staff, part, terminal)
            except _NotStored as error:
                refusals.append(str(error))
        return refusals

    async def _write_record(self, user: MachineUser, present: MachineUser | None) -> None:
        info = records.user_info(user, present)
        if present and info == records.user_info(present, present):
            return
        method, name = ("PUT", "Modify") if present else ("POST", "Record")
        # Some firmware refuses those two, and takes only `SetUp`.
        try:
            await self._isapi.change(method, f"AccessControl/UserInfo/{name}", {"UserInfo": info})
            return
        except UnsupportedRequest as error:
            was_known = isinstance(error, RefusedContent)
        document = {"UserInfo": info | {"mode": "add"}}
        try:
            await self._isapi.change("PUT", "AccessControl/UserInfo/SetUp", document)
        except UnsupportedRequest as error:
            if was_known or isinstance(error, RefusedContent):
                raise _NotStored(f"{user.staff} ({_MAY_BE_FULL})") from None
            raise UnsupportedRequest("This firmware has no known way to write people.") from None

    async def _write_card(self, user: MachineUser, card: str) -> None:
        info = {"employeeNo": user.staff, "cardNo": card, "cardType": records.card_type(user, card)}
        document = {"CardInfo": info | {"mode": "add"}}
        await self._store(f"a card of {user.staff}", "AccessControl/CardInfo/SetUp", document)

    async def _write_face(self, staff: str, face: Template) -> None:
        document = _FACE_LIBRARY | {"FPID": staff, "modelData": b64encode(face.data).decode()}
        await self._store(f"the face of {staff}", "Intelligent/FDLib/FDSetUp", document)

    async def _store(self, what: str, path: str, document: Fields) -> None:
        try:
            await self._isapi.change("PUT", path, document)
        except UnsupportedRequest as error:
            raise _not_stored(what, error) from None

    async def _write_finger(self, staff: str, finger: Template, terminal: Terminal) -> None:
        """Writes a finger. The reply is a 200 either way, so the reader's own status decides."""
        what = f"finger {finger.index + 1} of {staff}"
        fields = {
            "employeeNo": staff,
            "enableCardReader": [1],
            "fingerPrintID": finger.index + 1,
            "fingerType": records.DURESS_FINGER if finger.is_duress else records.NORMAL_FINGER,
            "fingerData": b64encode(finger.data).decode(),
        }
        try:
            status, owner = await self._send_finger(fields)
        except UnsupportedRequest as error:
            raise _not_stored(what, error) from None
        # A finger that an earlier attempt stored is a duplicate of the person's own.
        if status == _STORED or (status, owner) == (_DUPLICATE, staff):
            return
        if status == _DUPLICATE and owner in terminal.users:
            raise _NotStored(f"{what} ({owner} has that finger)")
        raise _NotStored(f"{what} (its reader gave status {status})")

    async def _send_finger(self, fields: Fields) -> tuple[int, str]:
        """Returns the reader's status for a finger, and the owner that it names for a duplicate."""
        document = {"FingerPrintCfg": fields}
        reply = await self._isapi.send("POST", "AccessControl/FingerPrint/SetUp", document)
        waits = iter(PROGRESS_SECONDS)
        while (verdict := _finger_verdict(reply)) is None:
            if (seconds := next(waits, None)) is None:
                raise bad_reply("it does not say whether it stored a finger")
            await anyio.sleep(seconds)
            reply = await self._isapi.send("GET", "AccessControl/FingerPrintProgress")
        return verdict


def _not_stored(what: str, error: UnsupportedRequest) -> _NotStored:
    is_known = isinstance(error, RefusedContent)
    return _NotStored(f"{what} ({_MAY_BE_FULL if is_known else 'its firmware has no way to'})")


def _finger_verdict(reply: Fields) -> tuple[int, str] | None:
    progress = section(reply, "FingerPrintStatus")
    for reader in objects_in(progress.get("StatusList")):
        status = whole_number(reader.get("cardReaderRecvStatus"))
        # A total status of 0 means that the machine is still at work.
        if status is not None and (status or progress.get("totalStatus") != 0):
            return status, text_of(reader, "errorMsg")
    return None


async def _is_known(search: Awaitable[Fields]) -> bool:
    """Returns whether the firmware has a search, even if it dislikes what was asked."""
    try:
        await search
    except UnsupportedRequest as error:
        return isinstance(error, RefusedContent)
    return True
