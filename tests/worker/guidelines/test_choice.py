"""Which guideline `auto` gives, from a header."""

from dataclasses import replace

import pytest
from pydicom import Dataset

from tests.worker.guidelines.made import nodule
from worker.cad.nodule import Side
from worker.guidelines import choose_guideline
from worker.intake.order import order_texts
from worker.protocol.options import Options


def chosen(nodules=(), options=None, **attributes):
    header = Dataset()
    header.update(attributes)
    return choose_guideline(Options(**{"guideline": "auto"} | (options or {})), order_texts(header), nodules)


ORDERS = {
    "lung-rads": [
        "CT LUNG SCREEN",
        "CT_Chest_Lung_Cancer_Screening",
        "Screening for lung cancer; hx breast cancer",
        "Encounter for screening for malignant neoplasm of respiratory organs",
        "NLST-LSS",
        "LDCT Lung-RADS 3 follow-up",
        "Lungenkrebs-Früherkennung",
        "Dépistage du cancer du poumon",
    ],
    "oncology": [
        "THYROID CA",
        "Malignant neoplasm of lower lobe, right bronchus or lung",
        "CT CAP restaging",
        "Breast cancer, r/o mets",
        "History of melanoma. No fever",
        "Colon cancer ? progression",
        "Known NSCLC suspected progression",
        "CT chest without contrast oncology",
        "Metastatic screen",
        "Z.n. Mammakarzinom",
    ],
    "fleischner": [
        "",
        "CT Thorax w/Contrast",
        "CT CHEST LOW DOSE",
        "R/O lung cancer",
        "Cough, ?malignancy",
        "Lung cancer?",
        "Lung cancer suspected",
        "Suspicious for metastases",
        "No known cancer",
        "Family history of lung cancer",
        "V.a. Bronchialkarzinom",
        "Coronary Ca score",
        "TB screening",
        "Screening for aneurysm",
    ],
}


@pytest.mark.parametrize(("guideline", "text"), [(g, text) for g, texts in ORDERS.items() for text in texts])
def test_the_orders_words(guideline, text):
    assert chosen(ReasonForVisit=text).guideline == guideline


def test_the_reason_names_the_attribute_and_the_word_wherever_the_request_holds_it():
    code, request = Dataset(), Dataset()
    code.CodeMeaning = "Restaging"
    request.ReasonForRequestedProcedureCodeSequence = [code]
    assert chosen(RequestAttributesSequence=[request]).reason == (
        'The reason for the request says "restaging", which means known cancer.'
    )
    assert 'The protocol says "screening"' in chosen(ProtocolName="Thorax^Screening (Adult)").reason


@pytest.mark.parametrize(
    ("word", "text", "matches"),
    [
        ("Bevölkerungsprogramm", "CT BEVOLKERUNGSPROGRAMM", True),
        ("скрининг", "КТ СКРИНИНГ", True),
        ("検診", "肺癌検診CT", True),
        ("TSP 4", "Thorax_TSP-4", True),
        ("seulon*", "Keuhkojen seulonta", True),
        ("seulon", "Keuhkojen seulonta", False),
        ("a.b", "axb", False),
        ("*", "anything", False),
    ],
)
def test_a_site_adds_its_own_words(word, text, matches):
    for key, guideline in ("screening_words", "lung-rads"), ("cancer_words", "oncology"):
        found = chosen(options={key: [word], "default_guideline": "bts"}, StudyDescription=text)
        assert found.guideline == (guideline if matches else "bts")


def test_a_guideline_that_is_set_holds_whatever_the_order_says():
    assert chosen(options={"guideline": "bts"}, StudyDescription="CT LUNG SCREEN").guideline == "bts"


def test_many_solid_nodules_in_both_lungs_are_taken_for_metastases():
    left = [nodule(number, 5) for number in range(1, 8)]
    right = replace(large := nodule(8, 12), location=replace(large.location, side=Side.RIGHT))
    assert "8 solid nodules in both lungs" in chosen([*left, right]).reason
    assert [chosen(each).guideline for each in ([*left, right], [*left[1:], right], [*left, large])] == [
        *("oncology", "fleischner", "fleischner")
    ]
    assert chosen([*left, right], StudyDescription="CT LUNG SCREEN").guideline == "lung-rads"
