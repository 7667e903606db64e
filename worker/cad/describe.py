"""From marks to the nodules that are reported."""

from collections.abc import Iterable
from dataclasses import replace

from worker.cad.characterise import characterise
from worker.cad.detect import Mark
from worker.cad.lungs import Lungs
from worker.cad.measure import locate, measure
from worker.cad.networks import Models
from worker.cad.nodule import LIKELY, Nodule
from worker.cad.outline import outline
from worker.cad.volume import Volume



def describe(scan: Volume, lungs: Lungs, marks: Iterable[Mark], models: Models) -> tuple[Nodule, ...]:
    """Numbered by significance: likely marks before doubtful ones, and then by suspicion."""
    nodules: list[Nodule] = []
    # Largest first, so that a mass takes in the marks on its own bumps.
    for mark in sorted(marks, key=lambda mark: -mark.diameter_mm):
        shape = outline(scan, mark.center_mm, mark.diameter_mm, models["outline"])
        if measured := measure(scan, shape, [nodule.outline for nodule in nodules]):
            character = characterise(shape, measured[1], models["ratings"])
            nodules.append(Nodule(0, mark.confidence, *measured, locate(shape, lungs), character))
    nodules.sort(key=lambda n: (n.confidence < LIKELY, not n.is_mass, -n.character.suspicion))
    return tuple(replace(nodule, number=number) for number, nodule in enumerate(nodules, 1))
