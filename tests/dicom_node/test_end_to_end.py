"""A real chest CT through the whole product, with nothing replaced."""

import csv
import json
import re
import subprocess
import sys
from itertools import takewhile

import numpy as np
import pytest
import SimpleITK as sitk
from playwright.sync_api import expect
from pydicom import dcmread

from dicom_node.demo import phantom
from tests.browser import chromium
from tests.needs import program, real_data
from tests.peers import Orthanc, Redis, Service, save, storescu
from tests.worker.results.spheres import errors, of_kind
from worker.protocol.identity import ResultType


def reference_nodules(series_uid):
    with real_data("labels/annotations.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["seriesuid"] == series_uid]
    return [[float(row[f"coord{axis}"]) for axis in "XYZ"] for row in rows]


def run(name, *arguments):
    subprocess.run([program(name), *arguments], check=True, capture_output=True)


def test_a_chest_ct_comes_back_to_the_pacs_as_an_sr_and_a_seg(tmp_path):
    scan = real_data("scans/LIDC-IDRI-0003")
    source = dcmread(next(scan.rglob("*.dcm")))
    with Redis(tmp_path / "redis") as redis, Orthanc(tmp_path / "pacs") as pacs:
        settings = {"destinations": [pacs.destination()], "broker": {"url": redis.url}, "timing": {}}
        with Service(tmp_path / "node", **settings) as node:
            storescu(node.dicom_port, scan)
            (study,) = node.wait_for("done", seconds=200)
        objects = pacs.datasets()
    assert (study["outcome"], study["image_count"]) == ("analysed", 140)
    assert source.PatientID not in node.log
    for each in objects:
        assert (each.StudyInstanceUID, each.PatientID) == (source.StudyInstanceUID, source.PatientID)
        assert errors(each, tmp_path) == []

    (seg,), (report,) = of_kind(objects, ResultType.SEG), of_kind(objects, ResultType.SR)
    seg.save_as(tmp_path / "seg.dcm")
    report.save_as(tmp_path / "sr.dcm")
    run(
        "segimage2itkimage",
        "--inputDICOM",
        tmp_path / "seg.dcm",
        "--outputDirectory",
        tmp_path,
        "--mergeSegments",
    )
    (labels,) = map(sitk.ReadImage, tmp_path.glob("*.nrrd"))
    centers = reference_nodules(source.SeriesInstanceUID)
    hit = {labels[labels.TransformPhysicalPointToIndex(center)] for center in centers}
    assert len(centers) == len(hit - {0}) == 3

    run("tid1500reader", "--inputDICOM", tmp_path / "sr.dcm", "--outputMetadata", tmp_path / "sr.json")
    groups = json.loads((tmp_path / "sr.json").read_text())["Measurements"]
    volumes = {
        group["ReferencedSegment"]: float(item["value"])
        for group in groups
        for item in group["measurementItems"]
        if group.get("segmentationSOPInstanceUID") == seg.SOPInstanceUID
        and item["quantity"]["CodeMeaning"] == "Volume"
    }
    assert sorted(volumes) == list(range(1, study["nodule_count"] + 1))
    voxels = np.bincount(sitk.GetArrayFromImage(labels).ravel())
    for number in hit:
        assert volumes[number] == pytest.approx(voxels[number] * np.prod(labels.GetSpacing()), rel=0.3)


def test_the_demo_shows_what_came_back_and_leaves_it_in_a_folder(tmp_path):
    chest = save(phantom.datasets(phantom.thorax(matrix=128, slices=112)), tmp_path / "ct")
    (chest / "notes.txt").write_text("not DICOM")
    command = [sys.executable, "-m", "dicom_node", "demo", chest, "--once"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Sent 112 images" in done.stdout
    assert "nodules found" in done.stdout
    assert {"sr-1.dcm", "seg-1.dcm", "sc-1.png"} <= {
        path.name for path in tmp_path.glob("pulmonode-demo/*/*")
    }


def test_the_demo_leads_its_visitor_to_the_review(tmp_path):
    chest = save(phantom.datasets(phantom.thorax(matrix=128, slices=112)), tmp_path / "ct")
    command = [sys.executable, "-m", "dicom_node", "demo", chest]
    with (
        chromium() as browser,
        subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as demo,
    ):
        try:
            told = "".join(takewhile(lambda line: "Ctrl-C" not in line, demo.stdout))
            welcome, review = re.findall(r"http://\S+", told)
            page = browser.new_page()
            page.goto(welcome)
            page.get_by_label("New password").fill("a password for the demo")
            page.get_by_label("The same again").fill("a password for the demo")
            page.get_by_role("button", name="Set password").click()
            page.wait_for_url(lambda url: "welcome" not in url)
            page.goto(review)
            expect(page.get_by_role("heading", level=1)).to_contain_text("Phantom")
            expect(page.get_by_role("button", name="Accept").first).to_be_enabled(timeout=60_000)
        finally:
            demo.terminate()
    assert demo.returncode == 0
