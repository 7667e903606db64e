import copy
import random
import subprocess
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate, get_frame

from dicom_node.demo.phantom import datasets
from tests.needs import program, real_data
from tests.worker.intake.headers import as_jpeg, enhanced, loaded, save, stored, turned
from worker.cad.volume import Volume
from worker.intake.header import ImageHeader
from worker.intake.pixels import PixelError, hounsfield_frames
from worker.intake.scan import LoadError, load_scan
from worker.intake.selection import select_series
from worker.intake.syntaxes import DECODABLE

JPEGS = [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.HTJ2KLossless]


def hounsfield(dataset):
    return next(hounsfield_frames(dataset, [1]))[1]


@pytest.fixture
def volume():
    voxels = np.random.default_rng(0).integers(-500, 1000, (8, 32, 40)).astype(np.int16) * 2
    return Volume.upright(voxels, (-20.5, 11.25, -300), (2.0, 0.7, 0.9))


def assert_same_patient(scan, volume, tolerance=0.01):
    """Every voxel has the value that the original has at its position."""
    assert scan.volume.voxels.size == volume.voxels.size
    indices = volume.to_index(scan.volume.to_patient(np.indices(scan.volume.voxels.shape).reshape(3, -1).T))
    assert np.abs(indices - indices.round()).max() < tolerance
    assert (volume.voxels[tuple(indices.round().astype(int).T)] == scan.volume.voxels.ravel()).all()


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(
    st.sets(st.integers(0, 2)),
    st.booleans(),
    st.floats(-30, 30),
    st.floats(-180, 180),
    st.booleans(),
    st.randoms(use_true_random=True),
)
def test_any_orientation_and_order_gives_the_same_patient(flips, transposed, tilt, turn, one_object, rng):
    voxels = np.arange(8 * 6 * 7, dtype=np.int16).reshape(8, 6, 7)
    affine = Volume.upright(voxels, (-170, -150, 40), (2.5, 0.7, 0.9)).affine
    tilt, turn = np.radians([tilt, turn])
    affine[:3, 1] = 0.7 * np.array([0, np.cos(tilt), -np.sin(tilt)])
    affine[:2] = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) @ affine[:2]
    volume = Volume(voxels, affine)
    images = datasets(turned(volume, flips, transposed))
    rng.shuffle(images)
    scan = loaded([enhanced(images)] if one_object else images)
    assert_same_patient(scan, volume)
    assert scan.stack.complete
    for index, source in enumerate(scan.sources):
        image = images[source.frame - 1] if one_object else source.dataset
        assert np.allclose(image.ImagePositionPatient, scan.volume.to_patient((index, 0, 0)), atol=1e-4)
        assert source.slice_index == index and "PixelData" not in source.dataset
    assert all("PixelData" in image for image in images)


@pytest.mark.parametrize("decimals", [1, 2, 4])
def test_an_oblique_stack_with_rounded_positions_stays_whole(decimals):
    affine = Volume.upright(np.zeros((1, 1, 1)), (-170.03, -150.07, 40.01), (0.625, 0.7, 0.7)).affine
    affine[1:3] = np.array([[0.9969, -0.0785], [0.0785, 0.9969]]) @ affine[1:3]
    images = datasets(Volume(np.zeros((200, 2, 2), np.int16), affine))
    for image in images:
        image.ImagePositionPatient = [round(float(x), decimals) for x in image.ImagePositionPatient]
    stack = loaded(images).stack
    assert (len(stack.slices), stack.complete) == (200, True)


@pytest.mark.parametrize("syntax", JPEGS)
def test_compressed_images_give_the_same_volume(volume, syntax):
    volume.voxels[:, 5, 5] = -1024
    images = datasets(volume, RescaleIntercept=0)
    for image in images:  # negative stored values, which JPEG knows nothing of
        image.PixelData = (stored(image) - 1024).tobytes()
    assert_same_patient(loaded([as_jpeg(image, syntax) for image in images]), volume)


@pytest.mark.parametrize(
    "command",
    ["dcmconv +ti", "dcmconv +tb", "dcmconv +td", "dcmcrle", "dcmcjpeg +e1", "dcmcjpeg +el", "dcmcjpls"],
)
def test_what_dcmtk_encodes_gives_the_same_volume(volume, command, tmp_path):
    tool, *flags = command.split()
    (file,) = save([enhanced(datasets(volume))], tmp_path).iterdir()
    subprocess.run([program(tool), *flags, file, tmp_path / "out"], check=True)
    assert_same_patient(loaded([dcmread(tmp_path / "out")]), volume)


@pytest.mark.parametrize("command", ["dcmconv +tb", "dcmcrle", "dcmcjpeg +fs 1 -ot", "dcmcjpls +fs 1 -ot"])
def test_negative_twelve_bit_pixels_survive_in_several_fragments(volume, command, tmp_path):
    tool, *flags = command.split()
    pixels = (volume.voxels[0] & 0xFFF).tobytes()
    image = datasets(volume, BitsStored=12, HighBit=11, RescaleIntercept=0, PixelData=pixels)[0]
    subprocess.run(
        [program(tool), *flags, save([image], tmp_path) / "0000.dcm", tmp_path / "out"], check=True
    )
    assert (hounsfield(dcmread(tmp_path / "out")) == volume.voxels[0]).all()


def test_one_real_slice_in_every_syntax_is_decoded_or_refused_by_name():
    images = [dcmread(path) for path in real_data("odd/syntaxes").iterdir()]
    exact = hounsfield(next(i for i in images if i.file_meta.TransferSyntaxUID == uid.ExplicitVRLittleEndian))
    decoded = set()
    for image in images:
        if (syntax := image.file_meta.TransferSyntaxUID) not in DECODABLE:
            with pytest.raises(PixelError, match="transfer syntax, JPEG"):
                hounsfield(image)
            continue
        error = np.abs(hounsfield(image) - exact).mean()
        assert error < 20 if image.get("LossyImageCompression") == "01" else error == 0
        decoded.add(syntax)
    assert set(DECODABLE) - decoded == {uid.HTJ2K, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL}


def test_broken_jpeg_2000_is_named():
    for path in real_data("odd/broken-jpeg2000").iterdir():
        with pytest.raises(PixelError, match="cannot be decoded"):
            hounsfield(dcmread(path))


@pytest.mark.parametrize("syntax", JPEGS)
def test_a_damaged_frame_never_ends_the_process(volume, syntax):
    image = as_jpeg(datasets(volume)[0], syntax)
    frame, rng = get_frame(image.PixelData, 0, number_of_frames=1), random.Random(0)
    for length in (2, 20, len(frame) // 2):
        image.PixelData = encapsulate([frame[:length]])
        with pytest.raises(PixelError, match="truncated or damaged"):
            hounsfield(image)
    for _ in range(40):
        damaged = bytearray(frame)
        damaged[rng.randrange(90)] = rng.randrange(256)
        image.PixelData = encapsulate([bytes(damaged)])
        try:
            assert hounsfield(image).shape == (32, 40)
        except PixelError:
            continue


@pytest.mark.parametrize("syntax", JPEGS)
@pytest.mark.parametrize("shape", [(4, 4), (40, 32)])
def test_a_frame_of_another_size_than_its_header_says_is_refused(volume, syntax, shape):
    image = as_jpeg(datasets(volume)[0], syntax)
    image.Rows, image.Columns = shape
    with pytest.raises(PixelError):
        hounsfield(image)


def test_unsigned_pixels_with_a_rescale_for_each_slice(volume):
    images = datasets(volume, PixelRepresentation=0)
    for index, (image, hu) in enumerate(zip(images, volume.voxels, strict=True)):
        image.RescaleSlope, image.RescaleIntercept = [0.5, 1, 2][index % 3], -1000 - 4000 * index
        image.PixelData = (
            ((hu.astype(int) - image.RescaleIntercept) / image.RescaleSlope).astype("<u2").tobytes()
        )
    assert_same_patient(loaded(images), volume)
    assert_same_patient(loaded([enhanced(images)]), volume)


@pytest.mark.parametrize(
    ("value", "declared", "signed"),
    [
        (-2000, -2000, 1),
        (-2000, 63536, 1),
        (-32768, None, 1),
        (-2000, None, 0),
        (4095, 4095, 0),
        (1024, 1024, 1),
    ],
)
def test_padding_becomes_air_and_tissue_of_the_same_value_does_not(value, declared, signed):
    rows, columns = np.indices((32, 32))
    outside = np.hypot(rows - 15.5, columns - 15.5) > 16
    hu = np.where(outside, value - 1024, 50)
    hu[16, 16] = 0
    (image,) = datasets(Volume.upright(hu[None], (0, 0, 0), 1), PixelRepresentation=signed)
    if declared is not None:
        image.add_new("PixelPaddingValue", "SS" if declared < 0 else "US", declared)
    assert (hounsfield(image) == np.where(outside, -1024, hu)).all()


def ramp(heights, thickness):
    """Slices whose HU is ten times their height."""
    voxels = np.broadcast_to(10 * np.array(heights)[:, None, None], (len(heights), 4, 4)).astype(np.int16)
    images = datasets(Volume.upright(voxels, (0, 0, 0), 1), SliceThickness=thickness)
    for image, height in zip(images, heights, strict=True):
        image.ImagePositionPatient = [0, 0, height]
    return images


@pytest.mark.parametrize(
    "heights", [[0, 2, 4, 8, 10, 12, 18, 20], [0, 2, 4, 6, 8.5, 11, 13.5, 16], [0, 1.4, 2, 4.1, 6, 9, 9.7]]
)
def test_missing_and_uneven_slices_stay_at_their_true_height(heights):
    scan = loaded(ramp(heights, 2.5))
    true = scan.volume.to_patient([(index, 0, 0) for index in range(len(scan.volume.voxels))])[:, 2]
    assert np.allclose(scan.volume.voxels[:, 0, 0], 10 * true, atol=0.51)
    assert true[[0, -1]] == pytest.approx([heights[0], heights[-1]])
    for source, height in zip(scan.sources, heights, strict=True):
        assert abs(true[source.slice_index] - height) <= scan.volume.spacing_mm[0] / 2 + 1e-9
    assert not scan.blank.any()


def test_nothing_is_carried_across_a_wide_gap():
    images = ramp([0, 2, 4, 6, 40, 42, 44], 2)
    scan = loaded(images)
    assert np.flatnonzero(scan.blank).tolist() == list(range(4, 20))
    column = scan.volume.voxels[:, 0, 0].tolist()
    assert column[4:7] == [40, 20, 0] and column[18:20] == [440, 420]  # mirrored, so that nothing ends there
    assert set(column[7:18]) == {60}
    assert scan.source_of(18).dataset.SOPInstanceUID == images[4].SOPInstanceUID


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"PixelData": bytes(100)}, "truncated"),
        ({"Rows": 16}, "size differs"),
        ({"RescaleSlope": 0}, "RescaleSlope"),
        ({"RescaleIntercept": None, "PixelRepresentation": 0}, "RescaleIntercept is missing"),
        ({"BitsAllocated": None}, "BitsAllocated is missing"),
    ],
)
def test_a_bad_image_is_named_and_counts_as_missing(volume, change, words):
    images = datasets(volume)
    stack = loaded(images).stack
    without = loaded(images[:3] + images[4:])
    images[3].update(change)
    scan = load_scan(stack, images)
    assert (scan.volume.voxels == without.volume.voxels).all()
    assert scan.stack.reasons == without.stack.reasons != ()
    assert "z = -294.0 mm" in scan.stack.notes[0] and words in scan.stack.notes[0]
    assert (scan.candidate, len(scan.sources)) == (stack, 7)

    for image in images:
        image.update(change)
    with pytest.raises(LoadError, match=f"{words}.* 7 more"):
        load_scan(stack, images)


def test_an_image_that_never_comes_is_not_passed_over(volume):
    images = datasets(volume)
    scan = load_scan(loaded(images).stack, images[:2] + images[3:] + images[1:2])
    assert "Slices are missing" in scan.stack.reasons[0]


@pytest.mark.parametrize("heights", [[0, 2, 4, 6, 8, 10, 12], [0, 1.4, 2, 4.1, 6, 9, 9.7]])
@pytest.mark.parametrize("end", [0, -1])
def test_without_an_end_slice_the_rest_stay_at_their_true_height(heights, end):
    images = ramp(heights, 2.5)
    stack = loaded(images).stack
    images[end].RescaleSlope = 0
    scan = load_scan(stack, images)
    true = scan.volume.to_patient([(index, 0, 0) for index in range(len(scan.volume.voxels))])[:, 2]
    assert np.allclose(scan.volume.voxels[:, 0, 0], 10 * true, atol=0.51)
    assert "at an end" in scan.stack.reasons[-1]


def test_a_copy_stands_in_for_an_image_that_cannot_be_decoded(volume):
    images, copies = datasets(volume), datasets(volume)
    for number, image in enumerate(copies):
        image.SOPInstanceUID = f"2.25.{number}"
    images[2].PixelData = copies[5].PixelData = bytes(10)
    scan = loaded(images + copies)
    assert_same_patient(scan, volume)
    assert (scan.stack.reasons, scan.stack.notes) == ((), ())


def test_loading_holds_little_but_the_volume():
    volume = Volume.upright(np.zeros((60, 512, 512), np.int16), (0, 0, 0), 0.7)
    images = datasets(volume, PixelData=b"")
    (stack,) = select_series(map(ImageHeader.from_dataset, images)).stacks

    def fetch():
        for image in map(copy.deepcopy, images):
            image.PixelData = bytes(2 * 512 * 512)
            yield image

    tracemalloc.start()
    scan = load_scan(stack, fetch())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.25 * scan.volume.voxels.nbytes
