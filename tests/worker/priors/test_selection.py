"""The rule that chooses priors, on studies that are only headers."""

import json
from dataclasses import dataclass
from datetime import date, timedelta

import pytest

from tests.cheap import series
from worker import __version__
from worker.intake.header import ImageHeader
from worker.intake.selection import select_series
from worker.priors.reported import ReportedNodule, ReportedSize
from worker.priors.selection import MAX_STUDIES_OPENED, OfferedStacks, PriorCandidates, choose_priors
from worker.protocol.findings import PriorStatus

TODAY = date(2026, 1, 5)


@dataclass
class Study:
    days: int
    description: str = "CT chest"
    problem: str = ""
    nodules: tuple = ()
    sex: str = "F"
    was_opened: bool = False

    def __post_init__(self):
        day = TODAY - timedelta(self.days)
        self.images = series(
            f"2.25.{self.days + 9000}", spacing_mm=5, StudyDate=f"{day:%Y%m%d}", PatientSex=self.sex
        )
        self.header = self.images[0]

    def labels(self):
        return self.description

    def open(self):
        self.was_opened = True
        stacks = () if self.problem else select_series(map(ImageHeader.from_dataset, self.images)).stacks
        return OfferedStacks(stacks, self.problem)

    def reported(self):
        return self.nodules


def choose(*studies, **options):
    now = Study(0)
    return choose_priors(now.header, now.open().stacks[0], studies, **options)


def days(priors):
    return [(TODAY - priors.study_dates[stack.study_uid]).days for stack in priors.stacks]


@pytest.mark.parametrize(
    ("on_offer", "chosen", "said"),
    [
        ([365, 90, 730], [90, 365, 730], ""),
        ([90, 180, 270, 365, 730, 1100], [90, 180, 270, 1100], "2025-01-05, 2024-01-06, as at most 4"),
        ([1, 2, 3, 365], [1, 365], "the same two weeks"),
        ([90, 800, 4000], [90, 800], "the last six years"),
        ([4000], [4000], ""),
        ([-30, 90], [90], ""),
    ],
)
def test_the_latest_and_the_baseline_come_first_and_what_is_left_out_is_named(on_offer, chosen, said):
    priors = choose(*map(Study, on_offer))
    assert days(priors) == chosen
    assert said in " ".join(priors.passed_over)
    assert bool(said) == bool(priors.passed_over)


def test_a_later_study_that_cannot_be_used_is_named_and_the_one_before_serves():
    priors = choose(Study(30, sex="M"), Study(60, problem="Too thick."), Study(90, "CT head"), Study(365))
    assert days(priors) == [365]
    assert [
        words in sentence
        for words, sentence in zip(("Too thick", "sex", "another region"), priors.passed_over, strict=True)
    ] == [True] * 3


@pytest.mark.parametrize(("version", "chosen"), [(__version__, [90, 730]), ("0.0.1", [90, 365, 730])])
def test_a_study_whose_sizes_the_priors_result_holds_is_not_fetched(version, chosen):
    between = Study(365)
    size = ReportedSize(between.header.StudyInstanceUID, TODAY - timedelta(365), same_models=True)
    nodule = ReportedNodule("2.25.9090", (0, 0, 0), "2.25.1", history=(size,), software_version=version)
    assert days(choose(Study(90, nodules=(nodule,)), between, Study(730))) == chosen
    assert between.was_opened == (365 in chosen)


def test_a_study_described_as_another_region_serves_only_if_the_user_names_it():
    assert choose(Study(90, "CT abdomen")).otherwise is PriorStatus.NONE
    assert days(choose(Study(90, "CT abdomen"), named_by_user=True)) == [90]


def test_a_long_list_of_unusable_studies_is_not_fetched_to_its_end():
    studies = [Study(20 * n, problem="Too thick.") for n in range(1, 20)]
    assert choose(*studies).otherwise is PriorStatus.NOT_AVAILABLE
    assert sum(each.was_opened for each in studies) == MAX_STUDIES_OPENED


def test_the_record_that_the_first_release_stored_with_a_job_opens():
    stack = Study(90).open().stacks[0]
    nodule = {"study_uid": stack.study_uid, "center_mm": [1, 2, 3], "tracking_uid": "2.25.1", "category": "3"}
    stored = {
        "stacks": [json.loads(stack.to_json())],
        "otherwise": "not-available",
        "reason": "A caution.",
        "reported": [nodule],
    }
    assert PriorCandidates.from_json(json.dumps(stored)) == PriorCandidates(
        (stack,), reason="A caution.", reported=(ReportedNodule(stack.study_uid, (1, 2, 3), "2.25.1", "3"),)
    )
    priors = choose(Study(90), Study(30, "CT head"))
    assert PriorCandidates.from_json(priors.to_json()) == priors
