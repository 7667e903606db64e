"""Short ways to make the items that a structured report contains."""

from collections.abc import Iterable

from highdicom import sr

CONTAINS = sr.RelationshipTypeValues.CONTAINS


def container(
    name: sr.CodedConcept, content: Iterable[sr.ContentItem], template: str | None = None
) -> sr.ContainerContentItem:
    """Make a CONTAINER item."""
    made = sr.ContainerContentItem(name, False, template, CONTAINS)
    made.add_new("ContentSequence", "SQ", list(content))  # assigning would index every item, twice
    return made


def number(name: sr.CodedConcept, value: float, unit: sr.CodedConcept, digits: int = 1) -> sr.NumContentItem:
    """Make a NUM item, rounded to `digits` decimals."""
    return sr.NumContentItem(name, round(float(value), digits), unit, relationship_type=CONTAINS)


def text(name: sr.CodedConcept, value: str) -> sr.TextContentItem:
    """Make a TEXT item. DICOM ends its lines with CR LF."""
    return sr.TextContentItem(name, "\r\n".join(value.splitlines()), CONTAINS)


def code(name: sr.CodedConcept, value: sr.CodedConcept) -> sr.CodeContentItem:
    """Make a CODE item."""
    return sr.CodeContentItem(name, value, CONTAINS)
