"""The node's part in analysing, clicking and signing, played in this process."""

from dataclasses import dataclass, field, replace

import numpy as np

from tests.worker.review.made import SIGNATURE
from worker.intake.header import ImageHeader
from worker.intake.scan import load_scan
from worker.intake.selection import select_series
from worker.priors.reported import reported_nodules
from worker.priors.selection import OfferedStacks, choose_priors
from worker.protocol.identity import ResultType
from worker.protocol.job import Assignment
from worker.protocol.options import Options
from worker.protocol.review import Click, ClickTask, Signing
from worker.review.record import Record
from worker.review.regions import regions_for
from worker.runtime.attempt import analyse_job
from worker.runtime.review_lane import answer

LIMITS = {"lease_seconds": 60, "time_limit_seconds": 60, "memory_limit_mb": 4000}


@dataclass
class Held:
    """A study with its current `findings.json`, its record, and the nodules that clicks have measured."""

    images: list
    findings: dict | None = None
    record: str | None = None
    prior: "Held | None" = None
    older: "Held | None" = None
    measured: dict = field(default_factory=dict)
    objects: list = field(default_factory=list)

    def __post_init__(self):
        self.header, self.measured = self.images[0], dict(self.measured)
        self.stack = select_series(map(ImageHeader.from_dataset, self.images)).stacks[0]

    def labels(self):
        return "CT chest"

    def open(self):
        return OfferedStacks([self.stack])

    def reported(self):
        return reported_nodules(self.findings) if self.findings else ()

    def analysed(self, prior=None, kinds=(), older=None, **options):
        priors = prior and choose_priors(self.header, self.stack, filter(None, (prior, older))).to_json()
        records = {prior.stack.study_uid: prior.record} if prior and prior.record else {}
        held = replace(self, prior=prior, older=older)
        result, objects = held._run(Options(**options), kinds, priors=priors, prior_records=records)
        return replace(held, findings=result.findings, record=result.record, objects=objects)

    def signed(self, review, kinds=(ResultType.SR,)):
        signing = Signing(record=self.record, review=review, measured=self.measured, signature=SIGNATURE)
        result, objects = self._run(Options(), kinds, priors=None, signing=signing)
        return replace(self, findings=result.findings, objects=objects)

    def click(self, point_mm, scans=("current", "prior"), **more):
        click = Click(point_mm=tuple(map(float, point_mm)), **more)
        regions = [each for each in regions_for(Record.from_json(self.record), click) if each.scan in scans]
        parts = []
        for region in regions:
            held = self if region.scan == "current" else self.prior
            box = tuple(map(slice, region.corner, np.add(region.corner, region.shape)))
            parts.append(load_scan(held.stack, held.images).volume.voxels[box].astype("<i2").tobytes())
        task = ClickTask(ticket="", click=click, record=self.record, measured=self.measured, regions=regions)
        return answer(task, parts, Options())

    def _run(self, options, kinds, **fields):
        job = Assignment(
            job=1,
            lease="",
            study_uid=self.stack.study_uid,
            stacks=[self.stack.to_json()],
            analysis={},
            kinds=kinds,
            predecessor=None,
            **LIMITS | fields,
        )

        def fetch(stack):
            held = filter(None, (self, self.prior, self.older))
            return next(each.images for each in held if each.stack.study_uid == stack.study_uid)

        return analyse_job(job, fetch, options, lambda stage: None)
