"""A slab is exactly those slices of the volume that the outlines lie on."""

import numpy as np
import pytest
from pydicom.uid import RLELossless

from dicom_node.review import slabs
from dicom_node.schedule.actions import NotPossible
from tests.worker.results import spheres
from worker.protocol.review import Region

SMALL = {"shape": (24, 24), "spacing": (6, 6)}
GEOMETRIES = {
    "even": {},
    "prone and tilted": {"orientation": (-1, 0, 0, 0, -0.96, 0.28)},
    "a slice is missing": {"places": [k for k in range(-12, 13) if k != 3]},
    "a wide gap": {"places": [k for k in range(-14, 15) if not -3 <= k <= 4]},
    "uneven": {"places": [*range(-12, 0), *np.arange(0.4, 12, 0.7)]},
    "enhanced": {"enhanced": True, "places": range(-8, 9)},
    "enhanced, compressed": {"enhanced": True, "edit": lambda image: image.compress(RLELossless)},
}


def received(rig, **geometry):
    made = spheres.study(spheres.THREE[:1], **SMALL | geometry)
    assert not rig.send(made.images)
    return made.scan


@pytest.mark.parametrize("geometry", GEOMETRIES.values(), ids=GEOMETRIES)
def test_any_slab_equals_that_part_of_the_whole_scan(rig, geometry, monkeypatch):
    monkeypatch.setattr(slabs, "LARGE_BYTES", 10_000)  # above a slice, and below the Enhanced CT
    scan = received(rig, **geometry)
    whole = scan.volume.voxels
    for first, count in [(k, 1) for k in range(0, len(whole), 2)] + [(5, 7), (len(whole) - 1, 32), (0, 32)]:
        slab = rig.node.desk.slabs.slab(scan.stack, first, count)
        assert np.array_equal(slab, whole[first : first + count]), (first, count)


def test_a_region_is_its_box_in_c_order(rig):
    scan = received(rig, places=range(-20, 21))
    pieces = rig.node.desk.slabs.region(
        scan.stack, Region(scan="current", corner=(2, 3, 5), shape=(38, 9, 16))
    )
    assert b"".join(pieces) == scan.volume.voxels[2:40, 3:12, 5:21].astype("<i2").tobytes()


def test_a_damaged_image_is_named_and_never_painted_over(rig):
    scan = received(rig)
    (row,) = rig.rows("SELECT file FROM images WHERE uid = ?", scan.stack.slices[10].sop_uid)
    rig.node.spool.path(row["file"]).write_bytes(b"no image")
    with pytest.raises(NotPossible, match="cannot be shown"):
        rig.node.desk.slabs.slab(scan.stack, 6, 8)
    assert rig.node.desk.slabs.slab(scan.stack, 12, 8).shape == (8, 24, 24)
