"""`pickorder-lab evaluate`: order, visibility, covers and calibration against labelled frames."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import click
import numpy as np
from tqdm import tqdm

import pickorder
from pickorder.definitions import COVER_SHARE
from pickorder.model import load_model
from pickorder.order import ORDERS
from pickorder.report import table

from .datasets import Sample, evaluation_samples, open_dataset
from .figures import draw_figures, draw_reliability
from .frames import UNCOVERED, WHOLE_IOU, LabelledFrame
from .rules import ORDER_ONLY, RULES, pick_order
from .scoring import Fractions, FrameScore, as_text, match, overlaps, report, score_overlaps

Forecasts = dict[str, list[tuple[float, bool]]]  # each probability, with what happened
HEADLINE = "acc_top", "mae", "rho", "matched"


def measure_beliefs(
    ranking: pickorder.Ranking, frame: LabelledFrame, overlaps_px: np.ndarray
) -> tuple[Fractions, Forecasts]:
    """What a model states beyond order and visibility: intervals, covers and probabilities."""
    if not ranking or not frame.area_px.any():
        return {}, {}
    iou, found, true = match(frame, overlaps_px)
    is_whole, is_clear = iou.max(1) >= WHOLE_IOU, frame.visibility[iou.argmax(1)] >= UNCOVERED
    forecasts: Forecasts = {
        "confidence": [(one.confidence, is_whole[one.rank]) for one in ranking],
        "p_clear": [(one.p_clear, is_whole[one.rank] and is_clear[one.rank]) for one in ranking],
    }
    if not (matched := [ranking[k] for k in found]):
        return {}, forecasts

    truth, (low, high) = frame.visibility[true], np.transpose([one.visibility_interval for one in matched])
    figures: Fractions = {
        "interval_holds": (((low <= truth) & (truth <= high)).sum(), len(true)),
        "interval_width": ((high - low).sum(), len(true)),
    }
    hidden = frame.hidden_share[true][:, true]
    said = np.array([[a in b.covered_by for b in matched] for a in matched])
    covers = hidden >= COVER_SHARE
    figures["covers_f1"] = 2 * (said & covers).sum(), covers.sum() + (said & (covers | (hidden == 0))).sum()
    forecasts["cover_probability"] = [
        (b.cover_probability[a], covers[i, j])
        for i, a in enumerate(matched)
        for j, b in enumerate(matched)
        if a in b.cover_probability
    ]
    if frame.rests_on is not None:
        bears = frame.bears[true]
        forecasts["p_liftable"] = [(one.p_liftable, not bear) for one, bear in zip(matched, bears, strict=True)]
    return figures, forecasts


def reliability(forecasts: Sequence[tuple[float, bool]]) -> np.ndarray:
    """Rows of mean probability, frequency and count, for each tenth of the probability range that is used."""
    p, happened = np.array(forecasts, float).T
    bins = np.minimum(p * 10, 9).astype(int)
    return np.array([(p[bins == k].mean(), happened[bins == k].mean(), (bins == k).sum()) for k in np.unique(bins)])


def _rank(frame: LabelledFrame, model: Any, order: str, given_masks: bool) -> tuple[pickorder.Ranking, float]:
    start_s, rgbd = perf_counter(), pickorder.RGBD(frame.rgb, frame.depth, depth_unit_m=0.001)
    try:
        ranking = pickorder.rank_instances(rgbd, frame.labels if given_masks else None, model=model, order=order)
    except pickorder.NoDepthError:
        ranking = pickorder.Ranking(rgbd)
    return ranking, perf_counter() - start_s


def _score_rules(
    arrangement: str, frame: LabelledFrame, masks: np.ndarray, overlaps_px: np.ndarray, masks_s: float
) -> Iterator[tuple[str, FrameScore]]:
    for name, rule in RULES.items():
        start_s, values = perf_counter(), rule(frame.depth, masks)
        order = pick_order(values, masks)
        time_s = masks_s + perf_counter() - start_s
        visibility = None if name in ORDER_ONLY else values[order]
        yield name, score_overlaps(arrangement, frame, overlaps_px[order], visibility, time_s)


def run(
    samples: Sequence[Sample], models: dict[str, Any], orders: Sequence[str], given_masks: bool
) -> tuple[dict[str, list[FrameScore]], Forecasts]:
    """Every model in every order, and the rules on the first model's masks. A model's key starts its methods' names."""
    scores: dict[str, list[FrameScore]] = defaultdict(list)
    forecasts: Forecasts = defaultdict(list)
    for sample in tqdm(samples, unit="frame", disable=None):
        frame = sample.read()
        of_rules: list[tuple[str, FrameScore]] = []
        for name, model in models.items():
            ranking, time_s = _rank(frame, model, orders[0], given_masks)
            masks = np.array([one.mask for one in ranking], bool).reshape(-1, *frame.labels.shape)
            overlaps_px = overlaps(frame, masks)
            for order in dict.fromkeys(orders):  # the others only sort the same instances again
                ordered = list(ranking) if order == orders[0] else ORDERS[order](list(ranking))
                rows, visibility = [one.rank for one in ordered], [one.visibility for one in ordered]
                score = score_overlaps(sample.arrangement, frame, overlaps_px[rows], visibility, time_s)
                scores[name + order].append(score)
            figures, made = measure_beliefs(ranking, frame, overlaps_px)
            scores[name + orders[0]][-1].figures.update(figures)
            for kind, pairs in made.items():
                forecasts[name + kind] += pairs
            masks_s = 0.0 if given_masks else time_s
            of_rules = of_rules or list(_score_rules(sample.arrangement, frame, masks, overlaps_px, masks_s))
        for name, score in of_rules:
            scores[name].append(score)
    return scores, forecasts


def _as_text(result: dict[str, Any]) -> str:
    rows: list[tuple[str, ...]] = [("method", *HEADLINE, "ms")]
    others = []
    for method, figures in result["methods"].items():
        cells = (as_text(figures.get(name)) for name in HEADLINE)
        rows.append((method, *cells, f"{result['latency_ms'][method]:.1f}"))
        if method not in RULES:
            others += [(f"{method}: {name}", as_text(figures[name])) for name in figures if name not in HEADLINE]
    others += [(f"calibration error of {name}", f"{error:.3f}") for name, error in result["calibration_error"].items()]
    counts = "{frames} frames, {instances} instances, {empty_frames} further frames empty".format(**result)
    return "\n\n".join([counts, table(rows), table(others)]).rstrip()


@click.command(context_settings={"show_default": True})
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--model", "models", multiple=True, default=["compact"], help="A model's name or folder. Repeatable.")
@click.option("--order", "orders", multiple=True, default=list(ORDERS), type=click.Choice(list(ORDERS)))
@click.option(
    "--split", type=click.Choice(["train", "test", "all"]), help="[default: the set's own test split, or all]"
)
@click.option("--given-masks", is_flag=True, help="Rank the true masks, to measure the order without the segmenter.")
@click.option("--device", default="cpu", help="Or a torch device, such as cuda.")
@click.option("--figures", type=click.Path(file_okay=False, path_type=Path), help="Save the paper's four figures here.")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Save a reliability plot.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
def command(
    data: Path,
    models: tuple[str, ...],
    orders: tuple[str, ...],
    split: str | None,
    given_masks: bool,
    device: str,
    figures: Path | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Score models and the rule baselines on the data set in DATA. Brackets are 95% intervals over arrangements."""
    loaded = {f"{name} " if len(models) > 1 else "": load_model(name, device) for name in models}
    samples = open_dataset(data, None if split == "all" else split) if split else evaluation_samples(data)
    scores, forecasts = run(samples, loaded, orders, given_masks)
    curves = {name: reliability(pairs) for name, pairs in forecasts.items() if pairs}
    errors = {name: round(np.average(np.abs(c[:, 0] - c[:, 1]), weights=c[:, 2]), 3) for name, c in curves.items()}
    result = {"version": 1, **report(scores), "calibration_error": errors}
    click.echo(json.dumps(result) if as_json else _as_text(result))
    if figures:
        draw_figures(scores, figures)
    if plot:
        draw_reliability(curves, plot)
