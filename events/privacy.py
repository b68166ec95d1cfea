"""The field types by which an event, or a record in one, says what an anonymous export may keep.

    class PunchParked(Event, frozen=True, tag="punch_parked"):
        number: Kept[int]
        staff: privacy.Staff

This keeps `number` as it is, and replaces `staff` with an alias. Keep a field only if it can never
hold a person or an address. In a field that has none of these types, every string is hashed.
"""

from typing import Annotated, Any, TypeVar, get_type_hints

T = TypeVar("T")

Kept = Annotated[T, "keep"]
# Each of these names the method of `Anonymiser` that replaces the field's value.
Code = Annotated[str, "code"]
Destination = Annotated[str, "destination"]
Fingerprints = Annotated[dict[str, bytes], "fingerprints"]
FreeText = Annotated[str, "free_text"]
Mappings = Annotated[T, "mappings"]
Matches = Annotated[T, "matches"]
Names = Annotated[dict[str, str], "names"]
Rows = Annotated[T, "rows"]
Settings = Annotated[dict[str, Any], "settings"]
Staff = Annotated[str, "staff"]
User = Annotated[str, "user"]


def treatments(record_type: type) -> dict[str, str]:
    """Returns "keep" or the name of a method, for each field that has one of the types above."""
    return {
        field: note
        for field, hint in get_type_hints(record_type, include_extras=True).items()
        for note in getattr(hint, "__metadata__", ())
        if isinstance(note, str)
    }
