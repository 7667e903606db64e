"""When a study is analysed, when its result leaves, and when a later one replaces it."""

import copy
import random
from itertools import pairwise

import pytest
from pydicom.encaps import encapsulate
from pydicom.uid import ImplicitVRLittleEndian, MRImageStorage, RLELossless

from tests.cheap import series
from tests.rig import destination


def scout(study_uid):
    return series(study_uid, to_mm=0, number=1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])


def uid_of(images):
    return images[0].StudyInstanceUID


def statuses(rig):
    return [findings["status"] for findings in rig.findings]


def test_a_complete_series_is_analysed_at_the_pause_and_leaves_after_the_short_wait(rig):
    rig.send(series())
    rig.wait(1)
    assert (rig.study["state"], rig.pacs.objects) == ("holding", [])
    rig.wait(3.5)
    assert not rig.pacs.objects
    rig.wait(0.5)
    assert (rig.study["state"], rig.study["outcome"], len(rig.pacs.objects)) == ("done", "analysed", 1)
    assert rig.study["delivery_seconds"] == 5


def test_thick_slices_get_the_long_wait(rig):
    rig.send(series(spacing_mm=5))
    rig.wait(119)
    assert (rig.jobs, rig.pacs.objects) == (["done"], [])
    rig.wait(1)
    assert statuses(rig) == ["analysed"]


@pytest.mark.parametrize("every_seconds", [2, 8])
def test_a_scout_and_then_a_trickle_give_one_job_with_every_slice(rig, every_seconds):
    images = series()
    rig.send(scout(uid_of(images)))
    rig.wait(200)
    rig.send(images, every_seconds)
    rig.wait(20)
    assert rig.jobs == ["done"]
    assert [findings["notes"] for findings in rig.findings] == [["89 slices."]]


@pytest.mark.parametrize(
    "comes_first",
    [lambda i: not 25 <= i < 60, lambda i: i < 54, lambda i: i % 2 == 0],
    ids=["middle missing", "end missing", "even before odd"],
)
def test_a_stalled_transfer_is_partly_analysed_and_then_superseded(rig, comes_first):
    images = series()
    rig.send(image for i, image in enumerate(images) if comes_first(i))
    rig.wait(119)
    assert not rig.pacs.objects
    rig.wait(2)
    assert statuses(rig) == ["partly-analysed"]

    rig.send(image for i, image in enumerate(images) if not comes_first(i))
    rig.wait(6)
    assert statuses(rig) == ["partly-analysed", "analysed"]
    first, second = rig.pacs.reports
    assert second.SeriesInstanceUID == first.SeriesInstanceUID
    named = second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
    assert named.ReferencedSOPInstanceUID == first.SOPInstanceUID


def test_a_stall_shorter_than_the_long_wait_sends_only_the_whole(rig):
    images = series()
    rig.send(images[:54])
    rig.wait(100)
    rig.send(images[54:])
    rig.wait(200)
    assert (statuses(rig), len(rig.pacs.objects)) == (["analysed"], 1)


def test_time_while_the_node_was_down_is_not_quiet(rig):
    rig.send(series()[:54])
    rig.wait(60)
    rig.restart(down_seconds=3600)
    rig.wait(119)
    assert not rig.pacs.objects
    rig.wait(2)
    assert statuses(rig) == ["partly-analysed"]


def test_a_sender_that_starts_over_is_not_quiet(rig):
    images = series()
    rig.send(images[:54])
    rig.wait(100)
    rig.send(images, every_seconds=1)
    rig.wait(10)
    assert statuses(rig) == ["analysed"]


@pytest.mark.parametrize("seed", range(6))
def test_any_order_and_any_pauses_end_with_one_current_result_from_the_thin_series(rig, seed):
    chance = random.Random(seed)
    thin = series(spacing_mm=2, number=3, SeriesDescription="Scout")
    uid = uid_of(thin)
    thick = series(uid, spacing_mm=5, SeriesDescription="Thin lung 1 mm")
    coronal = series(uid, to_mm=20, number=4, ImageOrientationPatient=[1, 0, 0, 0, 0, -1])
    mip = series(uid, to_mm=20, number=5, ImageType=["DERIVED", "SECONDARY", "MIP"])
    groups = [scout(uid), thin, thick, coronal, mip]
    chance.shuffle(groups)
    images = [image for group in groups for image in group[:: chance.choice([1, -1])]]
    if seed % 2:
        chance.shuffle(images)
    cuts = [0, *sorted(chance.sample(range(len(images)), 3)), None]
    for start, end in pairwise(cuts):
        rig.send(images[start:end])
        rig.wait(chance.choice([1, 10, 150]))
    rig.wait(150)

    last = rig.findings[-1]
    assert (last["status"], last["series_uid"]) == ("analysed", thin[0].SeriesInstanceUID)
    assert rig.study["state"] == "done"
    assert len(rig.pacs.reports) == len(rig.findings)
    rows = rig.rows("SELECT number, chosen, reason FROM series")
    assert [row["number"] for row in rows if row["chosen"]] == [3]
    assert all(row["reason"] for row in rows)


def test_only_a_series_that_analyze_would_prefer_replaces_a_result(rig):
    first = series(number=7)
    rig.send(first)
    rig.wait(6)
    rig.send(series(uid_of(first), number=8) + series(uid_of(first), spacing_mm=5))
    rig.wait(200)
    assert rig.jobs == ["done"]
    assert rig.rows("SELECT number FROM series WHERE chosen") == [{"number": 7}]

    thinner = series(uid_of(first), spacing_mm=1.25, number=9)
    rig.send(thinner)
    rig.wait(6)
    assert [each["series_uid"] for each in rig.findings] == [x[0].SeriesInstanceUID for x in (first, thinner)]


def test_a_series_that_cuts_off_the_lungs_gives_way_to_a_thicker_one_that_comes_later(rig):
    cardiac = series(spacing_mm=2, from_mm=15, to_mm=230)
    rig.send(cardiac)
    rig.wait(30)
    whole = series(uid_of(cardiac), number=3)
    rig.send(whole)
    rig.wait(6)
    assert [each["series_uid"] for each in rig.findings] == [whole[0].SeriesInstanceUID]
    assert rig.rows("SELECT number FROM series WHERE chosen") == [{"number": 3}]


def test_more_slices_that_leave_the_answer_as_it_was_send_nothing_new(rig):
    images = series(to_mm=300)
    rig.send(images[:95])
    rig.wait(6)
    rig.send(images[95:])
    rig.wait(200)
    assert (rig.jobs, len(rig.pacs.objects), rig.study["state"]) == (["done", "done"], 1, "done")


@pytest.mark.parametrize("after_days", [0, 8])
def test_the_same_images_again_change_nothing(rig, after_days):
    images = series()
    rig.send(images)
    rig.wait(6 + after_days * 86400)
    assert bool(rig.files) == (after_days == 0)

    again = copy.deepcopy(images)
    for image in again:  # as an archive may pass them on
        image.PatientName, image.IssuerOfPatientID, image.PatientSex = "PRIVATENAME^TEST^^", "HOSPITAL", "F"
    for image in again[::2]:
        image.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    for image in again[1::2]:
        image.compress(RLELossless, generate_instance_uid=False)
    assert not rig.send(again[:40])
    rig.wait(200)
    assert not rig.send(again)
    rig.wait(200)
    assert (rig.jobs, len(rig.pacs.objects), rig.study["image_count"]) == (["done"], 1, 89)
    assert (rig.study["state"], rig.alarms) == ("done", {})
    assert len(rig.files) == 89 + (after_days == 0)


def test_a_worse_series_after_retention_does_not_replace_the_result(rig):
    images = series()
    rig.send(images)
    rig.wait(8 * 86400)
    rig.send(series(uid_of(images), spacing_mm=5, number=3))
    rig.wait(200)
    assert (rig.jobs, len(rig.pacs.objects)) == (["done"], 1)


def test_the_rest_of_a_series_whose_start_retention_has_removed_gets_one_notice_and_an_alarm(rig):
    images = series(spacing_mm=5)
    rig.send(images[:3])
    rig.wait(8 * 86400)
    rig.send(images[3:])
    rig.wait(125)
    assert (statuses(rig), rig.study["state"]) == (["not-analysed"] * 2, "done")
    assert "Send the whole study again" in rig.alarms["study-failed"]
    rig.send(images)
    rig.wait(125)
    assert (statuses(rig)[2:], rig.alarms) == (["analysed"], {})


def test_our_own_objects_are_acknowledged_and_dropped(rig):
    rig.send(series())
    rig.wait(6)
    before = rig.study, rig.files
    assert not rig.send(rig.pacs.objects)
    rig.wait(200)
    assert (rig.study, rig.files) == before


def test_a_study_that_is_not_our_business_gets_a_reason_and_nothing_in_the_pacs(rig):
    rig.send(series(to_mm=20, Modality="MR", SOPClassUID=MRImageStorage))
    rig.wait(2000)
    assert (rig.study["state"], rig.pacs.objects) == ("ignored", [])
    assert "not CT" in rig.study["reason"]


def test_a_chest_that_cannot_be_analysed_gets_one_notice_from_the_node(rig):
    rig.working = False
    rig.send(series(spacing_mm=10))
    rig.wait(119)
    assert not rig.pacs.objects
    rig.wait(2000)
    assert (statuses(rig), rig.jobs, len(rig.pacs.objects)) == (["not-analysed"], [], 1)
    assert "10 mm thick" in rig.study["reason"]


def test_a_scout_that_nothing_follows_gets_its_notice_in_the_end(rig):
    rig.send(scout(None))
    rig.wait(601)
    assert statuses(rig) == ["not-analysed"]


def test_an_undecodable_image_gives_way_to_a_readable_copy(rig):
    images = series()
    broken = copy.deepcopy(images[40])
    broken.file_meta.TransferSyntaxUID = RLELossless
    broken.PixelData = encapsulate([b"not a compressed frame"])
    rig.send([*images[:40], broken, *images[41:]])
    rig.wait(121)
    assert not rig.send(images)
    rig.wait(6)
    assert statuses(rig) == ["partly-analysed", "analysed"]


@pytest.mark.parametrize(
    ("rules", "word"),
    [
        ({"callers": ["CT2"]}, "sender"),
        ({"description_excludes": ["biopsy"]}, "biopsy"),
        ({"description_includes": ["screening"]}, "description"),
        ({"max_thickness_mm": 2}, "2.5 mm"),
        ({"min_patient_age_years": 18}, "under 18"),
        ({"max_study_age_days": 30}, "older"),
    ],
)
def test_a_site_can_narrow_the_rules(make_rig, rules, word):
    rig = make_rig(rules=rules)
    rig.send(series(to_mm=110, SeriesDescription="Lung biopsy", PatientAge="012Y"))
    rig.wait(121)
    assert not rig.jobs
    assert word in rig.study["reason"]


def test_a_destination_that_understands_rejection_notes_gets_one_for_a_replaced_result(make_rig):
    rig = make_rig(destinations=[destination(rejection_notes=True), destination("plain")])
    images = series()
    rig.send(images[:54])
    rig.wait(121)
    rig.send(images[54:])
    rig.wait(6)
    (old, new), note = rig.pacs.reports, rig.pacs.objects[-1]
    (rejected,) = (
        note.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence
    )
    assert (new.Modality, note.Modality, rejected.ReferencedSOPInstanceUID) == (
        "SR",
        "KO",
        old.SOPInstanceUID,
    )
    assert {each.Modality for each in rig.remotes["plain"].objects} == {"SR"}
