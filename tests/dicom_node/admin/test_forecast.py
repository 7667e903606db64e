"""What is said before an action is what then happens, and what is said of a destination is what it holds."""

import pytest

from dicom_node.dicom.remote import Answer, Receipt
from tests.cheap import series
from tests.peers import encoded
from tests.rig import destination
from tests.web import Web

ANALYSE = "/api/studies/1/analyse"


def received(rig, images):
    rig.send(images)
    rig.wait(130)
    return Web(rig)


@pytest.mark.parametrize(
    ("settings", "spacing_mm", "said", "outcome", "reports"),
    [
        ({"rules": {"callers": ["OTHER"]}}, 5, "This overrules why the study was ignored.", "analysed", 1),
        ({}, 5, "The result replaces the present one, and goes to pacs.", "analysed", 2),
        ({}, 10, "the result will be a “not analysed” notice", "not-analysed", 2),
        ({"destinations": [destination(verified_only=True)]}, 5, "until a reader signs it", "analysed", 0),
    ],
)
def test_an_analysis_does_what_was_said(make_rig, settings, spacing_mm, said, outcome, reports):
    web = received(rig := make_rig(**settings), series(spacing_mm=spacing_mm))
    assert said in web.get(ANALYSE)["detail"]
    web.post(ANALYSE)
    rig.wait(130)
    assert (rig.study["outcome"], len(rig.pacs.reports)) == (outcome, reports)


def test_an_analysis_that_could_do_nothing_is_refused(rig):
    web = received(rig, images := series(spacing_mm=5))
    rig.wait(8 * 86400)
    rig.send(images[:20])
    for answer in web.admin.get(ANALYSE), web.admin.post(ANALYSE):
        assert (answer.status_code, "Send the whole study again" in answer.json()["detail"]) == (409, True)


@pytest.mark.parametrize(("action", "said"), [("withdraw", "was withdrawn"), ("resend", "It has a result")])
def test_an_upload_that_brings_no_new_result_says_so(rig, action, said):
    web = received(rig, images := series(spacing_mm=5))
    web.post(f"/api/studies/1/{action}")
    notes = {
        web.admin.post("/api/studies", content=encoded(each)).json()["notes"]["1"] for each in images[:3]
    }
    rig.wait(130)
    assert ([said in each for each in notes], len(rig.findings)) == ([True], 1)


@pytest.mark.parametrize(
    ("answers", "said", "has_result"),
    [
        ({"OT": Answer.UNWANTED}, "It has the “not analysed” notice. It does not take the SC.", True),
        ({"OT": Answer.REFUSED}, "and lacks the SC. No. The node has stopped trying.", False),
        ({"OT": Answer.FAILED, "SR": Answer.FAILED}, "It does not have the “not", False),
        ({"OT": Answer.UNANSWERED, "SR": Answer.UNANSWERED}, "It has not confirmed that it has", False),
    ],
)
def test_a_destination_is_said_to_have_only_what_it_has_confirmed(make_rig, answers, said, has_result):
    rig = make_rig(destinations=[destination(objects=["sr", "sc"])])
    rig.pacs.answer = lambda sent: Receipt(
        answers.get("SR" if sent.Modality == "SR" else "OT", Answer.STORED), "no"
    )
    (holding,) = received(rig, series(spacing_mm=10)).get("/api/studies/1")["holdings"]
    assert said in holding["text"]
    assert (holding["has_result"], holding["needs_attention"]) == (has_result, not has_result)
