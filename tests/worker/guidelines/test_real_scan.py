"""A real screening scan, from its header and pixels to the advice."""

import pytest

from tests.needs import real_data
from worker.intake.files import find_studies
from worker.intake.selection import select_series
from worker.pipeline import analyse
from worker.protocol.options import Options


def test_the_nlst_lesion_has_its_height_its_lobe_and_one_brock_figure():
    (study,) = find_studies(real_data("chest/nlst-101287-toshiba")).studies
    findings = analyse(select_series(study.headers).stacks, study.fetch, Options()).findings
    advice = findings.advice
    assert (advice.guideline, advice.category) == ("lung-rads", "4A")
    lesion, risk = findings.nodules[advice.driver - 1], advice.nodules[advice.driver - 1].brock
    sizes = lesion.measurements
    assert 13 < sizes.long_axis.length_mm < 16  # two sections are equally large, of 13.7 and 15.1 mm
    assert sizes.longest_diameter_mm == pytest.approx(19, abs=1)
    assert {lobe.side for lobe in lesion.location.lobes} == {lesion.location.side}
    assert risk.low <= risk.estimate < risk.high and "no emphysema" in risk.assumptions
