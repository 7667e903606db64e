"""The words by which a study is found, spelt so that the way in which a name is typed makes no difference."""

import re

from worker.intake.patient import searchable

# Letters that Unicode does not decompose, and marks that people type or leave out as they please.
_LETTERS = {"æ": "ae", "ð": "d", "đ": "d", "ı": "i", "ł": "l", "ø": "o", "œ": "oe", "þ": "th"}
_PLAIN = str.maketrans(_LETTERS | dict.fromkeys("'`´‘’ʻʼ-‐‑–./", "") | {"*": " "})
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})


def words_of(text: str) -> list[str]:
    """Split a text into lower-case words without accents, apostrophes, hyphens or dots."""
    return searchable(text.casefold().translate(_PLAIN)).split()


def search_text(*texts: str) -> str:
    """Return what a search looks through: the words of these texts, and other spellings of any name."""
    words = [word for text in texts for word in words_of(text)]
    for name in (text.casefold() for text in texts if "^" in text):
        for part in re.split(r"[\^=]", name):
            joined = "".join(words_of(part))  # De La Cruz as delacruz
            words += [joined, re.sub("(?<=[aou])e", "", joined), "".join(words_of(part.translate(_UMLAUTS)))]
    return " ".join(dict.fromkeys(filter(None, words)))
