"""Join the series of a study that each hold a part of one scan."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from worker.intake import descriptions
from worker.intake.acquisitions import MIN_EXTENSION_MM, Acquisition, join_in_overlap, split_into_lines
from worker.intake.stack import ImageFrame, depths_mm

_WIDEST_GAP_MM = 30.0  # parts that lie farther apart are scans of different regions
_MAX_PARTS = 64  # of a study, the longest, that are tried
_MAX_JOINS = 8  # each is one more candidate to store, and perhaps to load


@dataclass(frozen=True, eq=False)
class _Part:
    """Images in ascending order, with the heights at which overlapping ones were joined."""

    images: list[ImageFrame]
    seams_mm: tuple[float, ...] = ()

    @classmethod
    def of(cls, images: Sequence[ImageFrame], seams_mm: tuple[float, ...] = ()) -> "_Part":
        return cls([images[k] for k in np.argsort(depths_mm(images))], seams_mm)

    @cached_property
    def depths(self) -> NDArray[np.float64]:
        return depths_mm(self.images)

    @cached_property
    def series(self) -> frozenset[str]:
        return frozenset(image.header.series_uid for image in self.images)

    @cached_property
    def step_mm(self) -> float:
        """The distance between slices that leave nothing out."""
        thickness = self.images[0].frame.thickness_mm or np.inf
        return float(min(thickness, np.median(np.diff(self.depths)) if len(self.depths) > 1 else np.inf))


def join_series(acquisitions: Sequence[Acquisition]) -> list[Acquisition]:
    """Join acquisitions of different series that continue or complete each other.

    Kernels and slice thicknesses are mixed only if no parts that share them can be joined.
    """
    if len({each.images[0].header.series_uid for each in acquisitions}) < 2:
        return []
    parts = sorted((_Part.of(*each) for each in acquisitions), key=lambda part: -len(part.images))
    joins = _joins(parts, _reconstruction) or _joins(parts, _contents)
    longest = sorted(joins, key=lambda part: -len(part.images))[:_MAX_JOINS]
    return [Acquisition(part.images, part.seams_mm) for part in longest]


def _joins(parts: Sequence[_Part], likeness: Callable[[ImageFrame], Hashable]) -> list[_Part]:
    alike = defaultdict(list)
    for part in parts[:_MAX_PARTS]:
        alike[likeness(part.images[0])].append(part)
    groups = (group for group in alike.values() if len(group) > 1)
    return [chain for group in groups for line in _on_one_line(group) for chain in _chains(line)]


def _contents(image: ImageFrame) -> Hashable:
    """Give what two series must share to show the same thing."""
    header, frame, _ = image
    description = header.series_description
    return (
        frame.phase,
        header.energy_kev,
        descriptions.spectral_kind(header, frame),
        descriptions.names_expiration(description),
        descriptions.names_projection(description) and "ORIGINAL" not in frame.image_type,
    )


def _reconstruction(image: ImageFrame) -> Hashable:
    return _contents(image), image.frame.kernel, round(image.frame.thickness_mm or 0, 1)


def _on_one_line(parts: Sequence[_Part]) -> Iterator[list[_Part]]:
    """Group the parts whose pixels lie on one grid in the plane of the slices."""
    for line in split_into_lines([image for part in parts for image in part.images]):
        on_it = set(map(id, line))
        yield [part for part in parts if all(id(image) in on_it for image in part.images)]


def _chains(parts: Sequence[_Part]) -> Iterator[_Part]:
    """Grow a chain upwards from each part that no chain has taken yet.

    A chain of single slices is none: nothing shows that an anonymiser kept their other attributes true.
    """
    ascending = sorted(parts, key=lambda part: (part.depths[0], -len(part.images), min(part.series)))
    taken: set[_Part] = set()
    for index, first in enumerate(ascending):
        if first in taken:
            continue
        chain, links = first, [first]
        # Where two phases are both split, each part goes on with a part that is still free.
        for part in sorted(ascending[index + 1 :], key=lambda part: part in taken):
            if not part.series & chain.series and (longer := _linked(chain, part)):
                chain = longer
                links.append(part)
        taken.update(links)
        if len(chain.images) > len(links) > 1:
            yield chain


def _linked(chain: _Part, part: _Part) -> _Part | None:
    """Add a part that fills gaps in a chain, follows it closely, or overlaps its end."""
    step_mm, seams_mm = min(chain.step_mm, part.step_mm), chain.seams_mm + part.seams_mm
    following = np.searchsorted(chain.depths, part.depths)
    beside = chain.depths[np.clip([following - 1, following], 0, len(chain.depths) - 1)]
    nearest_mm = np.abs(beside - part.depths).min()
    if nearest_mm > _WIDEST_GAP_MM:
        return None
    if nearest_mm > 0.75 * step_mm:
        return _Part.of(chain.images + part.images, seams_mm)
    if (part.depths[[0, -1]] - chain.depths[[0, -1]]).min() < MIN_EXTENSION_MM:
        return None
    images, seam_mm = join_in_overlap(chain.images, part.images)
    return _Part(images, (*seams_mm, seam_mm))
