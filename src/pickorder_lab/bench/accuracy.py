"""`pickorder-lab bench accuracy`: `evaluate`'s scores and figures for each way to run a ranking."""

from __future__ import annotations

import json
from pathlib import Path

import click

import pickorder
from pickorder.model_folder import find_model
from pickorder_lab import evaluate
from pickorder_lab.datasets import evaluation_samples
from pickorder_lab.figures import draw_figures
from pickorder_lab.markdown import markdown
from pickorder_lab.rules import RULES
from pickorder_lab.scoring import Scores, report

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--model", "models", multiple=True, help="A further model's folder. Repeatable.")
@click.option("--figures", type=_FOLDER, help="Save accuracy_against_latency.png and `evaluate`'s other figures here.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
def command(data: Path, models: tuple[str, ...], figures: Path | None, as_json: bool) -> None:
    """Accuracy against time on the data set in DATA, for the default model, further models and the rules."""
    runs = {  # one after another, and these first, because a further model may load torch
        "compact, 2 threads": ("compact", 2, False),
        "compact, 1 thread": ("compact", 1, False),
        "compact, true masks given": ("compact", 2, True),
    }
    for model in models:
        name = find_model(model).name
        runs[model if name in runs else name] = model, 2, False
    samples, scores = evaluation_samples(data), {}
    rules: Scores = {}
    for name, (model, threads, given_masks) in runs.items():
        made, _ = evaluate.run(samples, {"": pickorder.load_model(model, threads=threads)}, ["default"], given_masks)
        scores[name] = made["default"]
        rules = rules or {rule: made[rule] for rule in RULES}
    result = report({**scores, **rules})
    rows = [("Method", "Acc@top (95% interval)", "Median ms")]
    for name, found in result["methods"].items():
        acc_top = "{:.3f} ({:.3f} to {:.3f})".format(*found["acc_top"]) if "acc_top" in found else ""
        rows.append((name, acc_top, f"{result['latency_ms'][name]:.1f}"))
    click.echo(json.dumps({"version": 1, **result}) if as_json else markdown(rows))
    if figures:
        draw_figures({**scores, **rules}, figures)
