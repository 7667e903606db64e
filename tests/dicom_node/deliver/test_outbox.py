from pathlib import Path

import pytest

from dicom_node.config.settings import Settings
from dicom_node.dicom.remote import Answer, Receipt
from dicom_node.schedule import actions
from tests.cheap import series
from tests.rig import destination

BOTH = ["sr", "pr"]


def test_a_destination_that_is_down_delays_no_other_and_gets_one_copy_later(make_rig):
    rig = make_rig(destinations=[destination(name) for name in ("a", "b", "c")])
    rig.remotes["b"].up = False
    rig.send(series())
    rig.wait(5)
    assert [len(remote.objects) for remote in rig.remotes.values()] == [1, 0, 1]
    rig.wait(100)
    assert "switched off" in rig.alarms["destination-down"]
    assert rig.rows("SELECT max(tries) AS tries FROM deliveries")[0]["tries"] < 10

    rig.remotes["b"].up = True
    rig.wait(31)
    assert [len(remote.objects) for remote in rig.remotes.values()] == [1, 1, 1]
    assert (rig.jobs, rig.alarms, rig.study["state"]) == (["done"], {}, "done")


def test_each_destination_gets_its_own_choice_of_objects(make_rig):
    rig = make_rig(destinations=[destination(objects=BOTH), destination("viewer")])
    rig.send(series())
    rig.wait(5)
    assert [[each.Modality for each in remote.objects] for remote in rig.remotes.values()] == [
        ["SR", "PR"],
        ["SR"],
    ]


def test_a_refused_type_is_shown_and_the_rest_is_delivered(make_rig):
    rig = make_rig(destinations=[destination(objects=BOTH)])
    rig.pacs.answer = lambda dataset: Receipt.for_status(0x0122 if dataset.Modality == "PR" else 0)
    rig.send(series())
    rig.wait(5)
    assert ([each.Modality for each in rig.pacs.objects], rig.study["state"]) == (["SR"], "done")
    assert "did not take the PR" in rig.alarms["result-refused"]


def test_a_destination_that_takes_nothing_that_states_the_outcome_does_not_have_the_result(make_rig):
    rig = make_rig(destinations=[destination(objects=BOTH)])
    rig.pacs.answer = lambda dataset: Receipt.for_status(0x0122 if dataset.Modality == "SR" else 0)
    rig.send(series())
    rig.wait(5)
    assert rig.study["state"] == "undelivered"


def test_a_result_that_fails_is_tried_for_a_day_and_keeps_its_images_until_an_administrator_gives_up(rig):
    rig.pacs.answer = lambda dataset: Receipt.for_status(0xC000)
    rig.send(series())
    rig.wait(12 * 3600)
    assert (rig.study["state"], list(rig.alarms)) == ("delivering", ["result-delayed"])
    rig.wait(30 * 86400)
    assert (rig.study["state"], len(rig.files), list(rig.alarms)) == ("undelivered", 90, ["result-refused"])
    rig.act(actions.cancel, "admin")
    rig.wait(1)
    assert (rig.files, rig.alarms) == ([], {})


def test_a_pacs_that_is_out_of_resources_is_never_given_up_on(rig):
    rig.pacs.answer = lambda dataset: Receipt.for_status(0xA700)
    rig.send(series())
    rig.wait(3600)
    assert (rig.study["state"], list(rig.alarms)) == ("delivering", ["destination-down"])
    rig.pacs.answer = lambda dataset: Receipt.for_status(0xB000)
    rig.wait(32)
    assert rig.study["state"] == "done"


def test_an_object_that_a_pacs_chokes_on_does_not_block_other_studies(rig):
    poison, other = series(), series()
    chokes = poison[0].StudyInstanceUID
    rig.pacs.answer = lambda dataset: Receipt(
        Answer.BUSY if dataset.StudyInstanceUID == chokes else Answer.STORED
    )
    rig.send(poison, urgent=True)
    rig.wait(300)
    rig.send(other)
    rig.wait(5)
    assert [each.StudyInstanceUID for each in rig.pacs.objects] == [other[0].StudyInstanceUID]


def test_a_result_can_wait_until_the_destination_has_the_study(make_rig):
    rig, images = make_rig(destinations=[destination(wait_for_study=True)]), series()
    rig.send(images)
    rig.wait(4000)
    assert (rig.pacs.objects, list(rig.alarms)) == ([], ["study-missing"])
    rig.pacs.studies.add(images[0].StudyInstanceUID)
    rig.wait(31)
    assert (len(rig.pacs.objects), rig.alarms) == (1, {})


def test_a_result_that_was_replaced_before_it_could_be_delivered_is_not_sent(rig):
    rig.pacs.up, images = False, series()
    rig.send(images[:54])
    rig.wait(130)
    rig.send(images[54:])
    rig.wait(10)
    rig.pacs.up = True
    rig.wait(60)
    assert (len(rig.findings), len(rig.pacs.reports)) == (2, 1)


@pytest.mark.parametrize("mishap", [Path.unlink, lambda path: path.write_text("damaged")])
def test_a_lost_file_does_not_block_the_outbox(rig, mishap):
    rig.pacs.up = False
    rig.send(series())
    rig.wait(6)
    mishap(rig.node.spool.path(rig.rows("SELECT file FROM objects")[0]["file"]))
    rig.send(series())
    rig.pacs.up = True
    rig.wait(200)
    assert [row["state"] for row in rig.rows("SELECT state FROM studies ORDER BY id")] == [
        "undelivered",
        "done",
    ]


def test_results_for_a_destination_that_left_the_configuration_raise_an_alarm(rig):
    rig.pacs.up = False
    rig.send(series())
    rig.wait(6)
    rig.settings = Settings(data_dir=rig.settings.data_dir)
    rig.restart()
    rig.wait(1)
    assert "no longer in the configuration" in rig.alarms["destination-down"]
    rig.act(actions.cancel, "admin")
    rig.wait(1)
    assert (rig.alarms, rig.rows("SELECT * FROM destinations")) == ({}, [])
