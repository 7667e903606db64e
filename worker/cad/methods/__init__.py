"""The detection methods, by the names that `--method` takes."""

from worker.cad.detection.detect import mark_nodules
from worker.cad.methods.alilou import ALILOU
from worker.cad.methods.armato import ARMATO
from worker.cad.methods.firmino import FIRMINO
from worker.cad.methods.magic5 import MAGIC5, MAGIC5_147
from worker.cad.methods.matched_filter import MATCHED_FILTER
from worker.cad.methods.method import Method
from worker.cad.methods.riccardi import RICCARDI
from worker.cad.networks import DETECTOR, Models
from worker.cad.nodule import Characteristics


class Default:
    """Pulmonode's own detector, the networks of `worker.cad.detection`."""

    caution = ()
    mark = staticmethod(mark_nodules)

    def graded(self, character: Characteristics, models: Models) -> Characteristics:
        """Return the characteristics unchanged, as they already hold this method's suspicion."""
        return character

    def warm_up(self, models: Models) -> None:
        """Open the detector's models."""
        for name in DETECTOR:
            models[name]


DEFAULT = Default()
PUBLISHED = {m.name: m for m in (RICCARDI, ARMATO, MAGIC5, ALILOU, FIRMINO, MAGIC5_147, MATCHED_FILTER)}
METHODS: dict[str, Method] = {"default": DEFAULT, **PUBLISHED}
