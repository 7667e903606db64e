"""From marks to the nodules that are reported."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from worker.cad.anatomy.lungs import Lungs
from worker.cad.detection.detect import Mark
from worker.cad.measurement.characterise import characterise
from worker.cad.measurement.measure import locate, measure, subtract_outline
from worker.cad.measurement.outline import LARGEST_OUTLINED_MM, SoftOutline, outline, outline_of_mass
from worker.cad.methods import DEFAULT
from worker.cad.methods.method import Method
from worker.cad.networks import Models
from worker.cad.nodule import LIKELY, Change, Characteristics, Measurements, Nodule, Outline
from worker.cad.volume import Volume


class Described(NamedTuple):
    shape: SoftOutline
    outline: Outline
    measurements: Measurements
    character: Characteristics


def describe_mark(scan: Volume, mark: Mark, models: Models, method: Method = DEFAULT) -> Described:
    if mark.extent and mark.diameter_mm > LARGEST_OUTLINED_MM:
        shape = outline_of_mass(scan, mark.extent, mark.center_mm, mark.diameter_mm, models["outline"])
    else:
        shape = outline(scan, mark.center_mm, mark.diameter_mm, models["outline"])
    voxels, measurements = measure(scan, shape)
    character = method.graded(characterise(shape, measurements, models["ratings"]), models)
    return Described(shape, voxels, measurements, character)


def describe_nodules(
    scan: Volume, lungs: Lungs, marks: Iterable[Mark], models: Models, method: Method = DEFAULT
) -> tuple[Nodule, ...]:
    described = [(describe_mark(scan, mark, models, method), mark.confidence) for mark in marks]
    nodules: list[Nodule] = []
    # Largest first, so that a lesion takes in the marks on its own bumps.
    for found, confidence in sorted(described, key=lambda pair: -pair[0].measurements.volume_mm3):
        own = found.outline
        for index, other in enumerate(nodules):
            if not (rest := subtract_outline(own, other.outline)):
                nodules[index] = replace(other, confidence=max(confidence, other.confidence))
                break
            own = rest
        else:
            location = locate(found.shape, lungs)
            nodules.append(Nodule(0, confidence, own, found.measurements, location, found.character))
    return number_by_priority(nodules)


def number_by_priority(nodules: Iterable[Nodule]) -> tuple[Nodule, ...]:
    """Likely marks before doubtful ones; masses first, then what is new or growing, then by suspicion."""

    def rank(n: Nodule) -> tuple[bool, bool, bool, float]:
        settled = n.change not in (Change.GROWING, Change.NEW)
        return n.confidence < LIKELY, not n.is_mass, settled, -n.character.suspicion

    return tuple(replace(nodule, number=number) for number, nodule in enumerate(sorted(nodules, key=rank), 1))
