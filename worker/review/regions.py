"""Which voxels a worker needs in order to measure a click."""

import numpy as np
from numpy.typing import NDArray

from worker.cad.volume import Point, Volume, point
from worker.protocol.review import Click, Region, ScanName
from worker.review.record import Record

REACH_MM = 60  # the networks see 48 mm round a place, and an outline may move off the click
_NEAREST_ANCHORS = 8


def regions_for(record: Record, click: Click) -> tuple[Region, ...]:
    """Give the box round a click, and round its place in the prior. There is none outside the images."""
    if not record.scan.volume.holds(click.point_mm):
        return ()
    regions = [_region("current", record.scan.volume, click.point_mm)]
    if record.prior_scan and record.prior_detail:
        place_mm = _roughly_mapped(click.point_mm, *record.prior_detail.anchors_mm)
        regions.append(_region("prior", record.prior_scan.volume, place_mm))
    return tuple(regions)


def _region(scan: ScanName, grid: Volume, center_mm: Point) -> Region:
    corners = grid.to_index(np.add(center_mm, (2 * np.argwhere(np.ones((2, 2, 2))) - 1) * REACH_MM))
    last = np.subtract(grid.voxels.shape, 1)
    low, high = np.floor(corners.min(axis=0)).clip(0, last), np.ceil(corners.max(axis=0)).clip(0, last)
    return Region(scan=scan, corner=low.astype(int).tolist(), shape=(high - low + 1).astype(int).tolist())


def _roughly_mapped(point_mm: Point, here_mm: NDArray, there_mm: NDArray) -> Point:
    """Move a place as the anchors near it move, which is close enough to centre a box on."""
    nearest = np.argsort(np.linalg.norm(here_mm - point_mm, axis=1))[:_NEAREST_ANCHORS]
    return point(point_mm + (there_mm - here_mm)[nearest].mean(axis=0))
