"""Where the marks of the turnaround chart lie, in percent of its box, so that it fits any width."""

from dataclasses import dataclass

from dicom_node.admin.turnaround import Period, Spread, Turnaround
from dicom_node.admin.words import duration

GRID_STEPS = 4
_ROUND_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)
_STEPS_PER_LABEL = {Period.DAY: 4, Period.WEEK: 4, Period.MONTH: 5}


@dataclass(frozen=True)
class Column:
    """The marks of one step of time."""

    step: Spread
    x: float
    median_y: float
    p95_y: float
    labelled: bool


@dataclass(frozen=True)
class Chart:
    """The columns, and the height and label of each grid line."""

    columns: list[Column]
    grid: list[tuple[float, str]]


def chart(times: Turnaround) -> Chart:
    """Lay out the turnaround chart on a grid of round times."""
    needed = max(step.p95_seconds or 0 for step in times.steps) / GRID_STEPS
    grid_seconds = next((each for each in _ROUND_SECONDS if each >= needed), needed)

    def y(seconds: float | None) -> float:
        return round(100 - 100 * max(seconds or 0, 0) / (GRID_STEPS * grid_seconds), 2)

    count, every = len(times.steps), _STEPS_PER_LABEL[times.period]
    columns = [
        Column(
            step,
            round(100 * (n + 0.5) / count, 2),
            y(step.median_seconds),
            y(step.p95_seconds),
            n % every == 1,
        )
        for n, step in enumerate(times.steps)
    ]
    marks = (n * grid_seconds for n in range(GRID_STEPS + 1))
    return Chart(columns, [(y(seconds), duration(seconds).replace(".0", "")) for seconds in marks])
