"""The JSON in `released/` was written by 0.1.0, whose ledgers hold such records."""

import json
from pathlib import Path

import pytest

from tests.worker.intake.headers import series
from worker.intake.header import ImageHeader
from worker.intake.selection import SeriesSelection, select_series
from worker.intake.stack import Stack


def released(kind):
    return (Path(__file__).parent / "released" / f"{kind.__name__}.json").read_text()


def holds(new, old):
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("kind", [ImageHeader, Stack, SeriesSelection])
def test_a_released_record_opens_whole(kind):
    assert holds(json.loads(kind.from_json(released(kind)).to_json()), json.loads(released(kind)))


def test_a_released_job_still_knows_its_series():
    (stack,) = select_series(series(length=4, acquisition=1)).stacks
    assert (
        stack.fingerprint
        == Stack.from_json(released(Stack)).fingerprint
        == "02503d03ca6b5be1ea3691453e575d2d"
    )
