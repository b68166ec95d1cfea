"""What the Hikvision and ADMS user stores share in fitting a person to a machine. Pure."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from punchlog.events.machine_users import MachineUser, Template
from punchlog.events.words import count, some_of

NAMED_MAX = 5


def require_staff(numbers: Sequence[str]) -> None:
    """Refuses an empty list or staff number, which some machines take to mean everyone."""
    if not numbers or not all(staff.strip() and staff.isprintable() for staff in numbers):
        raise ValueError("A staff number is missing, or has a character that cannot be printed.")


def is_digits(text: str) -> bool:
    return text.isascii() and text.isdigit()


def fit_name(name: str, bytes_max: int, encoding: str, losses: list[str]) -> str:
    """Returns a name on one line, cut between characters, and adds any cut to `losses`."""
    whole = " ".join(name.split())
    whole = "".join(c for c in whole if c >= " " and c != "\x7f")
    cut = whole.encode(encoding, "ignore")[:bytes_max].decode(encoding, "ignore").rstrip()
    if cut != whole:
        losses.append(f"the end of the name, as the machine keeps {bytes_max} bytes")
    return cut


def fit_templates(
    templates: Iterable[Template], obstacle: Callable[[Template], str], losses: list[str]
) -> tuple[Template, ...]:
    """Returns the templates for which `obstacle` gives no reason, and adds the rest to `losses`."""
    judged = [(template, obstacle(template)) for template in templates]
    lost = Counter((template.kind, reason) for template, reason in judged if reason)
    losses += [f"{count(number, kind)}, as {reason}" for (kind, reason), number in lost.items()]
    return tuple(template for template, reason in judged if not reason)


def enrolled_after(
    kind: str, present: MachineUser | None, written: Iterable[Template]
) -> int | None:
    """Returns how many fingers or faces a person has after a write, or None if that is unknown."""
    new = {template.index for template in written if template.kind == kind}
    if present is None:
        return len(new)
    before = present.fingers if kind == "finger" else present.faces
    known = {template.index for template in present.templates if template.kind == kind}
    if not new:
        return before
    return len(known | new) if before == len(known) else None


def refusals_text(refusals: list[str]) -> str:
    """Returns the message for a write of which the machine refused some parts."""
    return f"The machine did not store {some_of(refusals[:NAMED_MAX], len(refusals))}."
