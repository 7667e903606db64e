import numpy as np
import pytest

from worker.training.data.chests import TABLE, labelled_chests
from worker.training.data.labels import read_table
from worker.training.evaluation.reliability import Outcomes, reliability


def test_each_size_band_sets_its_weighted_share_of_nodules_beside_its_confidence():
    confidences, diameters_mm = np.array([0.3, 0.5, 0.9, 0.001]), np.array([4, 5, 20, 20])
    is_nodule = np.array([True, False, True, False])
    table = reliability(Outcomes(confidences, diameters_mm, is_nodule, np.where(is_nodule, 0.25, 1)))
    assert list(table) == ["under 6 mm, 0.2 to 0.8", "from 10 mm, 0.8 to 1"]
    assert table["under 6 mm, 0.2 to 0.8"] == pytest.approx(
        {"hits": 1, "false positives": 1, "mean confidence": 0.46, "share of nodules": 0.2}
    )


def test_no_chest_is_in_both_splits_and_absent_ones_are_left_out(tmp_path):
    pairs = {(row["folder"], row["split"]) for row in read_table(TABLE, ["folder", "split"])}
    assert len(pairs) == len(dict(pairs))
    (tmp_path / "chest/qin-lsc-0009").mkdir(parents=True)
    assert labelled_chests(tmp_path, "train") == []
    (chest,) = labelled_chests(tmp_path, "validation")
    assert chest.nodules[:, 3].max() > 20
