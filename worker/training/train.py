"""The `train` command: every model, in the order in which they depend on each other."""

import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch
from rich.console import Console
from rich.text import Text

from worker.cad.methods import PUBLISHED
from worker.cad.networks import CALIBRATION, DETECTOR, IMAGE_MODELS, RANK_MODELS, SHIPPED
from worker.training.data.cases import TrainingSet
from worker.training.data.labels import DataError, Labels
from worker.training.networks.calibrate import calibrate
from worker.training.networks.chest_image import train_chest_image
from worker.training.networks.fit import SEED
from worker.training.networks.hardware import best_hardware
from worker.training.networks.lobes import train_lobes
from worker.training.networks.lung_shape import train_lung_shape
from worker.training.networks.multiview import train_multiview
from worker.training.networks.outline import train_outline
from worker.training.networks.published import train_published
from worker.training.networks.rank import train_rank
from worker.training.networks.ratings import train_ratings
from worker.training.networks.screen import train_screen

STAGES: Mapping[str, Callable[[TrainingSet, Path, float], None]] = {
    "screen.onnx": train_screen,
    **{f"{name}.onnx": partial(train_rank, name) for name in RANK_MODELS},
    "multiview.onnx": train_multiview,
    "lung-shape.onnx": train_lung_shape,
    **{f"{name}.onnx": partial(train_chest_image, fold) for fold, name in enumerate(IMAGE_MODELS)},
    "outline.onnx": train_outline,
    "ratings.onnx": train_ratings,
    "lobes.onnx": train_lobes,
    CALIBRATION: calibrate,
}
# These need only the nodules' places and sizes. The others learn from contours, ratings and traced tumours.
DETECTOR_STAGES = (*(f"{name}.onnx" for name in DETECTOR), CALIBRATION)


def run(data: Path, out: Path, effort: float = 1.0, method: str = "default") -> int:
    """Train whichever models `out` lacks, from its checkpoints if it has any. Return the exit status."""
    console, training_set = Console(soft_wrap=True), TrainingSet(Labels(data))
    out.mkdir(parents=True, exist_ok=True)
    torch.set_flush_denormal(True)
    stages = STAGES
    if method in PUBLISHED:
        stages = {f"{method}.onnx": partial(train_published, PUBLISHED[method])}
    else:
        console.print(f"Networks are trained on {best_hardware()}.")
        if _lacks_contours(training_set):
            console.print("No nodule here has LIDC's contours and ratings, so only the detector is trained.")
            stages = {name: STAGES[name] for name in DETECTOR_STAGES}
    for name in (name for name in STAGES if name not in stages and not (out / name).exists()):
        shutil.copyfile(SHIPPED / name, out / name)
        console.print(Text(f"{out / name} is a copy of the shipped one; delete it to train your own."))
    for name, stage in stages.items():
        if (out / name).exists():
            console.print(Text(f"{out / name} is kept; delete it and its checkpoint to train it again."))
            continue
        torch.manual_seed(SEED)
        try:
            stage(training_set, out, effort)
        except DataError as error:
            Console(stderr=True).print(Text(f"error: {error}"), soft_wrap=True)
            return 2
    console.print(Text(f"The models are in {out}. Use them with --models, or the setting analysis.models."))
    return 0


def _lacks_contours(training_set: TrainingSet) -> bool:
    with suppress(DataError):  # the first stage says what is wrong
        return not any(cube.annotation_ids for cube in training_set.listed)
    return False
