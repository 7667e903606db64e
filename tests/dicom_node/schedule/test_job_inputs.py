import copy

import pytest

from dicom_node.schedule.job_inputs import same_answer

FINDINGS = {
    "status": "analysed",
    "headline": "1 nodule found",
    "reasons": [],
    "series_uid": "1.2",
    "advice": {"guideline": "lung-rads", "category": "3", "action": "CT in 6 months."},
    "comparison": {"study_uid": "1.1"},
    "opacities": [{"kind": "effusion", "side": "left", "volume_ml": 200}],
    "nodules": [
        {
            "center_mm": [0, 0, 0],
            "confidence": 0.6,
            "certainty": "likely",
            "texture": "solid",
            "long_axis_mm": 7.0,
            "short_axis_mm": 6.0,
            "solid_part_mm": 6.5,
            "change": "stable",
            "advice": {"category": "3", "action": "CT in 6 months."},
        }
    ],
}


def edited(*path_and_value):
    *path, key, value = path_and_value
    findings = part = copy.deepcopy(FINDINGS)
    for step in path:
        part = part[step]
    part[key] = value
    return findings


@pytest.mark.parametrize(
    "edit",
    [
        ("nodules", 0, "confidence", 0.9),
        ("nodules", 0, "certainty", "possible"),
        ("nodules", 0, "advice", "category", "4A"),
        ("nodules", 0, "change", "growing"),
        ("nodules", 0, "calcified", True),
        ("advice", "action", "CT in 3 months."),
        ("advice", None),
        ("comparison", "study_uid", "1.0"),
        ("opacities", []),
        ("opacities", 0, "kind", "indeterminate"),
        ("opacities", 0, "volume_ml", 400),
    ],
    ids=str,
)
def test_whatever_a_reader_would_act_on_is_news(edit):
    assert not same_answer(FINDINGS, edited(*edit))


@pytest.mark.parametrize(
    "edit",
    [
        ("nodules", 0, "confidence", 0.61),
        ("nodules", 0, "long_axis_mm", 7.3),
        ("opacities", 0, "volume_ml", 205),
    ],
    ids=str,
)
def test_what_a_shifted_grid_does_to_measurements_is_not(edit):
    assert same_answer(FINDINGS, edited(*edit))


def test_an_analysis_that_lost_its_prior_does_not_replace_one_that_had_it():
    without = edited("comparison", None) | {"advice": {"category": "4A"}}
    assert (same_answer(FINDINGS, without), same_answer(without, FINDINGS)) == (True, False)
