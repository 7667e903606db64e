"""One mark as a reader has corrected it: its size, texture and lobe, and then its change since the prior."""

from dataclasses import replace
from datetime import timedelta

from worker.cad.measurement import growth, resize
from worker.cad.nodule import Change, Form, History, Lobe, Nodule, Observation, Opacity, OpacityKind, Texture
from worker.cad.volume import Volume
from worker.priors import timeline
from worker.priors.tracking import tracking_uid
from worker.protocol.review import Axes, MarkReview
from worker.review.marks import prior_id, prior_marks, recorded_marks
from worker.review.record import Record

CALLS = ("lymph_node", "fat", "suspicious")
_NODES = (Form.PERIFISSURAL_NODE, Form.JUXTAPLEURAL_NODE)


def corrected_names(said: MarkReview) -> tuple[str, ...]:
    """Name the values that the reader has set in place of the measured ones."""
    values = ((name, value) for name, value in said if name != "verdict" and name not in CALLS)
    return tuple(name for name, value in values if value is not None)


def corrected_nodule(record: Record, nodule: Nodule, said: MarkReview, is_accepted: bool) -> Nodule:
    """Apply a reader's corrections to a mark."""
    corrected = _with_character(_resized(nodule, record.scan.volume, said), said, is_accepted)
    if said.lobe:
        lobe = Lobe(said.lobe)
        corrected = replace(corrected, location=replace(nodule.location, side=lobe.side, lobes=(lobe,)))
    has_new_size = bool(said.size or (said.solid_part and nodule.character.texture is Texture.PART_SOLID))
    return _with_history(record, corrected, said, has_new_size)


def corrected_opacity(opacity: Opacity, said: MarkReview) -> Opacity:
    """Apply a reader's corrections to an opacity."""
    if said.lobe:
        opacity = replace(opacity, side=Lobe(said.lobe).side, lobes=(Lobe(said.lobe),))
    return replace(opacity, kind=OpacityKind(said.kind or opacity.kind))


def _resized(nodule: Nodule, grid: Volume, said: MarkReview) -> Nodule:
    if said.size or said.longest_mm:
        axes_mm = _lengths(said.size) or (nodule.size.long_axis_mm, nodule.size.short_axis_mm)
        nodule = resize.with_size(nodule, grid, axes_mm, said.longest_mm)
    if said.texture or said.solid_part:
        texture = Texture(said.texture or nodule.character.texture)
        nodule = resize.with_texture(nodule, grid, texture, _lengths(said.solid_part))
    return nodule


def _with_character(nodule: Nodule, said: MarkReview, is_accepted: bool) -> Nodule:
    """Set the features. In an accepted nodule, those that would clear it stand only on the reader's word."""
    character = nodule.character
    node = next((form for form in character.form if form in _NODES), None)
    usual_node = Form.JUXTAPLEURAL_NODE if nodule.location.touches_pleura else Form.PERIFISSURAL_NODE
    unless_called = False if is_accepted else None
    stated = {
        Form.SPICULATION: said.spiculated,
        Form.CAVITY: said.cavity,
        Form.FAT: said.fat or unless_called,
        node or usual_node: said.lymph_node or unless_called,
    }
    form = tuple(
        each for each, is_so in stated.items() if is_so or (is_so is None and each in character.form)
    )
    calcified = character.calcified if said.calcified is None else said.calcified
    return replace(nodule, character=replace(character, form=form, calcified=calcified))


def _with_history(record: Record, nodule: Nodule, said: MarkReview, has_new_size: bool) -> Nodule:
    """Judge a nodule's change again. A reader's size or match outranks what the voxels seemed to show."""
    comparison, prior, history = record.analysed.comparison, record.prior_scan, nodule.history
    is_rematched = said.match is not None and said.match != prior_id(record, nodule.before)
    if not (
        comparison and prior and history and (is_rematched or has_new_size or said.prior_size or said.change)
    ):
        return nodule
    if is_rematched:
        history = _matched(record, nodule, history, said.match or "")
    before, prior_uid = history.before, prior.stack.study_uid
    if before and said.prior_size:
        before = resize.with_size(before, prior.volume, (said.prior_size.long_mm, said.prior_size.short_mm))
    thickness_mm = max(record.stack.thickness_mm, prior.stack.thickness_mm)

    def judged(then: Observation) -> Observation:
        if not then.size or not (
            is_rematched or has_new_size or (said.prior_size and then.study_uid == prior_uid)
        ):
            return then
        error = growth.volume_error(then.size, nodule.size, thickness_mm)
        return replace(then, error=error, change=growth.classify_change(then.size, nodule.size, error))

    seen = {each.study_uid: each for each in history.observations}
    if before:
        then = seen.get(
            prior_uid, Observation(prior_uid, comparison.day, comparison.days, None, Change.STABLE)
        )
        seen[prior_uid] = replace(then, size=before.size)
    seen = {study_uid: judged(each) for study_uid, each in seen.items()}
    if before and said.change:
        seen[prior_uid] = replace(seen[prior_uid], change=Change(said.change))
    history = replace(history, before=before, error=seen[prior_uid].error if before else 1.0)
    return timeline.with_observations(replace(nodule, history=history), seen.values(), prior_uid)


def _matched(record: Record, nodule: Nodule, history: History, match: str) -> History:
    """Start the history that a match gives. What was known of the nodule under its old match is dropped."""
    comparison, detail, prior = record.analysed.comparison, record.prior_detail, record.prior_scan
    assert comparison and detail and prior
    if match == "not-compared":
        return History(None, history.place_mm)
    if match == "new":
        absent = Observation(prior.stack.study_uid, comparison.day, comparison.days, None, Change.NEW)
        return History(Change.NEW, history.place_mm, observations=(absent,))
    for other in recorded_marks(record).values():
        if other.history and prior_id(record, other.before) == match:
            return other.history
    return history_from(record, nodule, prior_marks(record)[match])


def history_from(record: Record, nodule: Nodule, before: Nodule) -> History:
    """Match a nodule with one of the prior, and add what the prior's own result knew of it."""
    comparison, detail, prior = record.analysed.comparison, record.prior_detail, record.prior_scan
    assert comparison and detail and prior
    same = timeline.reported_at(before, detail.reported)
    uid = (same and same.tracking_uid) or tracking_uid(prior.stack.series_uid, before)
    before = timeline.as_signed(before, detail.reported, prior.volume)
    history = History(Change.STABLE, before.measurements.center_mm, before, tracking_uid=uid)
    seen = timeline.observe(
        history, prior.stack.study_uid, comparison.day, comparison.days, same.category if same else None
    )
    if same and comparison.day and comparison.days is not None:
        today, findings = comparison.day + timedelta(comparison.days), record.analysed
        same_models = (same.software_version, same.method, same.model_digest) == (
            record.software_version,
            findings.method,
            findings.model_digest,
        )
        seen = timeline.recall(nodule, same, today, prior.stack.thickness_mm, same_models) + seen
    return replace(history, observations=tuple(seen))


def _lengths(axes: Axes | None) -> resize.AxesMm | None:
    return (axes.long_mm, axes.short_mm) if axes else None
