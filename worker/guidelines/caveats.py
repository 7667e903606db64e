"""What a reader should bear in mind beside a study's advice."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from worker.cad.nodule import Change, Nodule, Texture
from worker.guidelines import fleischner
from worker.guidelines.lesion import ALWAYS_COUNTED_MM, THREE_MONTHS, Lesion, is_counted
from worker.protocol.options import Guideline

PARTLY_ANALYSED = "The study was only partly analysed; the rest of the lung may change this advice."


def on_the_scan(
    guideline: Guideline, nodules: Sequence[Nodule], age_years: float | None, thickness_mm: float | None
) -> Iterator[str]:
    """Say which marks do not count, and where the scan or the patient may lie outside the guideline."""
    if uncounted := _numbers(each for each in nodules if not is_counted(each)):
        yield f"Possible marks under {ALWAYS_COUNTED_MM:.0f} mm (no. {uncounted}) do not set the category."
    if guideline is Guideline.FLEISCHNER and nodules:
        if age_years is None:
            yield f"The age is unknown; the guideline applies from {fleischner.MIN_AGE_YEARS}."
        if (thickness_mm or 0) > fleischner.MAX_THICKNESS_MM:
            yield f"The guideline asks for slices of {fleischner.MAX_THICKNESS_MM} mm or thinner."


def on_change(
    guideline: Guideline, nodules: Sequence[Nodule], has_grown: Callable[[Lesion], bool]
) -> Iterator[str]:
    """Say where the guideline's growth, which `has_grown` defines, and the measurement disagree."""
    counted = [(nodule, Lesion.of(nodule)) for nodule in nodules if is_counted(nodule)]
    if doubtful := _numbers(n for n, _ in counted if n.change is Change.INDETERMINATE):
        yield f"The change could not be measured reliably (no. {doubtful}); compare the scans by eye."
    if within := _numbers(
        n
        for n, lesion in counted
        if has_grown(lesion) and not lesion.has_measured_growth and n.change is not Change.INDETERMINATE
    ):
        yield f"What the guideline calls growth lies within measurement error (no. {within})."
    if guideline is not Guideline.LUNG_RADS:
        return
    if beyond := _numbers(n for n, lesion in counted if lesion.has_measured_growth and not has_grown(lesion)):
        yield f"Growth was measured that the guideline does not count as growth (no. {beyond})."
    if sudden := _numbers(n for n, _ in counted if _is_large_and_sudden(n)):
        infection = "may be infection: consider category 0, with CT at 1-3 months"
        yield f"A solid nodule of 8 mm or more that appears within weeks (no. {sudden}) {infection}."


def _is_large_and_sudden(nodule: Nodule) -> bool:
    was_absent = any(
        not each.size and (each.days or THREE_MONTHS) < THREE_MONTHS for each in nodule.observations
    )
    return was_absent and nodule.size.texture is Texture.SOLID and nodule.size.mean_diameter_mm >= 8


def _numbers(nodules: Iterable[Nodule]) -> str:
    return ", ".join(str(nodule.number) for nodule in nodules)
