"""Trains the forest that rates a nodule from its measured features."""

from pathlib import Path

import numpy as np
from rich.progress import track
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType
from sklearn.ensemble import ExtraTreesRegressor

from worker.cad.measurement.characterise import features
from worker.cad.measurement.outline import outline
from worker.cad.networks import Models
from worker.training.data.cases import TrainingSet
from worker.training.networks.fit import SEED


def train_ratings(data: TrainingSet, out: Path, effort: float) -> None:
    """Train the forest, on the outline network's own outlines, since those are what it will be given."""
    network = Models(out)["outline"]
    rated = np.flatnonzero(~np.isnan(data.ratings).any(axis=1))
    given = np.array(
        [
            features(
                outline(data.cubes[i].image, data.listed[i].nodule[:3], data.listed[i].nodule[3], network)
            )
            for i in track(rated, "ratings")
        ]
    )
    forest = ExtraTreesRegressor(80, min_samples_leaf=3, max_features=0.5, random_state=SEED)
    forest.fit(given, data.ratings[rated])
    ratings = [("ratings", FloatTensorType([None, data.ratings.shape[1]]))]
    (out / "ratings.onnx").write_bytes(
        to_onnx(forest, given[:1], "ratings", final_types=ratings).SerializeToString()
    )
