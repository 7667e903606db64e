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

_NO_IMAGES = {kind.sop_class_uid for kind in (ResultType.SR, ResultType.PR, ResultType.PDF, ResultType.KO)}


def key_images(envelope: CommonAttributes, nodules: Sequence[Nodule], scan: Scan) -> Dataset:
    """The image on which each nodule was measured, in the nodules' order."""
    document = envelope.new(ResultType.KO)
    description = "; ".join([envelope.headline, *map(wording.label, nodules)])
    select(
        document, envelope, codes.OF_INTEREST, description, [image_of(key_image(scan, n)) for n in nodules]
    )
    return document


def select(
    document: Dataset,
    envelope: CommonAttributes,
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
                ValueType="COMPOSITE" if reference.sop_class_uid in _NO_IMAGES else "IMAGE",
                ReferencedSOPSequence=[sop_item(reference, frame)],
            )
            for reference, frame in dict.fromkeys(objects)
        ),
    ]
    document.CurrentRequestedProcedureEvidenceSequence = envelope.in_study(each for each, _ in objects)
    document.ReferencedPerformedProcedureStepSequence = []
