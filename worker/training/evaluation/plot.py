"""The FROC plot."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from worker.training.evaluation.froc import RATES, Curve


def plot_froc(curves: dict[str, Curve], title: str, path: Path, ticks: Sequence[float] = RATES) -> None:
    """Bands are drawn for up to two curves; more would hide each other."""
    banded = len(curves) <= 2
    figure = Figure((7 if banded else 9, 4.5), dpi=110, layout="constrained")
    axes = figure.subplots()
    rates = np.geomspace(ticks[0], ticks[-1], 121)
    lowest = min(curve.sensitivity()[0] for curve in curves.values())
    for name, curve in curves.items():
        (line,) = axes.plot(
            rates, curve.sensitivity(rates), label=f"{name}, CPM {curve.cpm:.3f}", linewidth=2
        )
        if banded:
            low, high = np.percentile(curve.resampled(rates), [2.5, 97.5], axis=0)
            axes.fill_between(rates, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.set(xscale="log", xlim=(ticks[0], ticks[-1]), ylim=(0.5 if lowest >= 0.5 else 0, 1))
    axes.set(xlabel="False marks per scan", ylabel="Sensitivity" + banded * ", with 95 % bootstrap band")
    axes.set_xticks(ticks, [f"{rate:g}" for rate in ticks])
    axes.set_title(title, fontsize=10)
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right" if banded else (1.02, 0))
    figure.savefig(path)
