"""However the same CT numbers are written, the same volume is loaded, and so the same nodules are found."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from dicom_node.demo.phantom import datasets, thorax
from tests.worker.intake.cases import copies
from tests.worker.intake.encodings import LOSSLESS, parsed, store, to_bytes, transcode, values
from tests.worker.intake.headers import loaded, turned
from tests.worker.intake.test_scan import assert_same_patient, hounsfield
from worker import pipeline
from worker.cad.volume import Volume
from worker.intake.coverage import load_checked_scan
from worker.intake.header import ImageHeader, is_lossy
from worker.intake.selection import select_series
from worker.protocol.options import Options

SCALES = [
    {"signed": True, "bits": 16},
    {"signed": True, "bits": 12},
    {"signed": True, "bits": 13, "intercept": -1024},
    {"signed": True, "bits": 16, "slope": 0.25, "intercept": 100.5},
    {"signed": False, "bits": 12, "intercept": -1024},
    {"signed": False, "bits": 16, "intercept": -32768},
    {"signed": False, "bits": 14, "slope": 0.5, "intercept": -2048},
]
REWRITES = st.fixed_dictionaries(
    {
        "flips": st.sets(st.integers(0, 2)),
        "transposed": st.booleans(),
        "syntaxes": st.lists(st.sampled_from(LOSSLESS), min_size=1, max_size=3),
        "scales": st.lists(st.sampled_from(SCALES), min_size=1, max_size=3),
        "twice": st.sampled_from([0, 0.1, 1]),
        "rng": st.randoms(use_true_random=True),
    }
)


def rewritten(volume, flips, transposed, syntaxes, scales, twice, rng):
    images = datasets(turned(volume, flips, transposed))
    images += copies(rng.sample(images, round(twice * len(images))))
    for image in images:
        store(image, values(image), **rng.choice(scales))
        transcode(image, rng.choice(syntaxes))
    rng.shuffle(images)
    return parsed(map(to_bytes, images))


@pytest.fixture(scope="module")
def chest():
    return thorax(matrix=192, slices=112)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(REWRITES)
def test_any_mix_of_lossless_encodings_gives_the_same_volume(chest, rewrite):
    volume = Volume(chest.voxels[50:60, ::4, ::5], chest.affine * (1, 2, 2, 1))
    images = rewritten(volume, **rewrite)
    (stack,) = select_series(map(ImageHeader.from_dataset, images)).stacks
    scan = load_checked_scan(stack, images)
    assert_same_patient(scan, volume)
    assert (scan.stack.reasons, scan.stack.notes) == ((), ())


def nodules(images):
    stacks = select_series(map(ImageHeader.from_dataset, images)).stacks
    findings = pipeline.analyse(stacks, lambda stack: images, Options()).findings
    assert findings.status == "analysed" and findings.nodules
    return np.array(
        sorted((*n.measurements.center_mm, n.measurements.mean_diameter_mm) for n in findings.nodules)
    )


def test_a_mix_of_all_of_them_gives_the_same_nodules(chest):
    mixed = rewritten(chest, {0, 2}, True, LOSSLESS, SCALES, 0.1, random.Random(0))
    assert nodules(mixed) == pytest.approx(nodules(datasets(chest)), abs=0.3)


def image_of(hu):
    return datasets(Volume.upright(np.array(hu, np.int16)[None], (0, 0, 0), 1))[0]


@pytest.mark.parametrize("bits", [12, 16])
def test_signed_values_that_are_declared_unsigned(bits):
    hu = np.array([[-1000, -100, 40, 2000]])
    store(image := image_of(hu), hu % 2**bits, signed=False, bits=bits)
    assert (hounsfield(image) == hu).all()


def test_dense_bone_in_unsigned_values_that_are_declared_signed_is_not_read_as_air():
    hu = np.pad([[1500]], 2, constant_values=-1000)
    store(image := image_of(hu), hu, signed=False, bits=12, intercept=-1024)
    image.PixelRepresentation = 1
    assert (hounsfield(image) == hu).all()


def test_what_an_anonymiser_removed_from_the_pixel_module_is_not_missed():
    hu = np.array([[-1000, -100, 40, 2000]])
    image = image_of(hu)
    del image.SamplesPerPixel, image.PhotometricInterpretation, image.BitsStored, image.PixelRepresentation
    assert (hounsfield(image) == hu).all()


@pytest.mark.parametrize("syntax", [uid.JPEGExtended12Bit, uid.JPEGLSNearLossless])
@pytest.mark.parametrize("flag", ["", "00"])
def test_a_lossy_syntax_counts_whatever_the_flag_says(chest, syntax, flag):
    images = datasets(Volume(chest.voxels[:5], chest.affine), LossyImageCompression=flag)
    for image in images:
        store(image, values(image), signed=False, bits=12, intercept=-1024)
        transcode(image, syntax)
    assert is_lossy(images[0]) and "lossy" in loaded(images).stack.notes[0]
