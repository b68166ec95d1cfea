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
# Spellings that differ when a name is written from another script, and what each counts as.
_SPELLINGS = {"ee": "i", "oo": "u", "y": "i", "w": "v", "h": ""}
_SPELLING = re.compile("|".join(_SPELLINGS))
# In a word this long, these vowels are alike too. Shorter ones differ by little else.
_LONG_WORD, _LIKE_VOWELS = 7, str.maketrans("oe", "ua")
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
    shorter, longer = sorted((one, other), key=len)
    if longer.startswith(shorter):
        # Daniel is not Daniela.
        return len(shorter) == 1 or longer[len(shorter) :] not in ("a", "i")
    if sorted(one) == sorted(other) and one[0] == other[0] and len(one) > 4:
        # Two letters were typed in the wrong order.
        return sum(map(str.__ne__, one, other)) == 2 and one[-1] == other[-1]
    sounds = [_as_it_sounds(word) for word in (one, other)]
    if len(longer) >= _LONG_WORD:
        sounds = [each[:-1].translate(_LIKE_VOWELS) + each[-1:] for each in sounds]
    return sounds[0] == sounds[1]


def _as_it_sounds(word: str) -> str:
    """Returns a word in a spelling that makes Sangeetha and Sangita agree."""
    word = "mohamed" if word in ("md", "mohd") else word
    respelt = _SPELLING.sub(lambda found: _SPELLINGS[found[0]], word)
    return "".join(letter for letter, _ in groupby(respelt))
