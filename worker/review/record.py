"""The record: one analysis whole, without pixels, as the node keeps it for a review."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from pydicom import Dataset

from worker import __version__
from worker.cad.examination import Examination
from worker.cad.volume import Volume
from worker.intake.order import order_texts
from worker.intake.scan import Scan, SourceImage
from worker.intake.stack import Stack
from worker.priors.outcome import PriorDetail
from worker.protocol.options import Options
from worker.results.findings import Findings
from worker.results.placement import image_number, image_of, series_number
from worker.review import codec

FORMAT = 1


@dataclass(frozen=True)
class RecordedImage:
    """What a result says of one image. `number` is the one by which a viewer shows it."""

    sop_class_uid: str
    frame: int | None
    number: int | None
    slice_index: int
    other_series: tuple[str, int | None] | None = None  # its UID and number, if not the stack's own


@dataclass(frozen=True)
class RecordedScan:
    """A scan without its pixels. `images` has an entry for each slice of `stack`."""

    stack: Stack
    images: tuple[RecordedImage, ...]

    @classmethod
    def of(cls, scan: Scan) -> Self:
        """Describe a loaded scan."""
        images = []
        for source in scan.sources:
            reference, frame = image_of(source)
            is_other = reference.series_uid != scan.stack.series_uid
            other = (reference.series_uid, series_number(source)) if is_other else None
            images.append(
                RecordedImage(reference.sop_class_uid, frame, image_number(source), source.slice_index, other)
            )
        return cls(scan.stack, tuple(images))

    def without_pixels(self) -> Scan:
        """Rebuild as much of the scan as words and `findings.json` need."""
        stack, sources = self.stack, []
        for each, image in zip(stack.slices, self.images, strict=True):
            header = Dataset()
            header.SeriesInstanceUID, header.SeriesNumber = image.other_series or (
                stack.series_uid,
                stack.series_number,
            )
            header.SOPInstanceUID = each.sop_uid
            header.SOPClassUID, header.InstanceNumber = image.sop_class_uid, image.number
            if image.frame:
                header.PerFrameFunctionalGroupsSequence = []
            sources.append(SourceImage(header, image.frame or each.frame, image.slice_index))
        return Scan(
            Volume(np.broadcast_to(np.int16(0), stack.shape), stack.affine), tuple(sources), stack, stack
        )


@dataclass(frozen=True, eq=False)
class Record:
    """An analysis as the node keeps it. Its field names, and those of all that it holds, are a stored format.

    `examination` is what the scan showed before it was compared. `candidate` is the stack as it was offered,
    and `order` holds the texts that chose the guideline.
    """

    analysed: Findings  # without the prior's scan
    examination: Examination
    current: RecordedScan
    prior: RecordedScan | None
    candidate: Stack
    options: Options
    order: dict[str, str]
    covers_lungs: bool = True
    software_version: str = __version__
    format: int = FORMAT

    @classmethod
    def of(
        cls,
        findings: Findings,
        examination: Examination,
        scan: Scan,
        options: Options,
        covers_lungs: bool = True,
    ) -> Self:
        """Record the findings of a scan that was analysed, wholly or in part."""
        prior = None
        if (comparison := findings.comparison) and comparison.scan:
            prior = RecordedScan.of(comparison.scan)
            findings = replace(findings, comparison=replace(comparison, scan=None))
        options, order = replace(options, models=None, threads=0), order_texts(scan.sources[0].dataset)
        return cls(
            findings, examination, RecordedScan.of(scan), prior, scan.candidate, options, order, covers_lungs
        )

    def to_json(self) -> str:
        """Serialise it without loss."""
        return codec.encode(self)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json` wrote, in this release or an earlier one. Raises `ValueError`."""
        record = codec.decode(cls, text)
        if record.format > FORMAT:
            raise ValueError("the record was written by a later release")
        return record

    @property
    def stack(self) -> Stack:
        """The slices that were analysed, whose grid the outlines lie on."""
        return self.current.stack

    @property
    def prior_stack(self) -> Stack | None:
        """The slices of the prior, if one was compared."""
        return self.prior.stack if self.prior else None

    @property
    def prior_detail(self) -> PriorDetail | None:
        """What was found in the prior, and how it lies to this scan."""
        return self.analysed.comparison.detail if self.analysed.comparison else None

    @cached_property
    def scan(self) -> Scan:
        """The analysed scan, without pixels."""
        return self.current.without_pixels()

    @cached_property
    def prior_scan(self) -> Scan | None:
        """The prior, without pixels."""
        return self.prior.without_pixels() if self.prior else None

    @cached_property
    def findings(self) -> Findings:
        """The findings as the analysis gave them."""
        comparison = self.analysed.comparison
        return replace(self.analysed, comparison=comparison and replace(comparison, scan=self.prior_scan))

    def would_repeat(self, stack: Stack, checksum: int, options: Options, model_digest: str) -> bool:
        """Tell whether examining these slices and pixels now would give just what the record holds."""
        own = self.options
        return (
            (self.software_version, self.analysed.model_digest) == (__version__, model_digest)
            and (own.method, own.min_confidence) == (options.method, options.min_confidence)
            and (self.stack.fingerprint, self.stack.thickness_mm) == (stack.fingerprint, stack.thickness_mm)
            and self.examination.checksum == checksum
        )
