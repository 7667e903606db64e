"""Small studies with two marks and a true record, and a reader who works on them through the API.

The analysis is a stand-in that knows where the spheres are. The draft and the signing job are the real ones.
"""

from dataclasses import replace
from datetime import date
from functools import cache
from types import SimpleNamespace

import numpy as np
from pydicom.uid import generate_uid

from dicom_node.admin.accounts import Role
from tests import cheap
from tests.worker.results import spheres
from worker.cad.examination import Examination, LungOutline
from worker.guidelines import advise
from worker.intake.scan import load_scan
from worker.pipeline import Analysis
from worker.priors.outcome import Comparison
from worker.protocol.findings import PriorStatus
from worker.protocol.options import Guideline

SETTLE_SECONDS = 200  # these chests are short, so they get the long wait


@cache
def _made():
    return spheres.study(spheres.THREE[1:], step=(0, 0, 4), places=range(-5, 6), shape=(48, 80))


def series(study_uid=None, **attributes):
    """A chest with an 11 mm and an 8 mm nodule. As its description, MARKS and a number has fewer marked."""
    uids = {"StudyInstanceUID": study_uid or generate_uid(), "SeriesInstanceUID": generate_uid()}
    images = cheap.changed(_made().images, **uids | attributes)
    for image in images:
        image.SOPInstanceUID = image.file_meta.MediaStorageSOPInstanceUID = generate_uid()
    return images


def lungs(volume=None):
    """Stands in for the segmentation, to which lungs this small are none."""
    return SimpleNamespace(**vars(_made().lungs), cut_off=())


def analyse(stacks, fetch, options, progress, priors=None):
    made, scan = _made(), load_scan(stacks[0], fetch(stacks[0]))
    word, _, count = scan.stack.description.partition(" ")
    nodules = made.findings.nodules[: int(count) if word == "MARKS" else None]
    comparison = None
    if priors and priors.stacks:
        prior = load_scan(priors.stacks[0], fetch(priors.stacks[0]))
        comparison = Comparison(PriorStatus.COMPARED, scan=prior, day=date(2024, 3, 4), days=365)
    findings = replace(
        made.findings,
        study_uid=scan.stack.study_uid,
        series_uid=scan.stack.series_uid,
        nodules=nodules,
        comparison=comparison,
        advice=advise(Guideline.FLEISCHNER, nodules),
    )
    labels = made.lungs.labels
    found = Examination(LungOutline(labels, np.zeros(labels.voxels.shape[:2], int)), nodules=nodules)
    examined = SimpleNamespace(examination=lambda with_lobes: found)
    return Analysis(findings, scan.sources[0].dataset, scan, lungs(), examined=examined)


class Reader:
    """A reader's open page. It remembers the result and the revision that it last saw, as a browser does."""

    def __init__(self, web, name, study_id=1):
        self.http = web.with_session(name, Role.READER)
        self.url = f"/api/studies/{study_id}/review"
        self.seen = {}

    def open(self, **body):
        return self._note(self.http.post(f"{self.url}/open", json=body)).raise_for_status().json()

    def look(self):
        return self._note(self.http.get(self.url)).raise_for_status().json()

    def save(self, *verdicts, **review):
        marks = {str(number): {"verdict": each} for number, each in enumerate(verdicts, 1)}
        return self._note(self.http.put(self.url, json=self.seen | {"review": {"marks": marks} | review}))

    def post(self, action):
        return self._note(self.http.post(f"{self.url}/{action}", json=self.seen))

    def sign(self, *verdicts):
        self.open()
        self.save(*verdicts).raise_for_status()
        return self.post("sign").raise_for_status().json()

    def slices(self, first=0, count=1, **more):
        wanted = {"result_id": self.seen["result_id"], "first": first, "count": count}
        return self.http.get(f"{self.url}/slices", params=wanted | more)

    def _note(self, answer):
        self.seen |= {key: answer.json()[key] for key in ("result_id", "revision") if key in answer.json()}
        return answer
