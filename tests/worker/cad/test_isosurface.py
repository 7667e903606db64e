"""Contours and surfaces of a sphere whose size is known."""

from collections import Counter

import numpy as np
import pytest

from worker.cad.isosurface import longest_contour, surface_mesh, surface_points

CENTER, RADIUS = np.array([11.3, 12.6, 14.1]), 8.4
SPHERE = (RADIUS + 1 - np.linalg.norm(np.moveaxis(np.indices((24, 26, 28)), 0, -1) - CENTER, axis=-1)).clip(0)


def test_the_longest_contour_is_the_circle_and_not_a_speck_beside_it():
    section = SPHERE[11].copy()
    section[0, 0] = 2
    contour = longest_contour(section, 1)
    assert np.linalg.norm(contour - CENTER[1:], axis=1) == pytest.approx(RADIUS, abs=0.03)
    assert contour[0] == pytest.approx(contour[-1])


def test_points_and_vertices_lie_on_the_sphere_and_normals_point_outward():
    mesh = surface_mesh(SPHERE, 1)
    assert np.linalg.norm(surface_points(SPHERE, 1) - CENTER, axis=1) == pytest.approx(RADIUS, abs=0.03)
    assert np.linalg.norm(mesh.vertices - CENTER, axis=1) == pytest.approx(RADIUS, abs=0.06)
    assert ((mesh.vertices - CENTER) / RADIUS * mesh.normals).sum(axis=1).min() > 0.98


@pytest.mark.parametrize(("slices", "share"), [(24, 1), (12, 0.53)])
def test_the_mesh_is_closed_and_holds_the_volume_even_where_the_grid_ends(slices, share):
    mesh = surface_mesh(SPHERE[:slices], 1)
    edges = Counter((a, b) for each in mesh.triangles for a, b in zip(each, np.roll(each, 1), strict=True))
    assert all(edges[b, a] == count for (a, b), count in edges.items())
    volume = np.linalg.det(mesh.vertices[mesh.triangles]).sum() / 6
    assert volume == pytest.approx(share * 4 / 3 * np.pi * RADIUS**3, rel=0.03)
