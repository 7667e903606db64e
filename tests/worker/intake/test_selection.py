import random
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from tests.worker.intake.headers import CORONAL, series, uids
from worker.intake.rules import Rules
from worker.intake.selection import SeriesSelection, Verdict, rank_stack, select_series

LOCALIZER = ("ORIGINAL", "PRIMARY", "LOCALIZER")
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def best(headers, rules=None):
    choice = select_series(headers, rules)
    assert choice.verdict is Verdict.ANALYSE, choice.reasons
    return choice.stacks[0]


def refusal(headers, rules=None, verdict=Verdict.CANNOT_ANALYSE, **context):
    choice = select_series(headers, rules, **context)
    assert (choice.verdict, choice.stacks) == (verdict, ())
    return " ".join(choice.reasons)


def test_a_whole_study_gives_the_thin_axial_series_in_any_order_whatever_the_descriptions():
    study = [
        *series(1, length=0, orientation=CORONAL, image_type=LOCALIZER, series_description="Lung 1 mm"),
        *series(2, thickness=5, series_description="Thin lung axial"),
        *series(3, thickness=1, series_description="Scout cor MIP 5 mm"),
        *series(4, thickness=1, length=40, orientation=CORONAL, series_description="Axial"),
        *series(5, thickness=1, image_type=("DERIVED", "PRIMARY", "AXIAL", "CT_SOM5 MIP")),
        *series(6, length=0, sop_class_uid=uid.SecondaryCaptureImageStorage, series_description="Chest"),
    ]
    choice = select_series(study)
    assert [stack.series_number for stack in choice.stacks] == [3, 2]
    assert [each.chosen for each in choice.series] == [False, False, True, False, False, False]
    words = ["localizer", "thinner", "301 axial slices", "not axial", "projection", "screen capture"]
    assert all(word in each.reason for word, each in zip(words, choice.series, strict=True))
    assert SeriesSelection.from_json(choice.to_json()) == choice
    for seed in range(3):
        assert select_series(random.Random(seed).sample(study + study[:50], len(study) + 50)) == choice


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        ({"thickness": 5}, {"length": 140, "width": 200}),
        ({"thickness": 5}, {"length": 260, "width": 220}),
        ({"thickness": 2.5}, {"length": 150}),
        ({"thickness": 2.5}, {"heights": [*range(100), *range(150, 300)]}),
        ({"thickness": 2.5}, {"series_description": "Thorax_EXP 1.0"}),
        ({"thickness": 1.25}, {"thickness": 1.5}),
        ({"thickness": 1.25, "kernel": "B31f"}, {"thickness": 0.6, "kernel": "B70f"}),
        ({"kernel": "STANDARD"}, {"kernel": "BONEPLUS"}),
        ({"kernel": "LUNG"}, {"thickness": 2, "kernel": "STANDARD"}),
    ],
)
def test_preferences(better, worse):
    first, second = select_series(series(1, **worse) + series(2, **better)).stacks
    assert first.series_number == 2
    assert rank_stack(first) < rank_stack(second)


def test_an_equal_series_is_not_clearly_better():
    first, second = select_series(series(1, thickness=1.25) + series(2, thickness=0.625, length=320)).stacks
    assert rank_stack(first) == rank_stack(second)


@pytest.mark.parametrize("image_type", [(), ("DERIVED", "SECONDARY", "PROCESSED")])
def test_a_derived_or_untyped_series_is_analysed(image_type):
    assert best(series(image_type=image_type)).complete


@pytest.mark.parametrize(
    ("thickness", "complete", "noted"),
    [(2.5, True, False), (3, False, False), (3.2, False, True), (5, False, True)],
)
def test_thickness(thickness, complete, noted):
    stack = best(series(thickness=thickness))
    assert (stack.complete, stack.reasons) == (complete, ())
    assert any("small nodules may be missed" in note for note in stack.notes) == noted


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        ({"thickness": 5.1}, "5.1 mm thick"),
        ({"thickness": 1, "step": 10}, "10 mm apart"),
        ({"thickness": 8, "thickness_mm": None}, "8 mm apart"),
        ({"length": 3}, "fewer than 5"),
        ({"rescale_type": "MGML"}, "Hounsfield"),
        ({"colour": True}, "screen capture"),
        ({"rows": 4096}, "limit of 2,048"),
        ({"rows": 2048, "columns": 2048, "spacing_mm": (0.2, 0.2)}, "limit of 2 GiB"),
        ({"thickness": 0.25, "length": 1300, "rows": 64}, "limit of 5,000"),
        ({"frame_count": 10**9}, "limit of 5,000"),
        ({"width": 2000}, "limit of 1,000 mm"),
        ({"thickness": 5, "length": 3000}, "limit of 2,500 mm"),
        ({"width": 5}, "pixel spacing"),
    ],
)
def test_a_chest_that_cannot_be_analysed_is_due_a_notice(facts, words):
    assert words in refusal(series(**facts))


def test_missing_geometry_is_named():
    assert "position, orientation" in refusal([replace(header, frames=()) for header in series()])


def test_a_slice_without_geometry_leaves_a_gap():
    headers = series()
    headers[100] = replace(headers[100], frames=())
    assert "z = 99.0 to 101.0" in best(headers).reasons[0]


@pytest.mark.parametrize(
    ("kept", "words"),
    [
        (lambda i: not 100 <= i < 220, "from z = 99.0 to 220.0 mm"),
        (lambda i: i != 7, "from z = 6.0 to 8.0 mm"),
        (lambda i: i % 2 == 0, "Every other image"),
        (lambda i: i % 2 == 0 or i < 100, "97 more places"),
        (lambda i: i % 3 == 0, "3 mm apart"),
    ],
)
@pytest.mark.parametrize("thickness", [1, 1.5, None])
def test_missing_slices_make_the_analysis_partial(kept, words, thickness):
    stack = best([header for i, header in enumerate(series(thickness_mm=thickness)) if kept(i)])
    assert not stack.complete
    assert words in stack.reasons[0] or (thickness is None and stack.reasons)


def test_a_change_of_spacing_that_leaves_nothing_out_is_only_noted():
    stack = best(series(thickness=2, length=100) + series(thickness=3, start=103, length=150, first=52))
    assert (len(stack.slices), stack.reasons, stack.regular) == (102, (), False)
    assert "unevenly" in stack.notes[0]


def test_gaps_in_numbers_alone_mean_a_longer_wait():
    stack = best(series(length=100) + series(start=101, length=150, first=500))
    assert (stack.reasons, stack.complete) == ((), False)


def test_positions_rounded_to_one_decimal_are_regular():
    assert best(series(thickness=0.625, heights=np.round(np.arange(400) * 0.625, 1))).complete


@pytest.mark.parametrize(
    "stray",
    [
        {"orientation": CORONAL, "image_type": LOCALIZER},
        {"orientation": CORONAL},
        {"rows": 256},
        {"corner": (-100.0, -175.0), "start": 50.5},
        {"image_type": ("DERIVED", "SECONDARY", "OTHER"), "start": 50.4},
        {"image_type": ("DERIVED", "SECONDARY", "OTHER"), "start": 50},
        {"start": 50},
        {"start": 900},
    ],
)
@pytest.mark.parametrize("number", [0, 302])
def test_a_stray_image_in_the_series_is_left_out_with_a_note(stray, number):
    slices = series()
    stack = best(slices + series(length=0, first=number, **stray))
    assert set(stack.instances) == uids(slices)
    assert stack.complete
    assert stack.notes == ("1 image of the series does not belong with its slices and was left out.",)


@pytest.mark.parametrize("shift", [0, 0.3, 0.5, 40])
@pytest.mark.parametrize(
    "difference",
    [{"acquisition": 2}, {"phase": 2}, {"kernel": "B70f"}, {"first": 302}, {"corner": (0.0, 0.0)}],
)
def test_two_acquisitions_in_one_series_are_never_mixed(difference, shift):
    one, two = series(), series(start=shift, **difference)
    stacks = select_series(one + two).stacks
    assert {frozenset(stack.instances) for stack in stacks[:2]} == {
        frozenset(uids(one)),
        frozenset(uids(two)),
    }
    assert "more than one acquisition" in stacks[0].notes[0]
    assert all(stack.joined and shift == 40 for stack in stacks[2:])


@pytest.mark.parametrize("shift", [0, 0.3, 0.5])
@pytest.mark.parametrize("overlap", [2, 4, 30, 100])
@pytest.mark.parametrize("told_by", [{"acquisition": 2}, {"first": 1000}, {"first": 1}])
def test_overlapping_acquisitions_are_joined_once(told_by, overlap, shift):
    one, two = series(length=160), series(start=161 - overlap + shift, length=139 + overlap, **told_by)
    (stack,) = (stack for stack in select_series(one + two).stacks if stack.joined)
    assert (stack.length_mm, stack.reasons) == (pytest.approx(300 + shift), ())
    assert np.count_nonzero(np.diff([sop_uid in uids(one) for sop_uid in stack.instances])) == 1
    assert 0.45 < stack.steps_mm.min() <= stack.steps_mm.max() < 1.5
    assert "were joined at z" in stack.notes[-1]


def test_acquisitions_with_other_kernels_are_not_joined():
    stacks = select_series(series(length=160) + series(start=150, length=150, kernel="B70f")).stacks
    assert [len(stack.slices) for stack in stacks] == [161, 151]


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        ("Chest", "Chest 70 keV"),
        ("MonoE 70keV", "MonoE 40keV"),
        ("Mono 190 keV", "Chest_VNC"),
        ("Chest", "Virtual non-contrast"),
        ("Chest", "VUE 1.25"),
        ("Thorax EXP", "Thorax_MinIP"),
        ("Thorax", "AX THINMIP"),
        ("Thorax", "Min-IP 1.0"),
    ],
)
def test_true_images_come_before_thinner_projections_and_virtual_ones(better, worse):
    derived = {"image_type": ("DERIVED", "SECONDARY")}
    study = series(1, series_description=worse, **derived)
    assert best(study + series(2, thickness=3, series_description=better, **derived)).series_number == 2


def test_one_cause_is_given_once():
    (reason,) = select_series(
        series(1, thickness=8) + series(2, thickness=8) + series(3, thickness=8)
    ).reasons
    assert "8 mm thick" in reason and "2 more series" in reason


@pytest.mark.parametrize("overlap", [0, 1, 3])
def test_a_step_and_shoot_scan_is_one_stack(overlap):
    blocks = [
        series(start=20 * k, length=19 + overlap, first=(20 + overlap) * k, acquisition=k) for k in range(15)
    ]
    stack = best([header for block in blocks for header in block])
    assert (len(stack.slices), stack.complete) == (300 + overlap, True)


def test_a_lossy_copy_beside_the_original_is_passed_over():
    original = series()
    assert set(best(series(lossy=True) + original).instances) == uids(original)


def test_a_disputed_image_is_reported():
    headers = series()
    assert "same UID differ" in best([replace(headers[0], disputed=True), *headers[1:]]).reasons[0]
    scout = series(1, length=0, image_type=LOCALIZER, disputed=True)
    assert "share an instance UID" in best(headers + scout).notes[-1]


def test_the_fingerprint_follows_geometry_alone():
    headers = series()
    again = [replace(h, sop_uid=f"{h.sop_uid}.1", lossy=True, series_description="x") for h in headers]
    assert best(again).fingerprint == best(headers).fingerprint != best(headers[1:]).fingerprint


def test_two_patient_ids_are_a_conflict():
    assert "2 patient IDs" in refusal(series() + series(3, patient_id="P2"), verdict=Verdict.PATIENT_CONFLICT)


HEAD = {"body_part": "HEAD", "length": 150, "width": 230}


@pytest.mark.parametrize("facts", [{"modality": "MR", "sop_class_uid": uid.MRImageStorage}, HEAD])
def test_what_plainly_holds_no_lung_is_not_ours(facts):
    assert refusal(series(**facts), verdict=Verdict.NOT_OURS)


@pytest.mark.parametrize(
    "doubt",
    [
        {"length": 700},
        {"width": 400},
        {"study_description": "Head and neck"},
        {"protocol": "Thorax"},
        {"body_part": ""},
        {"body_part": "ABDOMEN"},
        {"body_part": "", "series_description": "Trauma, head first, C-spine"},
    ],
)
def test_what_may_hold_lung_is_never_waved_off(doubt):
    assert best(series(**HEAD | doubt))


def test_a_chest_beside_a_head_or_an_mr_is_found():
    assert best(series(1, **HEAD) + series(2, modality="MR") + series(3, thickness=5)).series_number == 3


def test_rules_on_callers_and_study_age():
    headers = series(study_date=date(2026, 1, 1))
    rules, quiet = Rules(callers=("CT1",), max_study_age_days=7), Verdict.NOT_OURS
    assert select_series(headers, rules, callers=["PACS", "CT1"], today=date(2026, 1, 8)).stacks
    assert select_series(series(), Rules(callers=("ct1 ",)), callers=["CT1"]).stacks
    assert "sender" in refusal(headers, rules, quiet, callers=["PACS"], today=date(2026, 1, 8))
    assert "7 days" in refusal(headers, rules, quiet, callers=["CT1"], today=date(2026, 1, 9))
    assert select_series(series(), rules, callers=["CT1"]).stacks


def test_rules_on_descriptions():
    scout = series(1, length=0, image_type=LOCALIZER, series_description="Topogram")
    thin, thick = (
        series(2, series_description="Lung (a+b)"),
        series(3, thickness=3, series_description="Soft"),
    )
    assert best(thin + thick, Rules(description_excludes=("(A+B",))).series_number == 3
    assert best(thin + thick, Rules(description_includes=("soft",))).series_number == 3
    assert "rules" in refusal(scout + thin, Rules(description_excludes=("lung",)), Verdict.NOT_OURS)
    assert "rules" in refusal(scout + thin, Rules(description_includes=("chest",)), Verdict.NOT_OURS)
    assert best(series(), Rules(description_includes=("chest",)))


def test_a_chest_outside_the_rules_on_thickness_or_age_is_due_a_notice():
    assert "limit is 2 mm" in refusal(series(thickness=2.5), Rules(max_thickness_mm=2))
    adults = Rules(min_patient_age_years=18)
    assert "under 18" in refusal(series(patient_age_years=17), adults)
    assert best(series(patient_age_years=18), adults) and best(series(), adults)


@pytest.mark.parametrize(
    "wrong",
    [
        {"max_thickness_mm": 6},
        {"max_study_age_days": -1},
        {"callers": "CT1"},
        {"description_excludes": (" ",)},
    ],
)
def test_a_wrong_rule_names_itself(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        Rules(**wrong)


@seeded
@given(st.integers(0, 2**32), st.floats(0.3, 1), st.sampled_from([0.5, 0.625, 1, 2]), st.booleans())
def test_any_part_of_a_series_is_placed_exactly_and_is_complete_only_without_gaps(
    seed, share, step, shuffled
):
    rng = random.Random(seed)
    headers = series(thickness=step, length=80 * step, start=rng.uniform(-2000, 2000))
    if shuffled:
        numbers = rng.sample(range(len(headers)), len(headers))
        headers = [replace(h, instance_number=n) for h, n in zip(headers, numbers, strict=True)]
    indices = rng.sample(range(len(headers)), int(share * len(headers)))
    choice = select_series(headers[i] for i in indices)
    if not choice.stacks:
        assert "apart" in choice.reasons[0]
        return
    (stack,) = choice.stacks
    assert stack.instances == tuple(headers[i].sop_uid for i in sorted(indices))
    placed = [stack.affine @ (each.place, 0, 0, 1) for each in stack.slices]
    assert np.allclose(np.array(placed)[:, :3], [each.position_mm for each in stack.slices])
    assert bool(stack.reasons) == (max(indices) - min(indices) >= len(indices))


@seeded
@given(st.lists(st.tuples(st.floats(-400, 400), st.integers(0, 2), st.integers(-5, 30)), max_size=40))
def test_any_positions_and_numbers_give_a_sound_stack_or_a_named_refusal(images):
    headers = series(length=20)
    for height, acquisition, number in images:
        headers += series(heights=[height], acquisition=acquisition, first=number)
    choice = select_series(headers)
    assert choice == select_series(reversed(headers))
    assert choice.stacks or (choice.verdict is Verdict.CANNOT_ANALYSE and choice.reasons)
    for stack in choice.stacks:
        assert (stack.steps_mm > 0).all() and np.linalg.det(stack.affine) != 0
