"""Key Object Selection documents (TID 2010)."""

from collections.abc import Sequence

from highdicom import sr
from pydicom import Dataset

from worker.cad.nodule import Nodule
from worker.intake.scan import Scan
from worker.protocol.identity import InstanceReference, ResultType
from worker.results.dicom import codes
from worker.results.dicom.common_attributes import CommonAttributes, item, sop_item
from worker.results.placement import image_of, key_image
from worker.results.text import wording

_NON_IMAGE_CLASSES = {
    result_type.sop_class_uid for result_type in (ResultType.SR, ResultType.PR, ResultType.PDF, ResultType.KO)
}


def key_images(common: CommonAttributes, nodules: Sequence[Nodule], scan: Scan) -> Dataset:
    """Build the document that selects the image on which each nodule was measured, in their order."""
    document = common.new_instance(ResultType.KO)
    description = "; ".join([common.headline, *map(wording.label, nodules)])
    fill_selection(
        document, common, codes.OF_INTEREST, description, [image_of(key_image(scan, n)) for n in nodules]
    )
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
