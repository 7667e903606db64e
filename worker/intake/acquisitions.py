"""Take a series apart into acquisitions: runs of slices that were scanned together, so one volume each."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from worker.intake.stack import MIN_SLICES, ImageFrame, axes, depths_mm, grid_indices

_SAME_DEPTH_MM = 0.06  # a copy's position may have been rounded to one decimal
_SAME_LINE_MM = 0.5  # in-plane offset that rounding of positions can explain
_SAME_COSINE = 0.002  # moves the far corner of a 500 mm image by 1 mm
_WIDEST_GAP_MM = 300.0  # longer than a lung: the two sides are different parts of the body
_FEW_REPEATS = 3  # stray copies; more is a second acquisition

MIN_EXTENSION_MM = 5.0  # an acquisition that reaches no farther than this past another adds nothing

Images = list[ImageFrame]


class Acquisition(NamedTuple):
    """Images at distinct positions. `seams_mm` are the heights at which overlapping ones were joined."""

    images: Images
    seams_mm: tuple[float, ...] = ()


def split_into_acquisitions(images: Sequence[ImageFrame]) -> list[Acquisition]:
    """Group the images of one series by acquisition, and offer those that overlap as a joined one too."""
    acquisitions: list[Acquisition] = []
    for aligned in split_into_lines(images):
        parts = _split(
            aligned,
            _split_by_acquisition,
            _split_by_image_type,
            _split_by_direction,
            _split_by_numbering,
            _split_by_distance,
            _split_by_repeat,
        )
        acquisitions += map(Acquisition, parts)
        alike = defaultdict(list)
        for part in (part for part in parts if len(part) > 1):
            frame = part[0].frame
            alike[frame.phase, frame.kernel, frame.image_type].append(part)
        acquisitions += (joined for group in alike.values() for joined in _join_overlapping(group))
    return acquisitions


def split_into_lines(images: Sequence[ImageFrame]) -> list[Images]:
    """Group images that have the same matrix and plane, and whose corners lie on one line."""
    return _split(sorted(images, key=_instance_order), _split_by_plane, _split_by_origin)


def join_in_overlap(lower: Images, upper: Images) -> tuple[Images, float]:
    """Join two ascending runs in the middle of their overlap. Returns the images and the seam's height."""
    below, above = depths_mm(lower), depths_mm(upper)
    last = max(int(np.count_nonzero(below <= (above[0] + below[-1]) / 2)), 1) - 1
    step = (above[-1] - above[0]) / max(len(above) - 1, 1)
    first = int(np.count_nonzero(above <= below[last] + 0.45 * step))
    return lower[: last + 1] + upper[first:], lower[last].frame.position_mm[2]


def _split(images: Images, *splits: Callable[[Images], list[Images]]) -> list[Images]:
    parts = [images]
    for split in splits:
        parts = [part for whole in parts for part in (split(whole) if len(whole) > 1 else [whole])]
    return parts


def _instance_order(image: ImageFrame) -> tuple[int, str, int]:
    return image.header.instance_number or 0, image.header.sop_uid, image.frame.number


def _grouped(images: Iterable[ImageFrame], key: Callable[[ImageFrame], Any]) -> list[Images]:
    groups = defaultdict(list)
    for image in images:
        groups[key(image)].append(image)
    return [groups[k] for k in sorted(groups)]


def _clustered(images: Images, values: Iterable[float], gap: float) -> list[Images]:
    """Split wherever the sorted values leave more than `gap`, as rounding would split near-equals."""
    array = np.fromiter(values, float)
    ordered = np.sort(array)
    labels = iter(np.searchsorted(ordered[1:][np.diff(ordered) > gap], array, side="right"))
    return _grouped(images, lambda _: next(labels))


def _split_by_plane(images: Images) -> list[Images]:
    def plane(image: ImageFrame) -> tuple[float, ...]:
        return image.header.rows, image.header.columns, *image.frame.orientation, *image.frame.spacing_mm

    parts = [images]
    for axis in range(len(plane(images[0]))):
        parts = [p for part in parts for p in _clustered(part, (plane(i)[axis] for i in part), _SAME_COSINE)]
    return parts


def _split_by_origin(images: Images) -> list[Images]:
    """Split by the line on which the images' corners lie, which a tilted gantry slants."""
    positions = np.array([image.frame.position_mm for image in images])
    *in_plane, depths = axes(images[0].frame.orientation) @ positions.T
    across, down = (np.round(_off_line(side, depths) / (2 * _SAME_LINE_MM)) for side in in_plane)
    lines = zip(across, down, strict=True)
    return _grouped(images, lambda _: next(lines))


def _off_line(side: NDArray[np.float64], depths: NDArray[np.float64]) -> NDArray[np.float64]:
    """Measure each image's distance from the line that most of them follow."""
    order = np.argsort(depths, kind="stable")
    slopes = [0.0]
    # Distant pairs see the slope through rounding; neighbours see it past a jump of the table.
    for apart in (len(order) // 2, 1):
        run, rise = (values[order[apart:]] - values[order[:-apart]] for values in (side, depths))
        if (distinct := rise > _SAME_DEPTH_MM).any():
            slopes.append(float(np.median(run[distinct] / rise[distinct])))
    trials = [side - slope * depths for slope in slopes]
    offsets = [trial - np.sort(trial)[len(trial) // 2] for trial in trials]
    return min(offsets, key=lambda offset: (np.abs(offset) > _SAME_LINE_MM).sum())


def _split_by_acquisition(images: Images) -> list[Images]:
    def acquisition(image: ImageFrame) -> tuple[int, str, int, float]:
        frame = image.frame
        return frame.phase or 0, frame.kernel, frame.acquisition or 0, round(frame.thickness_mm or 0, 1)

    parts = _grouped(images, acquisition)
    # A slice that merely lacks one of these attributes still belongs in its slot.
    strays = sum(map(len, parts)) - max(map(len, parts))
    return [images] if strays <= _FEW_REPEATS and _is_evenly_spaced(images) else _join_adjacent(parts)


def _split_by_image_type(images: Images) -> list[Images]:
    """Split off reference images and compressed copies.

    Only an uneven series is split, as a PACS may retype part of an even one.
    """
    if _is_evenly_spaced(images):
        return [images]
    return _join_adjacent(_grouped(images, lambda image: (image.header.lossy, image.frame.image_type)))


def _split_by_direction(images: Images) -> list[Images]:
    """Split consecutively numbered acquisitions where the table turns round or jumps back."""
    images = sorted(images, key=_instance_order)
    runs, direction = [[images[0]]], 0.0
    for image, step in zip(images[1:], np.diff(depths_mm(images)), strict=True):
        if abs(step) < _SAME_DEPTH_MM or step * direction < 0:
            runs.append([image])
            direction = 0.0
        else:
            runs[-1].append(image)
            direction = step
    numbered = len({(i.header.instance_number, i.frame.number) for i in images}) == len(images)
    return _join_adjacent(runs) if numbered and min(map(len, runs)) >= MIN_SLICES else [images]


def _split_by_numbering(images: Images) -> list[Images]:
    """Split acquisitions that each count from 1. Within one, number and position advance in step."""
    depths = depths_mm(images)
    numbers = np.array([(image.header.instance_number or 0) + image.frame.number for image in images])
    steps = np.diff(np.sort(depths))
    if len(set(numbers)) in (1, len(images)) or steps.max() < _SAME_DEPTH_MM:
        return [images]
    for step in np.quantile(steps[steps >= _SAME_DEPTH_MM], 0.75) * np.array([1, -1]):
        parts = _clustered(images, depths / step - numbers, 0.3)
        if len(parts) > 1 and min(map(len, parts)) >= MIN_SLICES:
            return _join_adjacent(parts)
    return [images]


def _split_by_distance(images: Images) -> list[Images]:
    return _clustered(images, depths_mm(images), _WIDEST_GAP_MM)


def _split_by_repeat(images: Images) -> list[Images]:
    """Keep one image at each position: the one whose number fits those of the next position.

    A few whose numbers fit worse are strays. The rest become its copies, and the pixels must agree.
    """
    places = _clustered(images, depths_mm(images), _SAME_DEPTH_MM)
    if not (repeats := len(images) - len(places)):
        return [images]
    kept, strays = [], []
    for k, place in enumerate(places):
        beside = _instance_order(places[k - 1 if k else -len(places) + 1][0])[0]
        best, *rest = sorted(place, key=lambda image: abs(abs(_instance_order(image)[0] - beside) - 1))
        copies = []
        for image in rest:
            if repeats > _FEW_REPEATS or image.header.instance_number == best.header.instance_number:
                copies.append(image)
            else:
                strays.append([image])
        kept.append(best._replace(copies=tuple(copies)))
    return [kept, *strays]


def _is_evenly_spaced(images: Images) -> bool:
    """Tell whether the images lie on an even grid, with none between its slots."""
    depths = np.sort(depths_mm(images))
    steps = np.diff(depths)
    return steps.min() > max(_SAME_DEPTH_MM, 0.75 * np.median(steps)) and grid_indices(depths) is not None


def _join_adjacent(parts: list[Images]) -> list[Images]:
    """Join each part to those before it unless they overlap: step-and-shoot scans number every table stop."""
    normal = axes(parts[0][0].frame.orientation)[2]
    chains: list[Images] = []
    seams: list[Images] = []
    low = high = 0.0
    for part in parts:
        depths = np.array([image.frame.position_mm for image in part]) @ normal
        inside = (depths > low - _SAME_DEPTH_MM) & (depths < high + _SAME_DEPTH_MM)
        beside = depths.min() > high - _SAME_DEPTH_MM or depths.max() < low + _SAME_DEPTH_MM
        if chains and beside and not inside.all():
            chains[-1] += [image for image, shared in zip(part, inside, strict=True) if not shared]
            seams += [[image] for image, shared in zip(part, inside, strict=True) if shared]
            low, high = min(low, depths.min()), max(high, depths.max())
        else:
            chains.append(list(part))
            low, high = depths.min(), depths.max()
    return chains + seams


def _join_overlapping(parts: list[Images]) -> Iterator[Acquisition]:
    """Chain acquisitions that each reach past the last, and change over in the middle of each overlap."""
    if len(parts) < 2:
        return
    normal = axes(parts[0][0].frame.orientation)[2]

    def depth(image: ImageFrame) -> float:
        return float(normal @ image.frame.position_mm)

    ascending = sorted((sorted(part, key=depth) for part in parts), key=lambda p: (depth(p[0]), -len(p)))
    chain, seams, last_start = ascending[0], [], depth(ascending[0][0])
    for part in ascending[1:]:
        start, end, reach = depth(part[0]), depth(part[-1]), depth(chain[-1])
        if end < reach + MIN_EXTENSION_MM:
            continue
        step = (end - start) / (len(part) - 1)
        if last_start + MIN_EXTENSION_MM < start < reach + step / 2:
            chain, seam = join_in_overlap(chain, part)
            seams.append(seam)
        elif start > reach or not seams:
            if seams:
                yield Acquisition(chain, tuple(seams))
            chain, seams = part, []
        else:  # the last link again, but longer: it takes over where that one ends
            seams.append(chain[-1].frame.position_mm[2])
            chain += [image for image in part if depth(image) > reach + 0.45 * step]
        last_start = start
    if seams:
        yield Acquisition(chain, tuple(seams))
