"""Small studies of spheres whose findings are known exactly, so that results are tested without a model."""

import io
import subprocess
from dataclasses import dataclass, replace
from datetime import date
from types import SimpleNamespace

import numpy as np
import pydicom
from pydicom import Dataset, FileMetaDataset, uid

from tests.needs import program
from tests.peers import encoded
from worker.cad.morphology import bounding_box
from worker.cad.nodule import (
    Axis,
    Characteristics,
    History,
    Lobe,
    Location,
    Measurements,
    Nodule,
    Observation,
    Opacity,
    OpacityKind,
    Outline,
    Side,
    Size,
    Texture,
    Zone,
)
from worker.cad.resample import upright
from worker.cad.volume import Volume
from worker.guidelines.advice import Advice, NoduleAdvice, RiskRange
from worker.intake.header import ImageHeader
from worker.intake.scan import Scan, load_scan
from worker.intake.stack import ImageFrame, assemble_stack
from worker.priors.outcome import Comparison
from worker.protocol.findings import AnalysisStatus, PriorStatus
from worker.protocol.identity import ResultType
from worker.protocol.options import Guideline
from worker.results.build import build_result_objects
from worker.results.dicom.codes import RATINGS
from worker.results.dicom.common_attributes import item
from worker.results.findings import Findings

MIDDLE = np.array([10.0, -20.0, -150.0])
THREE = [
    (MIDDLE + offset, mm) for offset, mm in (((34, 12, 14), 16), ((-30, -14, -12), 11), ((-38, 10, 14), 8))
]
SIXTY = [
    (MIDDLE + np.array((x, y, z)), 6)
    for x in (-40, -28, 28, 40)
    for y in (-14, 0, 14)
    for z in range(-20, 21, 10)
]
OPACITY = MIDDLE + np.array([-34, 18, -15])
REASON = "The bases of both lungs lie outside the images."


@dataclass(frozen=True)
class Study:
    images: list[Dataset]
    findings: Findings
    scan: Scan
    lungs: SimpleNamespace

    def results(self, kinds=tuple(ResultType), predecessor=None):
        """As a PACS would get them: written and read again."""
        objects = build_result_objects(
            self.findings, self.scan, self.images[0], self.lungs, kinds, predecessor
        )
        return [pydicom.dcmread(io.BytesIO(encoded(each))) for each in objects]

    def with_findings(self, **changes):
        return replace(self, findings=replace(self.findings, **changes))

    def with_nodule(self, number, **changes):
        """`changes` are fields of the nodule, its location, its measurements or its character."""
        nodule = self.findings.nodules[number - 1]
        for name in "location", "measurements", "character":
            part = getattr(nodule, name)
            changes[name] = replace(part, **{key: changes.pop(key) for key in vars(part) if key in changes})
        nodules = list(self.findings.nodules)
        nodules[number - 1] = replace(nodule, **changes)
        return self.with_findings(nodules=tuple(nodules))

    def with_opacity(self, kind=OpacityKind.CONSOLIDATION):
        """A ball of 30 mm at `OPACITY`, in the right lower lobe."""
        grid = upright(self.scan.volume, 3)
        extent = Volume((np.linalg.norm(_points(grid) - OPACITY, axis=-1) < 15).astype(np.uint8), grid.affine)
        opacity = Opacity(kind, Side.RIGHT, tuple(OPACITY), 14.14, extent, (Lobe.RLL,))
        return self.with_findings(opacities=(*self.findings.opacities, opacity))

    def partly(self):
        return self.with_findings(status=AnalysisStatus.PARTLY_ANALYSED, reasons=(REASON,))

    def failed(self):
        return replace(self, findings=Findings.not_analysed(self.findings.study_uid, "No worker answered."))


def followed(made, change):
    """Each nodule was half its size a year ago, which `change` counts from, and 0.9 of it in the prior."""

    def seen(nodule, study_uid, day, scale):
        size = nodule.size
        size = Size(
            size.texture, size.long_axis_mm * scale, size.short_axis_mm * scale, size.volume_mm3 * scale**3
        )
        return Observation(study_uid, day, (date(2024, 3, 4) - day).days, size, change)

    first_day, prior_day = date(2023, 3, 5), date(2023, 12, 4)
    for nodule in made.findings.nodules:
        earlier = seen(nodule, "1.2", first_day, 0.5), seen(nodule, made.findings.study_uid, prior_day, 0.9)
        history = History(
            change, nodule.measurements.center_mm, nodule, 1.3, observations=earlier, since=earlier[0]
        )
        made = made.with_nodule(nodule.number, history=history)
    comparison = Comparison(
        PriorStatus.COMPARED, scan=made.scan, day=prior_day, days=91, other_days=(first_day,)
    )
    return made.with_findings(comparison=comparison)


def of_kind(objects, kind):
    return [each for each in objects if each.SOPClassUID == kind.sop_class_uid]


def errors(dataset, folder):
    """What dciodvfy finds wrong."""
    dataset.save_as(path := folder / "checked.dcm", enforce_file_format=True)
    said = subprocess.run(
        [program("dciodvfy"), path], capture_output=True, text=True, errors="replace"
    ).stderr
    assert said
    return [line for line in said.splitlines() if "Error" in line or "Abort" in line]


def walk(document):
    for child in document.get("ContentSequence", ()):
        yield child
        yield from walk(child)


def named(document, meaning):
    titled = (each for each in walk(document) if "ConceptNameCodeSequence" in each)
    return [each for each in titled if each.ConceptNameCodeSequence[0].CodeMeaning == meaning]


def study(spheres=THREE, enhanced=False, edit=None, **geometry):
    """`spheres` are (centre, diameter) in mm. `edit` changes each image as it is in its file."""
    images = _slices(spheres, **geometry)
    if enhanced:
        images = [_enhanced([image]) for image in images] if enhanced == "singly" else [_enhanced(images)]
    for image in images if edit else ():
        edit(image)
    images = [pydicom.dcmread(io.BytesIO(encoded(image))) for image in images]
    headers = [ImageHeader.from_dataset(image) for image in images]
    frames = [ImageFrame(header, frame) for header in headers for frame in header.frames]
    scan = load_scan(assemble_stack(frames, [header.instance_number for header in headers]), images)
    coarse = upright(scan.volume, 2)
    points = _points(coarse)
    labels = (_in_lung(points) * np.where(points[..., 0] < MIDDLE[0], 1, 2)).astype(np.uint8)
    lungs = SimpleNamespace(labels=Volume(labels, coarse.affine), hu=coarse.voxels, airway=labels > 2)
    nodules = tuple(_nodule(number, scan.volume, *sphere) for number, sphere in enumerate(spheres, 1))
    brock = RiskRange(0.02, 0.11, ("emphysema",), 0.04, ("no emphysema",))
    each = [
        NoduleAdvice(n.number, "Solid", "Over 8 mm", "If confirmed, CT soon.", True, brock) for n in nodules
    ]
    advice = Advice(
        Guideline.FLEISCHNER, True, "Multiple", "A rule", "CT at 3 months.", 1, nodules=tuple(each)
    )
    findings = Findings(
        AnalysisStatus.ANALYSED, scan.stack.study_uid, scan.stack.series_uid, (), (), nodules, advice
    )
    return Study(images, findings, scan, lungs)


def _points(volume):
    return volume.to_patient(np.moveaxis(np.indices(volume.voxels.shape), 0, -1))


def _in_lung(points):
    offsets = np.abs(points - MIDDLE) - (34, 0, 0)
    return np.linalg.norm(offsets / (26, 40, 38), axis=-1) < 1


def _slices(
    spheres,
    orientation=(1, 0, 0, 0, 1, 0),
    step=(0, 0, 2.5),
    places=range(-16, 17),
    shape=(96, 96),
    spacing=(1.5, 1.5),
    numbers=None,
    rescale=lambda place: (1, -1024),
):
    shared = item(
        SOPClassUID=uid.CTImageStorage,
        StudyInstanceUID=uid.generate_uid(),
        SeriesInstanceUID=uid.generate_uid(),
        FrameOfReferenceUID=uid.generate_uid(),
        Modality="CT",
        PatientName="Sphere^Test",
        PatientID="S1",
        PatientBirthDate="19600102",
        PatientSex="F",
        AccessionNumber="A1",
        StudyID="1",
        StudyDate="20240304",
        StudyTime="101112",
        ReferringPhysicianName="",
        SeriesNumber=2,
        ImageOrientationPatient=[round(x, 6) for x in orientation],
        PixelSpacing=list(spacing),
        SliceThickness=2.5,
    )
    right, down = np.reshape(orientation, (2, 3)) * np.array(spacing)[::-1, None]
    rows, columns = np.indices(shape)
    images = []
    for index, place in enumerate(places):
        corner = MIDDLE + place * np.array(step) - (shape[1] - 1) / 2 * right - (shape[0] - 1) / 2 * down
        points = corner + columns[..., None] * right + rows[..., None] * down
        hu = np.where(_in_lung(points), -850, -100)
        for center, diameter in spheres:
            hu[np.linalg.norm(points - center, axis=-1) < diameter / 2] = 100
        image = item(**{element.keyword: element.value for element in shared})
        image.SOPInstanceUID = uid.generate_uid()
        image.InstanceNumber = index + 1 if numbers is None else numbers[index]
        image.ImagePositionPatient = corner.round(4).tolist()
        image.RescaleSlope, image.RescaleIntercept = slope, intercept = rescale(place)
        image.file_meta = FileMetaDataset()
        stored = np.rint((hu - intercept) / slope).astype(np.uint16)
        image.set_pixel_data(stored, "MONOCHROME2", 16, generate_instance_uid=False)
        images.append(image)
    return images


def _enhanced(images):
    groups = {
        "PlanePositionSequence": ["ImagePositionPatient"],
        "PlaneOrientationSequence": ["ImageOrientationPatient"],
        "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness"],
        "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
    }
    whole = images[0]
    whole.PerFrameFunctionalGroupsSequence = [
        item(**{name: [item(**{key: image.pop(key).value for key in keys})] for name, keys in groups.items()})
        for image in images
    ]
    whole.SOPClassUID = uid.EnhancedCTImageStorage
    whole.NumberOfFrames = len(images)
    whole.PixelData = b"".join(image.PixelData for image in images)
    return whole


def _nodule(number, volume, center, diameter):
    inside = np.linalg.norm(_points(volume) - center, axis=-1) < diameter / 2
    box = bounding_box(inside)
    index = volume.to_index(center)
    right, down = (volume.affine[:3, axis] / volume.spacing_mm[axis] for axis in (2, 1))
    to_slice = volume.to_patient([round(index[0]), *index[1:]]) - center
    middle = center + (to_slice @ np.cross(right, down)) * np.cross(right, down)
    long, short = (
        Axis(tuple(middle - half), tuple(middle + half))
        for half in np.outer((0.5, 0.45), [diameter]) * (right, down)
    )
    side, lobe = (Side.RIGHT, Lobe.RUL) if center[0] < MIDDLE[0] else (Side.LEFT, Lobe.LUL)
    return Nodule(
        number,
        0.9,
        Outline(tuple(each.start for each in box), inside[box]),
        Measurements(tuple(center), round(index[0]), long, short, np.pi / 6 * diameter**3, 100.0),
        Location(side, Zone.MIDDLE, touches_pleura=False, lobes=(lobe,)),
        Characteristics(
            Texture.SOLID, diameter, False, dict.fromkeys(RATINGS, 2.0), (0.1, 0.1, 0.2, 0.3, 0.3)
        ),
    )
