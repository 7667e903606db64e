"""The form in which studies are searched: without case, accents or DICOM's name separators."""

import unicodedata

_SEPARATORS = str.maketrans("^=,", "   ")


def searchable(*texts: str) -> str:
    """Reduce texts to lower-case words without accents or name separators."""
    letters = unicodedata.normalize("NFKD", " ".join(texts).casefold()).translate(_SEPARATORS)
    return " ".join("".join(c for c in letters if not unicodedata.combining(c)).split())
