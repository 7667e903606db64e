import numpy as np
import pytest

from worker.training.data.labels import Labels, read_points, read_table
from worker.training.evaluation.agreement import auc
from worker.training.evaluation.froc import Curve, match_marks


def test_deeplung_gets_its_published_score_on_all_of_luna16(data):
    marks = read_points(data / "labels/deeplung.csv", "probability")
    excluded = read_points(data / "labels/annotations_excluded.csv", "diameter_mm")
    uids = [row["seriesuid"] for row in read_table(data / "labels/scan_geometry.csv", ["seriesuid"])]
    nodules = Labels(data).nodules
    scores, false = zip(*(match_marks(marks[uid], nodules[uid], excluded[uid]) for uid in uids), strict=True)
    scores = np.concatenate(scores)
    assert (len(uids), len(scores)) == (888, 1186)
    assert Curve(scores, scores, [rows[:, 3] for rows in false]).cpm == pytest.approx(0.842, abs=0.0005)


def test_hits_repeats_and_excluded_findings():
    nodules = np.array([[0, 0, 0, 10], [50, 0, 0, 4]])
    excluded = np.array([[0, 50, 0, -1], [0, 80, 0, 20]])
    marks = [
        [4.9, 0, 0, 0.3],
        [0, 0, 0, 0.7],
        [52, 0, 0, 0.9],
        [0, 54.9, 0, 0.8],
        [0, 55, 0, 0.6],
        [0, 89, 0, 1],
    ]
    scores, false = match_marks(np.array(marks), nodules, excluded)
    assert scores.tolist() == [0.7, -np.inf]
    assert false[:, 3].tolist() == [0.9, 0.6]


def test_only_a_hundred_marks_count():
    marks = np.column_stack([np.arange(150) * 10, np.zeros((150, 2)), np.arange(150)])
    scores, false = match_marks(marks, np.array([[490, 0, 0, 5], [500, 0, 0, 5]]), np.empty((0, 4)))
    assert (scores.tolist(), len(false)) == ([-np.inf, 50], 99)


def test_a_nodule_must_outscore_the_false_positive_that_sets_the_threshold():
    curve = Curve(np.array([0.95, 0.9, 0.5, -np.inf]), np.arange(4), [np.array([0.9, 0.4]), np.array([0.6])])
    assert curve.sensitivity([0.25, 0.5, 1, 8]).tolist() == [0.25, 0.5, 0.75, 0.75]


def test_auc_counts_ties_as_half():
    assert auc([1, 2, 2, 3], np.array([False, False, True, True])) == 0.875
