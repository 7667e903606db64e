import importlib
import importlib.util

import numpy as np
import pytest
from scipy import special

from tests.needs import missing
from worker.cad.methods import PUBLISHED
from worker.cad.networks import load
from worker.training.data.labels import DataError


@pytest.fixture
def published():
    if not importlib.util.find_spec("skl2onnx"):
        missing('needs the train extra: pip install ".[train]"')
    return importlib.import_module("worker.training.networks.published")


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer", "ignore:Got `batch_size`")
@pytest.mark.parametrize("name", PUBLISHED)
def test_an_exported_classifier_scores_as_scikit_learn_does(published, name):
    rng = np.random.default_rng(0)
    is_nodule = np.arange(120) < 40
    features = (rng.normal(size=(120, 400)) + 0.1 * is_nodule[:, None]).astype(np.float32)
    fitted = published.RECIPES[name].classifier().fit(features[::2], is_nodule[::2])
    unseen = features[1::2]
    if hasattr(fitted, "decision_function"):
        expected = fitted.decision_function(unseen)
    else:
        expected = special.logit(fitted.predict_proba(unseen)[:, 1])
    assert load(published.exported(fitted, features), 1)(unseen)[1][:, -1] == pytest.approx(
        expected, abs=0.01
    )


def test_the_grader_learns_the_degrees_and_needs_them_all(published):
    degrees = np.arange(100) % 5
    ratings = np.hstack([np.ones((100, 6)), 1 + degrees[:, None], np.eye(5)[degrees]])
    probabilities = load(published.train_grader(ratings), 1)(ratings[:5, :7].astype(np.float32))[1]
    assert probabilities.argmax(axis=1).tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(DataError, match="each degree"):
        published.train_grader(ratings[degrees < 4])
