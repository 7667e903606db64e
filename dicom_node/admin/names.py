"""The names of users and tokens: any script, but nothing by which one could pass for another."""

import unicodedata

MAX_NAME_LENGTH = 64  # also that of a DICOM person name

# No colon or bracket, which mark tokens and commands in the audit trail, and none of DICOM's separators.
PUNCTUATION = ".,_@+'’-·・"
_JOINERS = "\u200c\u200d"  # Persian and the Indic scripts spell with them


def checked(name: str) -> str:
    """Return a name in its composed form. Raises `ValueError` if it has a character that no name may have."""
    name = unicodedata.normalize("NFC", name)
    if not name[:1].isalnum() or not all(map(_is_allowed, name)):
        raise ValueError("start with a letter or digit, and use only those, spaces and . , _ @ + ' -")
    return name


def cleaned(text: str) -> str:
    """Make a name of text that nobody here can correct, such as a provider's claim. It may be empty."""
    letters = "".join(each if _is_allowed(each) else " " for each in unicodedata.normalize("NFC", text))
    return " ".join(letters.split()).lstrip(f"{PUNCTUATION} ")[:MAX_NAME_LENGTH].rstrip()


def folded(name: str) -> str:
    """Reduce a name to what tells it from another: not its case, its spacing or the keyboard it came from."""
    letters = unicodedata.normalize("NFKC", name).casefold().replace("’", "'")
    return " ".join("".join(each for each in letters if each not in _JOINERS).split())


def _is_allowed(character: str) -> bool:
    is_letter_mark_or_number = unicodedata.category(character)[0] in "LMN"
    return is_letter_mark_or_number or character in f" {PUNCTUATION}{_JOINERS}"
