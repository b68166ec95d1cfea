"""Compares people's names, which machines cut short and people spell in many ways."""

import re
import unicodedata
from functools import lru_cache
from itertools import groupby

# Titles, and what machines put in place of a name, as in "NN-202" or "User 202".
_NOT_NAMES = frozenset(
    {"mr", "mrs", "ms", "miss", "dr", "shri", "smt", "nn", "user", "name", "noname", "unknown"}
)
_SEPARATORS = re.compile(r"[\s.,;:'’\"`´_/()?\ufffd-]+")  # noqa: RUF001
# Names that are written from another script differ mostly in these letters.
_LOOSELY_SPELT = frozenset("aeiouyh")
_LOOSE_LETTERS_MIN = 4
_COMPARED_WORDS_MAX = 6


def plain(text: str) -> str:
    """Returns text in lower case and without accents."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


@lru_cache(maxsize=1024)
def _words(name: str) -> tuple[str, ...]:
    words = _SEPARATORS.split(plain(name))
    return tuple(word for word in words if word and word not in _NOT_NAMES)


def _lettered(name: str) -> list[str]:
    return [word for word in _words(name) if not any(map(str.isdigit, word))]


def is_name(text: str) -> bool:
    """Whether text names somebody, and is not blank or a stand-in such as "NN-202"."""
    return bool(_lettered(text))


def are_alike(one: str, other: str) -> bool:
    """Whether two names may be one person's, as "Ramesh Kumar" and "RAMESH K" may.

    Each word of the shorter name must match a word of the other, in any order. Names that cannot
    be compared, because one is blank or they are in different scripts, are alike.
    """
    if one == other:
        return True
    shorter, longer = sorted((_lettered(one), _lettered(other)), key=len)
    if not shorter or _script(shorter) != _script(longer):
        return True
    numbers = [[word for word in _words(name) if word.isdigit()] for name in (one, other)]
    if all(numbers) and numbers[0] != numbers[1]:
        return False
    joined = sorted(("".join(shorter), "".join(longer)), key=len)
    if joined[1].startswith(joined[0]):
        return True
    has_whole_word = any(len(word) > 1 for word in shorter)
    return _all_match(shorter[:_COMPARED_WORDS_MAX], longer[:_COMPARED_WORDS_MAX], has_whole_word)


def _script(words: list[str]) -> str:
    """Returns the script of a name's first letter, such as LATIN."""
    return unicodedata.name(words[0][0], "").partition(" ")[0]


def _all_match(words: list[str], others: list[str], needs_whole_word: bool) -> bool:
    """Whether each word matches another of `others`. Initials alone may not be enough."""
    if not words:
        return not needs_whole_word
    return any(
        _are_one_word(words[0], other)
        and _all_match(
            words[1:],
            others[:at] + others[at + 1 :],
            needs_whole_word and min(len(words[0]), len(other)) == 1,
        )
        for at, other in enumerate(others)
    )


def _are_one_word(one: str, other: str) -> bool:
    if one.startswith(other) or other.startswith(one):
        return True
    is_long = max(len(one), len(other)) > _LOOSE_LETTERS_MIN
    return is_long and _consonants(one) == _consonants(other)


def _consonants(word: str) -> str:
    """Returns a word's first letter and its consonants, so that Mohammed and Muhammad agree."""
    letters = [word[0], *(letter for letter in word[1:] if letter not in _LOOSELY_SPELT)]
    return "".join(letter for letter, _ in groupby(letters))
