"""Key Object Selection documents (TID 2010)."""

from collections.abc import Sequence
from itertools import starmap

from highdicom import sr
from pydicom import Dataset

from worker.cad.nodule import Nodule, Opacity
from worker.intake.scan import Scan
from worker.protocol.identity import InstanceReference, ResultType
from worker.results.dicom import codes
from worker.results.dicom.common_attributes import CommonAttributes, item, sop_item
from worker.results.findings import Findings
from worker.results.placement import image_of, key_image
from worker.results.text import lesions

_NON_IMAGE_CLASSES = {
    result_type.sop_class_uid for result_type in (ResultType.SR, ResultType.PR, ResultType.PDF, ResultType.KO)
}


def key_images(common: CommonAttributes, findings: Findings, scan: Scan) -> Dataset:
    """Build the document that selects the key image of each nodule, then of each opacity.

    With neither, it selects the first image, since a selection cannot be empty and must replace the last.
    """
    document = common.new_instance(ResultType.KO)
    labels = [
        *map(lesions.label, findings.nodules),
        *starmap(lesions.opacity_label, findings.lettered_opacities.items()),
    ]
    marks: list[Nodule | Opacity] = [*findings.nodules, *findings.opacities]
    selected = [image_of(key_image(scan, each)) for each in marks] or [image_of(scan.sources[0])]
    fill_selection(document, common, codes.OF_INTEREST, "; ".join([common.headline, *labels]), selected)
    return document


def fill_selection(
    document: Dataset,
    common: CommonAttributes,
    title: sr.CodedConcept,
    description: str,
    objects: Sequence[tuple[InstanceReference, int | None]],
) -> None:
    """Fill `document` with a selection of objects, each with its frame number if it needs one."""
    document.update(sr.ContainerContentItem(title, is_content_continuous=False, template_id="2010"))
    document.ContentSequence = [
        sr.TextContentItem(codes.KEY_OBJECT_DESCRIPTION, description, "CONTAINS"),
        *(  # The template forbids a concept name here, and highdicom's items demand one.
            item(
                RelationshipType="CONTAINS",
                ValueType="COMPOSITE" if reference.sop_class_uid in _NON_IMAGE_CLASSES else "IMAGE",
                ReferencedSOPSequence=[sop_item(reference, frame)],
            )
            for reference, frame in dict.fromkeys(objects)
        ),
    ]
    document.CurrentRequestedProcedureEvidenceSequence = common.hierarchical_references(
        each for each, _ in objects
    )
    document.ReferencedPerformedProcedureStepSequence = []
