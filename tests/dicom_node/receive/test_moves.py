"""A study that we sought as a prior gets a result of its own if the PACS then sends it of its own accord."""

from contextlib import suppress

import pytest

from dicom_node.dicom.receiver import Sender
from dicom_node.dicom.remote import Unreachable
from tests.cheap import series

ROUTED, MOVED = Sender("PACS"), Sender("PACS", moved=True)


def test_a_study_that_a_pacs_would_not_let_us_retrieve_is_analysed_when_it_is_sent(orthanc_rig, real_pacs):
    rig = orthanc_rig(ask=["pacs"])
    real_pacs.store(older := series(spacing_mm=5, StudyDate="20250101", StudyDescription="CT chest"))
    rig.send(series(spacing_mm=5))
    rig.wait(1)
    assert rig.rows("SELECT study_uid FROM job_priors") == [{"study_uid": older[0].StudyInstanceUID}]
    rig.send(older, caller=real_pacs.ae_title)
    rig.wait(125)
    assert real_pacs.datasets(Modality="SR", StudyInstanceUID=older[0].StudyInstanceUID)


@pytest.mark.parametrize(
    ("during", "completes", "after", "state"),
    [
        ([MOVED], True, [], "ignored"),
        ([ROUTED], True, [], "ignored"),  # an archive that names no originator
        ([], False, [MOVED], "ignored"),
        ([], False, [ROUTED], "done"),
        ([ROUTED], False, [], "done"),
        ([ROUTED, MOVED], True, [], "done"),
        ([MOVED, ROUTED], True, [], "done"),
        ([MOVED], True, [ROUTED], "done"),
    ],
)
def test_only_what_answers_our_move_is_a_prior(rig, during, completes, after, state):
    images = series(spacing_mm=5, to_mm=25)
    with suppress(Unreachable), rig.node.reception.awaiting_move(images[0].SeriesInstanceUID, "PACS"):
        for sender in during:
            rig.send(images, caller=sender)
        if not completes:
            raise Unreachable("it refuses")
    for sender in after:
        rig.send(images, caller=sender)
    rig.wait(125)
    assert rig.study["state"] == state
