"""Each nodule's dated sizes, gathered from the scans that were measured and from the prior's own result."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date

from worker.cad.measurement import growth, resize
from worker.cad.nodule import Change, History, Nodule, Observation, Size, Texture
from worker.cad.volume import Volume
from worker.priors.reported import ReportedNodule, ReportedSize
from worker.priors.selection import SAME_VISIT_DAYS
from worker.priors.tracking import tracking_uid


def observe(
    history: History | None, study_uid: str, day: date | None, days: int | None, category: str | None = None
) -> list[Observation]:
    """Date what one scan shows of a nodule. The list is empty if that scan does not show its place."""
    if not (history and history.change):
        return []
    size = history.before.size if history.before else None
    return [Observation(study_uid, day, days, size, history.change, history.error, category=category)]


def find_reported(nodule: Nodule, reported: Iterable[ReportedNodule]) -> ReportedNodule | None:
    """Find a nodule's counterpart in the prior among those of the prior's own result."""
    return reported_at(nodule.before, reported) if nodule.before else None


def reported_at(nodule: Nodule, reported: Iterable[ReportedNodule]) -> ReportedNodule | None:
    """Find a nodule of the prior among those of the prior's own result."""
    center, reach_mm = nodule.measurements.center_mm, nodule.size.mean_diameter_mm / 2 + 1
    nearest = min(reported, key=lambda each: math.dist(each.center_mm, center), default=None)
    return nearest if nearest and math.dist(nearest.center_mm, center) < reach_mm else None


def as_signed(before: Nodule, reported: Iterable[ReportedNodule], grid: Volume) -> Nodule:
    """Give a nodule of the prior the size and texture that its reader set, if one did."""
    same = reported_at(before, reported)
    if not (same and same.corrected and (size := reported_size(same.corrected))):
        return before
    before = resize.with_size(before, grid, (size.long_axis_mm, same.corrected.short_axis_mm))
    solid_mm = size.solid_long_axis_mm, max(size.solid_short_axis_mm, 0.1)
    before = resize.with_texture(before, grid, size.texture, solid_mm)
    return replace(before, measurements=replace(before.measurements, volume_mm3=size.volume_mm3))


def with_signed_prior(nodule: Nodule, reported: Iterable[ReportedNodule], prior_grid: Volume) -> Nodule:
    """Set a nodule beside the size that a reader gave it in the prior.

    The change was measured between two automatic outlines. It stands only if the reader's size agrees.
    """
    if not (nodule.history and nodule.before):
        return nodule
    if (before := as_signed(nodule.before, reported, prior_grid)) is nodule.before:
        return nodule
    by_size = growth.classify_change(before.size, nodule.size, nodule.history.error)
    change = by_size if by_size is nodule.change else Change.INDETERMINATE
    return replace(nodule, history=replace(nodule.history, change=change, before=before))


def with_tracking(
    nodules: Sequence[Nodule], reported: Sequence[ReportedNodule | None], prior_series_uid: str
) -> list[Nodule]:
    """Give each matched nodule the tracking UID that the prior's result gave it, or would give it."""
    tracked, taken = [], set()
    for nodule, same in zip(nodules, reported, strict=True):
        if nodule.history and nodule.before:
            uid = (same and same.tracking_uid) or tracking_uid(prior_series_uid, nodule.before)
            if uid not in taken:  # one lesion then can be two marks now
                nodule = replace(nodule, history=replace(nodule.history, tracking_uid=uid))
            taken.add(uid)
        tracked.append(nodule)
    return tracked


def recall(
    nodule: Nodule, reported: ReportedNodule, today: date, thickness_mm: float, same_models: bool
) -> list[Observation]:
    """Take over the dated sizes that the prior's own result holds for a nodule.

    Their voxels are not at hand, so doubt at either step, to the prior or since, leaves growth in doubt.
    """
    observations = []
    for entry in reported.history:
        if not entry.study_date:
            continue
        size, change, error = reported_size(entry), Change.NEW, 1.0
        if size:
            error = max(growth.volume_error(size, nodule.size, thickness_mm), entry.error)
            change = growth.classify_change(size, nodule.size, error)
            if change is not Change.STABLE and Change.INDETERMINATE in (entry.change_since, nodule.change):
                change = Change.INDETERMINATE
        days, alike = (today - entry.study_date).days, same_models and entry.same_models
        observations.append(Observation(entry.study_uid, entry.study_date, days, size, change, error, alike))
    return observations


def with_observations(nodule: Nodule, observations: Iterable[Observation], prior_uid: str) -> Nodule:
    """Complete a nodule's history, and state its change over all of it.

    Of two observations of one study, the later in `observations` holds.
    """
    by_study = {each.study_uid: each for each in observations}
    if not (nodule.history and by_study):
        return nodule
    oldest_first = tuple(sorted(by_study.values(), key=lambda each: -(each.days or 0)))
    nearest = min(oldest_first, key=lambda each: ((each.days or 0) < SAME_VISIT_DAYS, each.days or 0))
    prior = by_study.get(prior_uid, nearest)
    if prior.size:  # then a later scan without the nodule has missed it, and must not make it new
        oldest_first = tuple(
            each for each in oldest_first if each.size or (each.days or 0) > (prior.days or 0)
        )
    since = growth.decisive_observation(nodule.size, prior, oldest_first)
    history = replace(nodule.history, change=since.change, observations=oldest_first, since=since)
    return replace(nodule, history=history)


def reported_size(entry: ReportedSize) -> Size | None:
    """Rebuild a size. The short axes come from the means, which the guidelines read, to round only once."""
    if not entry.texture:
        return None
    return Size(
        Texture(entry.texture),
        entry.long_axis_mm,
        2 * entry.mean_diameter_mm - entry.long_axis_mm,
        max(entry.volume_mm3, 1),
        entry.solid_part_mm,
        2 * entry.solid_part_mean_diameter_mm - entry.solid_part_mm,
    )
