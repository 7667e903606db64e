"""How well each of LIDC's five degrees of malignancy can be told, depending on whose degree is meant.

python -m benchmarks.degrees DATA

Each row gives the AUC of each degree against the rest. Needs the extra `train`.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from sklearn.svm import SVC

from worker.cad.measurement.characterise import rate
from worker.cad.measurement.outline import outline
from worker.cad.networks import Models
from worker.cad.nodule import RATINGS
from worker.training.data.images import read_cube
from worker.training.data.labels import Labels
from worker.training.data.readers import Readers
from worker.training.evaluation.agreement import auc

DEGREES = np.arange(1, 6)


def show(name: str, chances: NDArray, degrees: NDArray) -> None:
    aucs = (f"{auc(chances[:, degree - 1], degrees == degree):.2f}" for degree in DEGREES)
    print("|", " | ".join((name, *aucs)), "|", flush=True)


def main(data: Path) -> None:
    labels, readers, models = Labels(data), Readers(data), Models(threads=1)
    train, validation = ([c for c in labels.cubes(s) if c.annotation_ids] for s in ("train", "validation"))

    cubes = train + validation
    first = np.array([readers.ratings(replace(c, annotation_ids=c.annotation_ids[:1])) for c in cubes])
    ratings, own = first[:, : len(RATINGS)], first[:, len(RATINGS) :] @ DEGREES
    svm = CalibratedClassifierCV(SVC(C=5, gamma=1 / len(RATINGS)), cv=2, ensemble=False)
    for name, folds in {
        "random folds, as in the paper": KFold(10, shuffle=True, random_state=0),
        "folds of whole patients": list(GroupKFold(10).split(own, groups=[c.patient_id for c in cubes])),
    }.items():
        chances = cross_val_predict(svm, ratings, own, cv=folds, method="predict_proba")
        show(f"The SVM, from one reader's ratings to that reader's degree; {name}", chances, own)
    others = np.array([readers.ratings(replace(c, annotation_ids=c.annotation_ids[1:])) for c in cubes])
    show("The other readers, against that reader's degree", others[:, len(RATINGS) :], own)

    shapes = (outline(read_cube(c.path), c.nodule[:3], c.nodule[3], models["outline"]) for c in validation)
    rated = [rate(shape, models["ratings"]) for shape in shapes]
    predicted = np.array([[each[name] for name in RATINGS] for each, _ in rated], np.float32)
    counts = [len(cube.malignancy) for cube in validation]
    readings = np.hstack([cube.malignancy for cube in validation])
    means = np.floor([np.mean(cube.malignancy) + 0.5 for cube in validation])
    for name, chances in {
        "firmino": models["firmino-malignancy"](predicted)[1],
        "default": np.array([degrees for _, degrees in rated]),
    }.items():
        show(f"`{name}`, from the image, against each reader's degree", chances.repeat(counts, 0), readings)
        show(f"`{name}`, against the readers' rounded mean", chances, means)
    seconds = [cube.malignancy for cube, mean in zip(validation, means, strict=True) if mean == 2]
    agreed = sum(set(each) == {2} for each in seconds)
    print(f"Of {len(seconds)} nodules with a rounded mean of 2, all readers gave that degree to {agreed}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
