import numpy as np

from worker.cad.detection.detect import Mark
from worker.cad.measurement.characterise import texture_of
from worker.cad.measurement.describe import describe_mark
from worker.cad.nodule import Texture
from worker.training.data.images import read_cube
from worker.training.data.labels import Labels


def test_small_nodules_that_readers_call_part_solid_keep_a_solid_part(data, models):
    small = [cube for cube in Labels(data).cubes("train") if cube.nodule[3] < 6]
    mixed = [cube for cube in small if texture_of(np.mean(cube.texture)) is Texture.PART_SOLID]
    found = [describe_mark(read_cube(c.path), Mark(c.nodule[:3], c.nodule[3], 1), models) for c in mixed]
    part_solid = [each for each in found if each.character.texture is Texture.PART_SOLID]
    assert len(part_solid) > 0.6 * len(mixed) > 9
    assert all(0 < each.character.solid_part.volume_mm3 < each.measurements.volume_mm3 for each in part_solid)
