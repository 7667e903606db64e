"""Solid parts, ground glass, calcium, fat, cavities and lymph nodes, on solids whose truth is known."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.worker.cad.measurement.test_describe import described
from tests.worker.cad.solids import ellipsoid
from worker.cad.measurement.form import lymph_node_form
from worker.cad.nodule import Form, Texture
from worker.cad.volume import Volume
from worker.training.data.images import read_cube
from worker.training.data.labels import Labels


def with_core(mm, hu, core_mm, core_hu):
    """A sphere with a concentric core, each blurred."""
    outer = ellipsoid((mm,) * 3, hu=hu)
    radius = np.linalg.norm(outer.to_patient(np.moveaxis(np.indices(outer.voxels.shape), 0, -1)), axis=-1)
    share = np.clip((core_mm / 2 - radius) / 1.4 + 0.5, 0, 1)
    return Volume(np.rint(outer.voxels + share * (core_hu - hu)).astype(np.int16), outer.affine)


@pytest.mark.parametrize(
    ("mm", "hu", "core_mm", "marked_mm"),
    [
        (28, -550, 20, 28),
        (28, -550, 20, 20),
        (20, -700, 10, 10),
        (20, -600, 12, 12),
        (14, -550, 5, 14),
        (16, -450, 9, 16),
    ],
)
def test_a_part_solid_nodule_has_both_outlines_whichever_part_was_marked(models, mm, hu, core_mm, marked_mm):
    scan = with_core(mm, hu, core_mm, 30)
    _, outline, measured, character = described(scan, marked_mm, models)
    assert character.texture is Texture.PART_SOLID
    assert measured.mean_diameter_mm == pytest.approx(mm, abs=1.5)
    assert character.solid_part_mm == pytest.approx(core_mm, abs=1)
    whole = np.zeros(scan.voxels.shape, bool)
    whole[outline.box] = outline.mask
    solid = character.solid_part.outline
    assert whole[solid.box][solid.mask].all()


def test_texture_and_solid_part_agree_on_real_subsolid_nodules(data, models):
    cubes = [cube for cube in Labels(data).cubes("validation") if cube.texture and np.mean(cube.texture) < 4]
    found = []
    for cube in cubes[:20]:
        image = read_cube(cube.path)
        image.affine[:3, 3] -= cube.nodule[:3]
        found.append(described(image, cube.nodule[3], models).character)
    assert {each.texture for each in found} == set(Texture)
    for each in found:
        assert (each.solid_part_mm > 0) == (each.texture is not Texture.NON_SOLID)
        assert bool(each.solid_part) == (each.texture is Texture.PART_SOLID)


def test_the_core_of_a_solid_nodule_does_not_read_as_fat(models):
    _, _, measured, character = described(ellipsoid((14, 14, 14), spacing_mm=(3, 0.7, 0.7)), 14, models)
    assert measured.mean_hu < -40
    assert (measured.core_hu, character.form) == (pytest.approx(30, abs=15), ())


def test_a_small_calcified_nodule_on_thick_slices_is_calcified(models):
    stone = ellipsoid((5, 5, 5), spacing_mm=(3, 1, 1), shift_mm=(0, 0, 1), hu=1000)
    assert described(stone, 5, models).character.calcified
    assert not described(ellipsoid((8, 8, 8), hu=140), 8, models).character.calcified  # enhancing


@pytest.mark.parametrize(
    ("mm", "core_mm", "core_hu", "form"),
    [
        (16, 9, -80, (Form.FAT,)),
        (20, 10, -950, (Form.CAVITY,)),
        (30, 18, -950, (Form.CAVITY,)),
        (20, 10, 0, ()),
        (20, 2, -950, ()),
    ],
)
def test_fat_and_a_cavity_are_flagged(models, mm, core_mm, core_hu, form):
    _, _, measured, character = described(with_core(mm, 30, core_mm, core_hu), mm, models)
    assert character.form == form
    assert measured.mean_diameter_mm == pytest.approx(mm, abs=1.5)
    assert measured.core_hu > -130


def test_the_longest_diameter_is_given_where_the_axial_plane_misses_it(models):
    tall, round_ = (
        described(ellipsoid(axes), 15, models).measurements for axes in ((13, 13, 19), (13, 13, 13))
    )
    assert (tall.long_axis.length_mm, tall.longest_diameter_mm) == pytest.approx((13, 19), abs=0.7)
    assert (round_.longest_axis, round_.longest_diameter_mm) == (None, round_.long_axis.length_mm)


@pytest.mark.parametrize(
    ("axes", "fissure_mm", "on_pleura", "form"),
    [
        ((9, 5, 6), 1.0, False, (Form.PERIFISSURAL_NODE,)),
        ((9, 5, 6), None, True, (Form.JUXTAPLEURAL_NODE,)),
        ((9, 5, 6), 9.0, False, ()),
        ((7, 7, 7), 1.0, True, ()),
        ((6, 6, 9), 1.0, True, ()),
        ((15, 9, 10), 1.0, True, ()),
    ],
)
def test_only_a_small_flat_nodule_on_a_fissure_or_the_pleura_is_a_node(
    models, axes, fissure_mm, on_pleura, form
):
    shape, _, measured, character = described(ellipsoid(axes), np.mean(axes), models)
    location = SimpleNamespace(touches_pleura=on_pleura)
    assert lymph_node_form(shape, measured, character, location, lambda place: fissure_mm) == form
