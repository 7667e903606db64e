"""Real studies that a node also gets, through the real analysis."""

import os
from pathlib import Path

import pytest

from tests.needs import real_data
from worker import pipeline

# The outcome and a word of its reason; with no outcome, nothing goes to the PACS.
CORE = {
    "broken-jpeg2000": ("not-analysed", "fewer than"),
    "enhanced-ct-head": (None, "head"),
    "localizer-siemens": ("not-analysed", "localizer"),
    "syntaxes": ("not-analysed", "fewer than"),
}
BEYOND_THE_CORE = {
    "abdomen-acrin-flt001": ("partly-analysed", "top of the lungs"),
    "gap-acrin-flt013": ("partly-analysed", "missing"),
    "head-ge-tilt-uneven": (None, "head"),
    "head-philips": (None, "head"),
    "head-philips-tilt": (None, "head"),
    "headneck-acrin-flt001": ("partly-analysed", "base of the lungs"),
    "localizer-philips": (None, "head"),
    "partial-LIDC-IDRI-0023": ("partly-analysed", "of the lungs"),
    "reformat-coronal-mislabelled": ("not-analysed", "not axial"),
    "screen-philips-summary": (None, "head"),
}
AT_HAND = [
    name for name in BEYOND_THE_CORE if Path(os.environ.get("PULMONODE_DATA", ""), "odd", name).exists()
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*CORE, *AT_HAND])
def test_each_gets_the_right_outcome(make_rig, name):
    outcome, word = (CORE | BEYOND_THE_CORE)[name]
    rig = make_rig(analyse=pipeline.analyse)
    refusals = rig.send(path.read_bytes() for path in sorted(real_data(f"odd/{name}").rglob("*.dcm")))
    rig.wait(601)
    studies = rig.rows("SELECT * FROM studies")
    assert {(each["state"], each["outcome"]) for each in studies} == {
        ("done" if outcome else "ignored", outcome)
    }
    assert all(word in each["reason"] for each in studies)
    assert len(rig.pacs.objects) == bool(outcome)
    assert all("transfer syntax" in each.reason for each in refusals)
