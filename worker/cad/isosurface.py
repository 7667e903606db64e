"""Where a sampled function crosses a level: contours in a slice, and surfaces in a volume."""

from typing import NamedTuple

import numpy as np
from contourpy import contour_generator
from numpy.typing import NDArray

_UNIT = np.eye(3, dtype=int)


class Mesh(NamedTuple):
    """A triangulated surface. `vertices` are fractional indices, and `normals` point to lower values."""

    vertices: NDArray[np.float64]
    normals: NDArray[np.float64]
    triangles: NDArray[np.int_]


def longest_contour(values: NDArray, level: float) -> NDArray[np.float64]:
    """Trace the longest closed contour round values over `level`, as (row, column) points."""
    lines = contour_generator(z=np.pad(values, 1), line_type="Separate").lines(level)
    return max(map(np.asarray, lines), key=len)[:, ::-1] - 1


def surface_points(values: NDArray, level: float) -> NDArray[np.float64]:
    """Find every place between two neighbouring voxels at which the values cross `level`."""
    padded = np.pad(values, 1)
    return np.vstack([_crossings(padded, level, axis)[1] for axis in range(3)]) - 1


def surface_mesh(values: NDArray, level: float) -> Mesh:
    """Triangulate the closed surface round values over `level`, as a surface net (Gibson 1998).

    Each crossing gives a quadrilateral that joins the four cells round it. A cell's vertex is the mean of the
    crossings on its edges.
    """
    padded = np.pad(values, 1)
    quadrilaterals, crossings = [], []
    for axis in range(3):
        starts, points = _crossings(padded, level, axis)
        u, v = _UNIT[axis - 2], _UNIT[axis - 1]
        corners = starts[:, None] - np.array([u + v, v, 0 * u, u])
        cells = np.ravel_multi_index(tuple(np.moveaxis(corners, -1, 0)), padded.shape)
        leaves = padded[tuple(starts.T)] > level
        quadrilaterals.append(np.where(leaves[:, None], cells, cells[:, ::-1]))
        crossings.append(points)
    _, numbers, counts = np.unique(np.vstack(quadrilaterals), return_inverse=True, return_counts=True)
    corners = numbers.reshape(-1, 4)

    def sum_at_vertices(vectors: NDArray) -> NDArray[np.float64]:
        return np.column_stack([np.bincount(corners.ravel(), each.repeat(4)) for each in vectors.T])

    vertices = sum_at_vertices(np.vstack(crossings)) / counts[:, None]
    a, b, c, d = vertices[corners.T]
    normals = sum_at_vertices(np.cross(c - a, d - b))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12)
    return Mesh(vertices - 1, normals, corners[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))


def _crossings(values: NDArray, level: float, axis: int) -> tuple[NDArray[np.int_], NDArray[np.float64]]:
    """Find each pair of voxels along `axis` that straddles the level: its first, and the crossing."""
    starts = np.argwhere(np.diff(values > level, axis=axis))
    first, second = (values[tuple(each.T)].astype(float) for each in (starts, starts + _UNIT[axis]))
    return starts, starts + np.outer((level - first) / (second - first), _UNIT[axis])
