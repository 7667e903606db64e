"""Nodules that are only numbers, alone or followed through several scans."""

import math
from dataclasses import replace

import numpy as np

from worker.cad.measurement.growth import classify_change, volume_error
from worker.cad.nodule import (
    LIKELY,
    Axis,
    Change,
    Characteristics,
    History,
    Location,
    Measurements,
    Nodule,
    Observation,
    Opacity,
    Outline,
    Side,
    Texture,
    Zone,
)
from worker.cad.volume import Volume
from worker.priors.timeline import with_observations

UNSURE = LIKELY - 0.01


def nodule(
    number, mm, confidence=LIKELY, texture=Texture.SOLID, calcified=False, *, solid=None, form=(), lobes=()
):
    """A sphere. With `solid`, which is its solid part's diameter, it is part-solid, or non-solid for 0."""
    if solid is not None:
        texture = Texture.PART_SOLID if solid else Texture.NON_SOLID
    solid_mm = mm if texture is Texture.SOLID else solid or 0
    axis = Axis((0, 0, 0), (mm, 0, 0))
    return Nodule(
        number,
        confidence,
        Outline((0, 0, 0), np.ones((1, 1, 1), bool)),
        Measurements((0, 0, 0), 0, axis, axis, math.pi * mm**3 / 6, 30),
        Location(Side.LEFT, Zone.UPPER, False, lobes),
        Characteristics(
            texture, solid_mm, calcified, {"spiculation": 1.0}, (0, 0, 1, 0, 0), form=tuple(form)
        ),
    )


def opacity(kind):
    return Opacity(kind, Side.LEFT, (0, 0, 0), 60, Volume.upright(np.ones((1, 1, 1)), (0, 0, 0), 4))


def followed(course, gain=None, **of_the_prior):
    """The nodule at the end of `course`, which gives by day its mm, (mm, solid mm), or None if absent."""

    def at(size):
        return nodule(1, size[0], solid=size[1]) if isinstance(size, tuple) else nodule(1, size)

    *earlier, (today, size) = course.items()
    now, observations = at(size), []
    for day, size in earlier:
        then, change, error = size and at(size).size, Change.NEW, 1.0
        if then:
            error = volume_error(then, now.size, 1.0)
            change = classify_change(then, now.size, error, gain)
        observations.append(Observation(f"2.25.{day}", None, today - day, then, change, error))
    if not observations:
        return now
    prior = observations[-1] = replace(observations[-1], **of_the_prior)
    now = replace(now, history=History(prior.change, (0, 0, 0)))
    return with_observations(now, observations, prior.study_uid)
