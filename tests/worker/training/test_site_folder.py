import cv2
import numpy as np

from worker.cad.resample import AIR_HU
from worker.cad.volume import Volume
from worker.training.data.bare_chest import bare_chest
from worker.training.data.images import read_metaimage, write_metaimage
from worker.training.data.site_folder import Reference


def test_text_and_what_lies_far_above_the_lungs_go_and_the_lungs_stay(lidc_0003):
    _, scan, lungs = lidc_0003
    voxels = np.concatenate([scan.voxels, np.repeat(scan.voxels[-1:], 60, axis=0)])  # a neck of 150 mm
    text = cv2.putText(np.zeros(voxels.shape[1:], np.uint8), "PRIVATENAME 1950", (5, 25), 0, 0.9, 255, 2) > 0
    voxels[:, text] = 3000
    chest = bare_chest(Volume(voxels, scan.affine), np.empty((0, 4)))
    in_lungs = lungs.labels.to_patient(np.argwhere(lungs.labels.voxels)[::50])
    assert (chest.voxels[:, text] == AIR_HU).all()
    assert (chest.at(in_lungs) == scan.at(in_lungs)).all()
    assert 20 < chest.corners_mm[:, 2].max() - in_lungs[:, 2].max() < 40


def test_a_tilted_and_prone_scan_keeps_its_place(tmp_path):
    affine = np.array([[0, 0, -0.7, 9], [0, -0.66, 0, 8], [2.5, 0.24, 0, 7], [0, 0, 0, 1]])
    scan = Volume(np.arange(60, dtype=np.int16).reshape(3, 4, 5), affine)
    write_metaimage(tmp_path / "a.mha", scan, compressed=True)
    again = read_metaimage(tmp_path / "a.mha")
    assert np.allclose(again.affine, affine) and (again.voxels == scan.voxels).all()


def test_masses_opacities_and_the_smallest_nodules_count_neither_way():
    def lesion(kind, mm):
        sizes = {"equivalent_diameter_mm": mm, "longest_diameter_mm": 1.5 * mm}
        return {"kind": kind, "center_mm": [1, 2, 3], "texture": "non-solid"} | sizes

    nodules = [lesion("mass", 40), lesion("nodule", 3), lesion("nodule", 2.9)]
    reference = Reference.of(
        {"nodules": nodules, "opacities": [{"center_mm": [0, 0, 0], "volume_ml": 65.45}]}
    )
    assert (reference.nodules.tolist(), reference.textures) == ([[1, 2, 3, 3]], ("non-solid",))
    assert reference.excluded[:, 3].tolist() == [60, 3, 75]
