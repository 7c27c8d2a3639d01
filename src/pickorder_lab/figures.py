"""The paper's four figures, from each method's frame scores, and a reliability plot."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pickorder.errors import InputError
from pickorder.files import write_atomically

from .scoring import Scores, report, summarise

OCCLUSION = {"0-5": 0.05, "5-20": 0.2, "20-40": 0.4, "40-60": 0.6, "60-80": 0.8, "80-100": 1.0}  # upper ends
CLUTTER = {"1-5": 5, "6-10": 10, "11-15": 15, "16+": np.inf}


def draw_figures(scores: Scores, folder: Path) -> None:
    """Write four PNG files. The first method is the one whose predictions are plotted against the truth."""
    pairs = {method: np.vstack([one.visibility for one in frames]) for method, frames in scores.items()}
    styles = {
        method: {"color": f"C{k}", "marker": "osD^v<>"[k % 7], "label": method} for k, method in enumerate(scores)
    }
    first = next(iter(scores))
    with _square(folder / "predicted_against_true.png", "True visibility", "Predicted visibility") as axes:
        truth, predicted = pairs[first].T
        axes.scatter(truth, predicted, s=6, linewidths=0, alpha=np.clip(500 / (len(truth) + 1), 0.03, 0.6))
        axes.set_title(f"{first}: {len(truth):,} objects")

    with _chart(folder / "error_by_occlusion.png", "Hidden share of the object (%)", "Mean absolute error") as axes:
        for method in scores:
            truth, predicted = pairs[method].T
            level = np.searchsorted(list(OCCLUSION.values()), (1 - truth).round(9))
            errors = {k: np.abs(predicted - truth)[level == k] for k in np.unique(level)}
            bars = {k: e.mean() + e.std() / np.sqrt(len(e)) * np.array([0, -1, 1]) for k, e in errors.items()}
            _error_bars(axes, bars, styles[method])
            if method == first:
                _count_ticks(axes, list(OCCLUSION), level)

    with _chart(folder / "acc_top_by_clutter.png", "Objects in the frame", "Acc@top") as axes:
        for number, (method, frames) in enumerate(scores.items()):
            frames = [one for one in frames if one.objects]
            level = np.searchsorted(list(CLUTTER.values()), [one.objects for one in frames])
            rows = {k: [frames[i] for i in np.flatnonzero(level == k)] for k in np.unique(level)}
            aside = 0.04 * (number - (len(scores) - 1) / 2)
            bars = {k + aside: summarise([(f.arrangement, f.figures) for f in rows[k]])["acc_top"] for k in rows}
            _error_bars(axes, bars, styles[method])
        _count_ticks(axes, list(CLUTTER), level)

    result = report(scores)
    with _chart(folder / "accuracy_against_latency.png", "Median time for a frame (ms)", "Acc@top") as axes:
        for method, time_ms in result["latency_ms"].items():
            if acc_top := result["methods"][method].get("acc_top"):
                _error_bars(axes, {time_ms: acc_top}, styles[method])
        axes.set_xscale("log", subs=(2, 5))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("{x:g}")


def draw_reliability(curves: dict[str, np.ndarray], path: Path) -> None:
    with _square(path, "Stated probability", "Share that came true") as axes:
        for name, curve in curves.items():
            axes.plot(*curve[:, :2].T, marker="o", markersize=4, label=f"{name} (n = {curve[:, 2].sum():.0f})")
        axes.legend(frameon=False)


def _error_bars(axes: Axes, bars: dict[Any, Any], style: dict[str, Any]) -> None:
    """`bars` maps x to (mean, low, high)."""
    if bars:
        mean, low, high = np.transpose(list(bars.values()))
        axes.errorbar(list(bars), mean, np.abs([mean - low, high - mean]), markersize=4, elinewidth=0.7, **style)


def _count_ticks(axes: Axes, names: list[str], level: np.ndarray) -> None:
    axes.set_xticks(range(len(names)), [f"{name}\nn = {(level == k).sum()}" for k, name in enumerate(names)])


@contextmanager
def _canvas(path: Path, size: tuple[float, float], xlabel: str, ylabel: str) -> Iterator[Axes]:
    figure, content = Figure(size, layout="constrained"), BytesIO()
    yield figure.add_subplot(xlabel=xlabel, ylabel=ylabel)
    try:
        figure.savefig(content, format=path.suffix[1:] or "png", dpi=110)
    except ValueError as error:
        raise InputError(f"Cannot draw {path}: {error}") from error
    write_atomically(path, content.getvalue())


@contextmanager
def _square(path: Path, xlabel: str, ylabel: str) -> Iterator[Axes]:
    with _canvas(path, (4.6, 4.4), xlabel, ylabel) as axes:
        axes.set(xlim=(0, 1), ylim=(0, 1))
        axes.plot([0, 1], [0, 1], color="0.6", linestyle=":")
        yield axes


@contextmanager
def _chart(path: Path, xlabel: str, ylabel: str) -> Iterator[Axes]:
    with _canvas(path, (7.4, 4.2), xlabel, ylabel) as axes:
        yield axes
        if axes.containers:
            axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
