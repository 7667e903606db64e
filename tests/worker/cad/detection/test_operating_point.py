import pytest

from worker.cad.detection.detect import Mark
from worker.cad.detection.operating_point import is_reported
from worker.protocol.options import Options


def reported_sizes(confidence, options):
    return [mm for mm in (4, 15, 50) if is_reported(Mark((0, 0, 0), mm, confidence), options)]


@pytest.mark.parametrize(("confidence", "sizes"), [(0.005, []), (0.05, [15, 50]), (0.3, [4, 15, 50])])
def test_by_default_a_large_mark_needs_less_confidence_than_a_small_one(confidence, sizes):
    assert reported_sizes(confidence, Options()) == sizes


@pytest.mark.parametrize("threshold", [0.001, 0.04, 0.5])
def test_a_users_min_confidence_holds_for_every_size(threshold):
    assert reported_sizes(threshold, Options(min_confidence=threshold)) == [4, 15, 50]
    assert reported_sizes(threshold * 0.99, Options(min_confidence=threshold)) == []


def test_a_published_method_has_one_threshold_for_every_size():
    assert reported_sizes(0.04, Options(method="armato")) == [4, 15, 50]
    assert reported_sizes(0.039, Options(method="armato")) == []
