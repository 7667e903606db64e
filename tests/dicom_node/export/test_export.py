import json
import os

import numpy as np
import pytest
from pydicom import dcmread

from dicom_node.admin import terminal
from dicom_node.config.errors import UserError
from dicom_node.dicom.receiver import Sender
from dicom_node.export import command
from dicom_node.export.pseudonyms import Pseudonyms
from dicom_node.ledger.signed_studies import SignedStudy
from tests import marked
from tests.dicom_node.review.conftest import make_site  # noqa: F401
from tests.web import Web
from worker import pipeline
from worker.protocol.options import Options
from worker.training import evaluate
from worker.training.data.images import read_cube
from worker.training.data.labels import Labels

DAY = 86400


@pytest.fixture(autouse=True)
def umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def signed(make_site, monkeypatch):  # noqa: F811
    """Makes a site whose reader has accepted the first of two marks, and rejected the second."""
    monkeypatch.setattr("worker.training.data.bare_chest.segment_lungs", marked.lungs)

    def make(**attributes):
        site = make_site(marked.series(**attributes))
        site.ana.sign("accepted", "rejected")
        site.rig.wait(5)
        return site

    return make


def export(rig, folder, split="site", fetch=False):
    lines = []
    return command.run(rig.settings, folder, split, fetch, lines.append), "\n".join(lines)


def contents(folder):
    return {each.relative_to(folder): each.read_bytes() for each in folder.rglob("*") if each.is_file()}


def test_a_real_study_goes_through_evaluate_and_names_no_one(make_rig, data, tmp_path):
    images = [dcmread(each) for each in (data / "scans/LIDC-IDRI-0003").rglob("*.dcm")]
    rig, folder = make_rig(analyse=pipeline.analyse, priors={"compare": False}), tmp_path / "data"
    rig.send(images)
    rig.wait(10)
    nodules, ana = rig.findings[0]["nodules"], marked.Reader(Web(rig), "ana")
    reference = Labels(data).nodules[images[0].SeriesInstanceUID]
    is_real = [np.linalg.norm(reference[:, :3] - each["center_mm"], axis=1).min() < 5 for each in nodules]
    assert sum(is_real) == 3 < len(nodules)
    ana.sign(*("accepted" if each else "rejected" for each in is_real))
    rig.wait(5)
    assert export(rig, folder) == (0, "site: 1 scan with 3 nodules.")

    first, written = images[0], contents(folder)
    telling = [first.PatientID, first.StudyInstanceUID, first.SeriesInstanceUID, first.StudyDate, "LIDC"]
    for path, content in written.items():
        assert not [each for each in telling if each in str(path) or each.encode() in content]
    assert evaluate.run(folder, "site", tmp_path / "report", Options()) == 0
    figures = json.loads((tmp_path / "report/figures.json").read_text())
    assert figures["Operating point"]["sensitivity"]["value"] == 1
    (shown,) = figures["Marks shown for each scan"].values()
    assert (shown["on nodules"], shown["false positives"] > 0) == (3, True)


def test_a_later_export_keeps_the_images_and_others_rows_and_follows_the_reader(signed, tmp_path):
    site, folder = signed(), tmp_path / "data"
    rig, theirs = site.rig, "patient_id,split,note\nLIDC-IDRI-0001,train,theirs\n"
    (folder / "labels").mkdir(parents=True)
    (folder / "labels/split.csv").write_text("\ufeff" + theirs.replace("\n", "\r\n"))
    assert export(rig, folder) == (0, "site: 1 scan with 1 nodule.")
    first = contents(folder)
    assert export(rig, folder)[0] == 0 and contents(folder) == first

    site.ana.sign("accepted", "accepted")
    rig.wait(9 * DAY)
    assert not rig.files
    assert export(rig, folder) == (0, "site: 1 scan with 2 nodules.")
    for cube in Labels(folder).cubes("site"):
        assert read_cube(cube.path).at([cube.nodule[:3]]) > -100 and cube.texture == (5,)
    assert [each["action"] for each in rig.rows("SELECT action FROM audit")].count("export") == 1

    rig.delete()
    status, said = export(rig, folder)
    assert status == 0 and f"No table lists {next(folder.glob('scans/*'))}" in said
    assert (folder / "labels/split.csv").read_text() == theirs and not Labels(folder).nodules


def test_a_study_without_images_is_named_or_fetched_again(signed, tmp_path, monkeypatch):
    site, folder = signed(), tmp_path / "data"
    rig = site.rig
    rig.files[3].unlink()
    for _ in "one file is lost", "retention has been":
        status, said = export(rig, folder)
        assert status == 3 and "images are gone" in said and said.endswith("study 1.")
        rig.wait(9 * DAY)
    with pytest.raises(UserError, match="--fetch needs the node"):
        export(rig, folder, fetch=True)

    def ask(settings, method, path):
        rig.wait(1)
        return site.web.admin.request(method, path).raise_for_status().json()

    monkeypatch.setattr(terminal, "ask", ask)
    monkeypatch.setattr(command, "POLL_SECONDS", 0)
    rig.pacs.find = lambda *arguments: site.images[:1]
    rig.pacs.retrieve = lambda *arguments: rig.send(site.images, caller=Sender("pacs", prior=True))
    with rig.node.data_directory.occupied():
        assert export(rig, folder, fetch=True) == (0, "site: 1 scan with 1 nodule.")


def test_images_with_text_burnt_in_and_a_patient_in_doubt_are_left_out(signed, tmp_path):
    rig, folder = signed(BurnedInAnnotation="YES").rig, tmp_path / "data"
    assert "text burnt in: study 1" in export(rig, folder)[1]
    rig.send(marked.series(rig.study["uid"], PatientID="OTHER")[:1])
    assert "patient is in doubt: study 1" in export(rig, folder)[1]
    assert not list(folder.rglob("*.mha"))


def test_nothing_signed_is_an_error_and_makes_no_folder(rig, tmp_path):
    with pytest.raises(UserError, match="No study has been signed"):
        export(rig, tmp_path / "data")
    assert not (tmp_path / "data").exists()


def test_one_person_has_one_name_and_one_split_however_they_are_written():
    people = [
        ("00123-a", "Müller^Zoë", "19500101"),
        ("123A", "Married^Zoe", ""),
        ("999", "ZOE^MULLER^M", "19500101"),
        ("999", "", ""),
        *((f"P{number}", "Müller^Zoë", "") for number in range(500)),
        *[("", "", "")] * 2,
    ]
    studies = [SignedStudy(number, f"2.25.{number}", 0, *each) for number, each in enumerate(people)]
    names, earlier = Pseudonyms(b"key", studies), Pseudonyms(b"key", studies[:1])
    assert {(names.patient(each), names.split(each)) for each in studies[:4]} == {
        (earlier.patient(studies[0]), earlier.split(studies[0]))
    }
    assert len(set(map(names.patient, studies))) == len(studies) - 3
    assert 70 < [names.split(each) for each in studies].count("validation") < 130
    assert Pseudonyms(b"other", studies).patient(studies[0])[-16:] != names.patient(studies[0])[-16:]
