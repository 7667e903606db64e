"""What the pixels say of a series: whether it shows the lungs, and what of them it leaves out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from pydicom import Dataset

from worker.cad.anatomy.lungs import VOXEL_ML, Lungs, NoLungsError, segment_lungs
from worker.cad.nodule import Side
from worker.intake.decoding import decode_stack, without_pixels
from worker.intake.descriptions import names_expiration
from worker.intake.hounsfield import preview
from worker.intake.plausibility import check_pixels
from worker.intake.scan import END_UNUSABLE, LoadError, Scan, assemble_scan
from worker.intake.selection import rank_stack
from worker.intake.stack import DEFLATED_NOTE, EXPIRATION_NOTE, Stack

CLEARLY_MORE_LUNG = 1.15  # a less preferred series must show this much more; breaths differ too
_SMALLEST_ADULT_LUNGS_ML = 1000  # less may be a pocket of lung on a neck or an abdomen
_DEFLATED_HU = -740  # median of the aerated lung; measured: -931 to -759 on a held breath
_NEAR_END_MM = 6.0  # lung this close to the last usable slice may go on in those that were dropped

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


@dataclass(frozen=True, eq=False)
class _Loaded:
    scan: Scan
    lungs: Lungs

    @cached_property
    def aerated_ml(self) -> float:
        return np.count_nonzero(self.lungs.aerated) * VOXEL_ML

    @cached_property
    def is_deflated(self) -> bool:
        return lung_density_hu(self.lungs) > _DEFLATED_HU

    @property
    def is_whole(self) -> bool:
        return not self.lungs.cut_off and self.aerated_ml >= _SMALLEST_ADULT_LUNGS_ML

    def ends_the_search(self, following: Stack) -> bool:
        """Tell whether the next candidate can be spared. This one's pixels may have lowered its rank."""
        return self.is_whole and not self.is_deflated and rank_stack(self.scan.stack) <= rank_stack(following)

    def beats(self, earlier: "_Loaded") -> bool:
        ours, theirs = rank_stack(self.scan.stack), rank_stack(earlier.scan.stack)
        more_lung = self.aerated_ml > CLEARLY_MORE_LUNG * earlier.aerated_ml
        less_lung = earlier.aerated_ml > CLEARLY_MORE_LUNG * self.aerated_ml
        if ours.projection > theirs.projection:
            return more_lung and not earlier.is_whole
        if self.is_whole != earlier.is_whole:
            return self.is_whole or (ours.projection < theirs.projection and not less_lung)
        if self.is_whole:
            return ours < theirs or (more_lung and earlier.is_deflated)
        cut_less = ours <= theirs and set(self.lungs.cut_off) < set(earlier.lungs.cut_off)
        return more_lung or ((ours < theirs or cut_less) and not less_lung)


def load_covering_series(
    stacks: Sequence[Stack], fetch: Callable[[Stack], Iterable[Dataset]], report: Callable[[str], object]
) -> tuple[Scan, Lungs, tuple[str, ...]] | NoUsableSeries:
    """Load the candidates in order until one shows the whole lungs well, else keep the one that does best.

    Returns the scan, its lungs, and a note for each candidate that could not be used.
    """
    failures = NoUsableSeries()
    best: _Loaded | None = None

    def images(stack: Stack) -> Iterator[Dataset]:
        for dataset in fetch(stack):
            failures.source = failures.source or without_pixels(dataset)
            yield dataset

    for stack in stacks:
        if best and best.ends_the_search(stack):
            break
        name = "The series" if stack.series_number is None else f"Series {stack.series_number}"
        try:
            report("Reading images")
            scan = load_checked_scan(stack, images(stack))
            report("Finding the lungs")
            loaded = _Loaded(scan, segment_lungs(scan.volume))
        except LoadError as error:
            failures.reasons.append(f"{name}: {error}" if len(stacks) > 1 else str(error))
        except NoLungsError:
            failures.reasons += [f"{name} shows no lung.", *scan.stack.notes[len(stack.notes) :]]
            del scan
        else:
            best = loaded if not best or loaded.beats(best) else best
            del loaded, scan  # so that no more than two volumes are held
    failures.reasons = list(dict.fromkeys(failures.reasons))
    return (_with_cautions(best), best.lungs, tuple(failures.reasons)) if best else failures


def load_checked_scan(stack: Stack, datasets: Iterable[Dataset]) -> Scan:
    """Load a stack of a patient, without the slices whose pixels are implausible. Raises `LoadError`."""
    return assemble_scan(check_pixels(decode_stack(stack, datasets, preview)))


def lung_density_hu(lungs: Lungs) -> float:
    """Measure the median attenuation of the aerated lung, which rises as the patient breathes out."""
    return float(np.median(lungs.hu[lungs.aerated]))


def _with_cautions(loaded: _Loaded) -> Scan:
    """Add what only the lungs can show."""
    stack = loaded.scan.stack
    if (described := names_expiration(stack.description)) or loaded.is_deflated:
        stack = replace(stack, notes=(*stack.notes, EXPIRATION_NOTE if described else DEFLATED_NOTE))
    if END_UNUSABLE not in stack.reasons and _lung_reaches_dropped_end(loaded.scan, loaded.lungs):
        stack = replace(stack, reasons=(*stack.reasons, END_UNUSABLE))
    return replace(loaded.scan, stack=stack)


def _lung_reaches_dropped_end(scan: Scan, lungs: Lungs) -> bool:
    ends = [k for k in (0, -1) if scan.stack.slices[k].position_mm != scan.candidate.slices[k].position_mm]
    if not ends:
        return False
    planes = scan.volume.to_index(lungs.labels.to_patient(np.argwhere(lungs.aerated)))[:, 0]
    margins = {0: planes.min(), -1: len(scan.volume.voxels) - 1 - planes.max()}
    return any(margins[end] * scan.volume.spacing_mm[0] < _NEAR_END_MM for end in ends)


def unsearched_regions(
    lungs: Lungs, airless: Iterable[Side], lost_lobe_side: Side | None = None
) -> tuple[str, ...]:
    """Describe, in a sentence each, the parts of the lungs that could not be searched."""
    return (
        *(_CUT_OFF[where] for where in lungs.cut_off),
        *(
            f"Much of the {side} lung holds no air (collapse, effusion, consolidation, tumour or resection), "
            "and a nodule there would not be seen."
            for side in airless
        ),
        *(
            f"A lobe of the {side} lung may have collapsed or been removed: the lung or one of its lobes is "
            "much smaller than is usual, or a fissure is missing. A tumour in a collapsed lobe would not be "
            "seen."
            for side in filter(None, [lost_lobe_side])
        ),
    )
