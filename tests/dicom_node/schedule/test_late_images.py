"""What comes after the result ends in the answer that `analyze` gives for all the files."""

import pytest

from dicom_node.schedule.job_inputs import ended_search
from tests.cheap import changed, series
from worker.intake.stack import DEFLATED_NOTE


def chosen(rig):
    return [row["number"] for row in rig.rows("SELECT number FROM series WHERE chosen ORDER BY number")]


@pytest.mark.parametrize(("order", "results"), [((2, 3), 1), ((3, 2), 2)])
def test_of_two_equal_series_the_first_is_used_whichever_arrives_first(rig, order, results):
    for number in order:
        rig.send(series("1.2.3", number=number, to_mm=160 + 60 * number))
        rig.wait(200)
    assert (chosen(rig), len(rig.findings)) == ([2], results)


@pytest.mark.parametrize(("pause_seconds", "statuses"), [(30, []), (200, ["partly-analysed"])])
def test_the_other_half_of_a_chest_is_joined_to_the_first(rig, pause_seconds, statuses):
    rig.send(series("1.2.3", to_mm=120))
    rig.wait(pause_seconds)
    rig.send(series("1.2.3", from_mm=122.5, number=3))
    rig.wait(6)
    assert [each["status"] for each in rig.findings] == [*statuses, "analysed"]
    assert (chosen(rig), rig.findings[-1]["notes"]) == ([2, 3], ["89 slices."])
    assert all("joined" in row["reason"] for row in rig.rows("SELECT reason FROM series"))


def test_a_late_copy_that_differs_makes_the_result_partial(rig):
    images = series()
    rig.send(images)
    rig.wait(6)
    assert rig.send(changed(images[40:41], PixelData=bytes(1024)))
    rig.wait(200)
    assert [each["status"] for each in rig.findings] == ["analysed", "partly-analysed"]
    assert "same UID differ" in rig.findings[-1]["reasons"][0] and "image-conflict" in rig.alarms


def test_deflated_lungs_leave_room_for_a_later_series():
    findings = {"status": "analysed", "notes": []}
    assert ended_search(findings, True) and not ended_search(findings | {"notes": [DEFLATED_NOTE]}, True)
