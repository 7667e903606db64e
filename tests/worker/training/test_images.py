"""MetaImages as ITK reads and writes them."""

import numpy as np
import pytest
import SimpleITK

from worker.training.data.images import read_metaimage, write_metaimage
from worker.training.data.labels import DataError

TURNED = (0, -1, 0, 1, 0, 0, 0, 0, -1)


@pytest.mark.parametrize("compressed", [False, True])
def test_a_turned_image_keeps_its_voxels_and_its_place_both_ways(tmp_path, compressed):
    voxels = np.arange(24, dtype=np.int16).reshape(2, 3, 4) - 9
    image = SimpleITK.GetImageFromArray(voxels)
    image.SetDirection(TURNED)
    image.SetSpacing((0.5, 0.75, 2))
    image.SetOrigin((-153.67773, 20.5, 3))
    SimpleITK.WriteImage(image, tmp_path / "theirs.mha", compressed)
    corner = image.TransformIndexToPhysicalPoint((3, 2, 1))

    volume = read_metaimage(tmp_path / "theirs.mha")
    assert volume.to_index(corner) == pytest.approx([1, 2, 3])
    write_metaimage(tmp_path / "ours.mha", volume)
    back = SimpleITK.ReadImage(tmp_path / "ours.mha")
    assert back.TransformIndexToPhysicalPoint((3, 2, 1)) == pytest.approx(corner)
    assert np.array_equal(SimpleITK.GetArrayFromImage(back), voxels)


@pytest.mark.parametrize("kept_bytes", [0, 40, 200, -10])
def test_a_truncated_image_is_named(tmp_path, kept_bytes):
    path = tmp_path / "cube.mha"
    SimpleITK.WriteImage(SimpleITK.Image(4, 4, 4, SimpleITK.sitkInt16), path)
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(DataError, match=r"cube\.mha"):
        read_metaimage(path)
