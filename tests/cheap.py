"""Tiny studies, and an analysis of them that costs next to nothing, for tests of everything around it.

`python -m tests.cheap worker` is the real worker with this analysis. A series' description can tell it to
misbehave: CRASH, RAISE, HANG, HOG, or SLOW with a number of seconds. With REAL it gets the real analysis.
"""

import copy
import os
import signal
import time
from types import SimpleNamespace

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from worker.intake.scan import LoadError, load_scan, without_pixels
from worker.protocol.findings import AnalysisStatus
from worker.results.findings import Findings

PATIENT_NAME = "Privatename^Test"
REAL = "REAL"
LUNG_HU = -850
LUNGS_MM = (10, 210)
CUT_OFF = "Part of the lungs lies outside the images."


def series(study_uid=None, *, spacing_mm=2.5, from_mm=0, to_mm=220, number=2, **attributes):
    """An axial CT through a chest whose lungs span `LUNGS_MM`. Keywords are set on every slice."""
    study_uid, series_uid = study_uid or generate_uid(), generate_uid()
    slices = []
    for index, z_mm in enumerate(np.arange(from_mm, to_mm + 0.01, spacing_mm)):
        image = Dataset()
        image.preamble = bytes(128)
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        hu = LUNG_HU if LUNGS_MM[0] <= z_mm <= LUNGS_MM[1] else 40
        image.update(
            {
                "SOPClassUID": CTImageStorage,
                "SOPInstanceUID": generate_uid(),
                "StudyInstanceUID": study_uid,
                "SeriesInstanceUID": series_uid,
                "FrameOfReferenceUID": f"{study_uid[:60]}.1",
                "PatientName": PATIENT_NAME,
                "PatientID": "PRIVATE-ID-1",
                "StudyDate": "20260105",
                "Modality": "CT",
                "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
                "SeriesNumber": number,
                "InstanceNumber": index + 1,
                "SliceThickness": spacing_mm,
                "ImagePositionPatient": [-160, -160, round(float(z_mm), 3)],
                "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
                "PixelSpacing": [5, 5],
                "Rows": 8,
                "Columns": 64,
                "SamplesPerPixel": 1,
                "PhotometricInterpretation": "MONOCHROME2",
                "BitsAllocated": 16,
                "BitsStored": 16,
                "HighBit": 15,
                "PixelRepresentation": 1,
                "RescaleIntercept": 0,
                "RescaleSlope": 1,
                "PixelData": np.full((8, 64), hu, "<i2").tobytes(),
            }
            | attributes
        )
        slices.append(image)
    return slices


def changed(images, **attributes):
    """Copies of these images, with the same UIDs and pixels and other attributes."""
    copies = copy.deepcopy(images)
    for image in copies:
        image.update(attributes)
    return copies


def analyse(stacks, fetch, options, progress, priors=None):
    """Finds no nodules; its one note counts the slices that it saw."""
    from worker.pipeline import Analysis

    _misbehave(stacks[0].description)
    best = None
    for stack in stacks:
        images = list(fetch(stack))
        source = without_pixels(images[0])
        try:
            scan = load_scan(stack, images)
        except LoadError as error:
            return Analysis(Findings.not_analysed(stack.study_uid, str(error)), source)
        cut_off = LUNG_HU in scan.volume.voxels[[0, -1]]
        if not best or not cut_off:
            best = scan, cut_off
        if not cut_off:
            break
    scan, cut_off = best
    stack = scan.stack
    reasons = stack.reasons + (CUT_OFF,) * cut_off
    status = AnalysisStatus.PARTLY_ANALYSED if reasons else AnalysisStatus.ANALYSED
    findings = Findings(status, stack.study_uid, stack.series_uid, reasons, (f"{len(stack.slices)} slices.",))
    return Analysis(findings, scan.sources[0].dataset, scan, SimpleNamespace(cut_off=cut_off))


def _misbehave(description):
    word, _, amount = description.partition(" ")
    if word == "CRASH":
        os.kill(os.getpid(), signal.SIGKILL)
    if word == "RAISE":
        raise RuntimeError(f"a fault in the analysis of {PATIENT_NAME}")
    if word == "HOG":
        hoard = np.ones(int(amount) << 20, np.uint8)
        time.sleep(hoard[0] * 60.0)
    if word in ("HANG", "SLOW"):
        time.sleep(float(amount or 3600))


if __name__ == "__main__":
    from dicom_node.cli import app
    from worker import pipeline

    real = pipeline.analyse

    def either(stacks, *arguments):
        return (real if stacks[0].description == REAL else analyse)(stacks, *arguments)

    pipeline.analyse, pipeline.warm_up = either, lambda options: None
    app()
