"""From marks to the nodules that are reported."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from worker.cad.anatomy.lobes import LobeMap, find_lobes
from worker.cad.anatomy.lungs import Lungs
from worker.cad.detection.detect import Mark
from worker.cad.measurement.characterise import find_solid_part, is_calcified, rate, settle_texture
from worker.cad.measurement.form import inner_form, lymph_node_form
from worker.cad.measurement.ground_glass import with_ground_glass
from worker.cad.measurement.measure import locate, measure, measure_solid_part
from worker.cad.measurement.outline import SoftOutline, outline, outline_of_mass
from worker.cad.measurement.overlap import subtract_outline
from worker.cad.methods import DEFAULT
from worker.cad.methods.method import Method
from worker.cad.networks import Models
from worker.cad.nodule import LIKELY, Change, Characteristics, Measurements, Nodule, Outline, Texture
from worker.cad.volume import Volume


class Described(NamedTuple):
    """What one mark shows, before it is placed in the lungs and among the other marks."""

    shape: SoftOutline
    outline: Outline
    measurements: Measurements
    character: Characteristics


def describe_mark(scan: Volume, mark: Mark, models: Models, method: Method = DEFAULT) -> Described:
    """Outline, measure and characterise one mark."""
    rated = outline(scan, mark.center_mm, mark.diameter_mm, models["outline"])
    ratings, degrees = rate(rated, models["ratings"])
    if mark.extent:
        rated = outline_of_mass(scan, mark.extent, rated)
    voxels, measurements = measure(scan, rated)
    solid = find_solid_part(scan, voxels, ratings["texture"], measurements)
    texture, shape = settle_texture(ratings["texture"], measurements, solid), rated
    calcified = is_calcified(rated, ratings["calcification"])

    if texture is not Texture.NON_SOLID and not calcified:
        whole = with_ground_glass(scan, rated, texture is Texture.PART_SOLID)
        if whole and (solid := solid or measure_solid_part(scan, voxels)):
            shape, texture = whole, Texture.PART_SOLID
            voxels, measurements = measure(scan, whole)

    solid = solid if texture is Texture.PART_SOLID else None
    solid_mm = measurements.long_axis.length_mm if texture is Texture.SOLID else 0.0
    solid_mm = min(solid.long_axis.length_mm, measurements.long_axis.length_mm) if solid else solid_mm
    form = inner_form(rated, texture, ratings, scan.spacing_mm[0])
    character = Characteristics(texture, solid_mm, calcified, ratings, degrees, solid, form)
    return Described(shape, voxels, measurements, method.graded(character, models))


def describe_nodules(
    scan: Volume,
    lungs: Lungs,
    marks: Iterable[Mark],
    models: Models,
    method: Method = DEFAULT,
    lobes: LobeMap | None = None,
) -> tuple[Nodule, ...]:
    """Turn marks into numbered nodules whose outlines are disjoint. `lobes` spares mapping them again."""
    lobes = lobes or find_lobes(scan, lungs, models["lobes"])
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
            shape, _, measurements, character = found
            if character.solid_part and own.mask.sum() < found.outline.mask.sum():
                character = _with_own_solid_part(scan, own, character)
            location = locate(shape, lungs, lobes)
            node = lymph_node_form(shape, measurements, character, location, lobes.fissure_distance_mm)
            character = replace(character, form=character.form + node)
            nodules.append(Nodule(0, confidence, own, measurements, location, character))
    return number_by_priority(nodules)


def _with_own_solid_part(scan: Volume, own: Outline, character: Characteristics) -> Characteristics:
    """Measure the solid part again within what a larger lesion has left of a nodule's outline."""
    if not (solid := measure_solid_part(scan, own)):
        return replace(character, texture=Texture.NON_SOLID, solid_part_mm=0.0, solid_part=None, form=())
    solid_mm = min(solid.long_axis.length_mm, character.solid_part_mm)
    return replace(character, solid_part_mm=solid_mm, solid_part=solid)


def number_by_priority(nodules: Iterable[Nodule]) -> tuple[Nodule, ...]:
    """Sort and number nodules: likely before possible; masses, then new or growing, then by suspicion."""

    def rank(n: Nodule) -> tuple[bool, bool, bool, float]:
        settled = n.change not in (Change.GROWING, Change.NEW)
        return n.confidence < LIKELY, not n.is_mass, settled, -n.character.suspicion

    return tuple(replace(nodule, number=number) for number, nodule in enumerate(sorted(nodules, key=rank), 1))
