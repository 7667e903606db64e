"""What the pixels say of a series: whether it shows the lungs, and what of them it leaves out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from pydicom import Dataset

from worker.cad.anatomy.lungs import Lungs, NoLungsError, segment_lungs
from worker.cad.nodule import Side
from worker.intake.scan import LoadError, Scan, load_scan, without_pixels
from worker.intake.stack import Stack

CLEARLY_MORE_LUNG = 1.15  # a less preferred series must show this much more; breaths differ too

_CUT_OFF = {
    "top": "The top of the lungs lies above the images and was not analysed.",
    "bottom": "The base of the lungs lies below the images and was not analysed.",
    "side": "Part of the lungs lies outside the field of view and was not analysed.",
}


@dataclass
class NoUsableSeries:
    """Why no series could be analysed, and a header to address the notice with."""

    reasons: list[str] = field(default_factory=list)
    source: Dataset | None = None


def load_covering_series(
    stacks: Sequence[Stack], fetch: Callable[[Stack], Iterable[Dataset]], report: Callable[[str], object]
) -> tuple[Scan, Lungs, tuple[str, ...]] | NoUsableSeries:
    """Load the candidates in order until one holds the whole lungs, else keep the one that holds most.

    Returns the scan, its lungs, and a note for each candidate that could not be used.
    """
    failures = NoUsableSeries()
    best: tuple[Scan, Lungs] | None = None

    def images(stack: Stack) -> Iterator[Dataset]:
        for dataset in fetch(stack):
            failures.source = failures.source or without_pixels(dataset)
            yield dataset

    for stack in stacks:
        name = "The series" if stack.series_number is None else f"Series {stack.series_number}"
        try:
            report("Reading images")
            scan = load_scan(stack, images(stack))
            report("Finding the lungs")
            lungs = segment_lungs(scan.volume)
        except LoadError as error:
            failures.reasons.append(f"{name}: {error}" if len(stacks) > 1 else str(error))
        except NoLungsError:
            failures.reasons.append(f"{name} shows no lung.")
        else:
            if (
                not best
                or not lungs.cut_off
                or lungs.aerated.sum() > CLEARLY_MORE_LUNG * best[1].aerated.sum()
            ):
                best = scan, lungs
            if not lungs.cut_off:
                break
    return (*best, tuple(failures.reasons)) if best else failures


def unsearched_regions(lungs: Lungs, airless: Iterable[Side]) -> tuple[str, ...]:
    """Describe, in a sentence each, the parts of the lungs that could not be searched."""
    return (
        *(_CUT_OFF[where] for where in lungs.cut_off),
        *(
            f"Much of the {side} lung holds no air (collapse, effusion, consolidation, tumour or resection), "
            "and a nodule there would not be seen."
            for side in airless
        ),
    )
