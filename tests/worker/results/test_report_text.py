"""The findings and impression that a radiologist pastes."""

from dataclasses import replace

import pytest

from tests.worker.results.spheres import REASON, SIXTY, THREE, followed, named, study
from worker.cad.nodule import Change, Form, Lobe, OpacityKind
from worker.priors.outcome import Comparison
from worker.protocol.findings import PriorStatus
from worker.protocol.identity import ResultType
from worker.results.findings_json import findings_json
from worker.results.text.wording import NOT_SEARCHED


def text_of(made):
    return findings_json(made.findings, made.scan)["report_text"]


def test_each_mark_has_its_lobe_size_series_and_image_and_the_impression_leads_with_the_worst():
    made = study([*THREE[:2], (THREE[2][0], 4.1)]).with_opacity(OpacityKind.EFFUSION)
    made = made.with_nodule(1, form=(Form.SPICULATION,)).with_nodule(
        2, confidence=0.2, lobes=(Lobe.RML, Lobe.RLL)
    )
    text = text_of(made)
    assert text["findings"].splitlines() == [
        "Nodule 1: solid nodule in the left upper lobe (series 2, image 23), 16.0 x 14.4 mm, mean 15.2 mm, "
        "volume 2145 mm3. Spiculated.",
        "Possible nodule 2: solid nodule in the right middle or lower lobe (series 2, image 12), "
        "11.0 x 9.9 mm, mean 10.5 mm, volume 697 mm3.",
        "Opacity A: suspected pleural effusion in the right hemithorax, about 14 ml (series 2, image 11).",
        "Under 4 mm: nodule 3, right upper lobe (series 2, image 23).",
        NOT_SEARCHED,
    ]
    assert text["impression"].splitlines() == [
        "1. 15.2 mm solid nodule in the left upper lobe (nodule 1), spiculated.",
        "2. Suspected pleural effusion in the right hemithorax, about 14 ml. A tumour there is not excluded.",
        "3. 1 other likely nodule of 3.9 mm, and 1 other possible nodule of 10.5 mm.",
        "4. Fleischner 2017: Multiple. CT at 3 months.",
    ]
    (report,) = made.results({ResultType.SR})
    for section in "Findings", "Impression":
        assert named(report, section)[0].TextValue.splitlines() == text[section.lower()].splitlines()


def test_the_first_nodule_is_named_even_if_another_sets_the_advice():
    made = study()
    points = text_of(made.with_findings(advice=replace(made.findings.advice, driver=3)))[
        "impression"
    ].splitlines()
    assert points[0].endswith("(nodule 3).")
    assert points[1].endswith("(nodule 1).")


def test_growth_is_dated_from_the_scan_that_shows_it():
    text = text_of(followed(study(THREE[:1]), Change.GROWING))
    assert (
        "Growing since 2023-03-05 (previously 7.6 mm on 2023-03-05, 13.7 mm on 2023-12-04)"
        in text["findings"]
    )
    assert text["impression"].startswith(
        "1. 15.2 mm solid nodule in the left upper lobe (nodule 1), growing."
    )


@pytest.mark.parametrize(
    ("spoil", "warning"),
    [
        (lambda made: made.partly(), "Part of the lungs was not analysed"),
        (lambda made: made.with_opacity(), "A tumour there is not excluded"),
        (lambda made: made.failed(), "This is not a negative result"),
    ],
    ids=["partly", "opacity", "failed"],
)
def test_only_a_clear_study_reads_as_one(spoil, warning):
    clear = study([])
    comparison = Comparison(PriorStatus.COMPARED, scan=clear.scan, days=91, both_clear=True)
    clear = clear.with_findings(comparison=comparison)
    assert "No pulmonary nodule" in text_of(clear)["impression"]
    assert findings_json(clear.findings)["comparison"]["summary"] == "No nodule in either scan after 91 days."
    written = findings_json(spoil(clear).findings, clear.scan)
    assert warning in written["report_text"]["impression"]
    assert not written["clear"]
    assert not any(words in str(written) for words in ("No pulmonary", "No nodule"))


def test_the_impression_of_sixty_nodules_stays_short():
    text = text_of(study(SIXTY).partly())
    assert len(text["impression"].splitlines()) == 4
    assert "59 other likely nodules up to 5.7 mm." in text["impression"]
    assert REASON in text["findings"]
