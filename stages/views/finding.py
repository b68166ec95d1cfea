"""One thing that needs a person, or is worth knowing."""

from msgspec import Struct


class Finding(Struct, frozen=True):
    kind: str
    # Fit to leave the PC: no address, and no error's own text.
    summary: str
    # The cause and the fix, for the person at the PC.
    advice: str = ""
    serial: str = ""
    needs_person: bool = True

    @property
    def message(self) -> str:
        lead, _, cause = self.summary.rpartition(": ")
        # An error's own text often gives the cause in the same words.
        return f"{lead if lead and cause in self.advice else self.summary}. {self.advice}".strip()
