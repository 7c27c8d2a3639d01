"""Tables 1 to 3 and the claims, as JSON and as Markdown, and the paper's figures."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from pickorder.files import write_atomically
from pickorder_lab.figures import draw_figures
from pickorder_lab.markdown import markdown
from pickorder_lab.rules import RULES
from pickorder_lab.scoring import Scores, as_text, report

from .claims import CLAIMS, DIGITS, judge
from .heads import ABLATIONS, AMODAL_HEADS, PAPER, VARIANTS
from .methods import COMPACT, DETECTED_BOX, OWN_MASKS, Trained
from .run import Run
from .runtime import STAGES

TABLES_VERSION = 1
METHODS = *RULES, DETECTED_BOX, OWN_MASKS, *AMODAL_HEADS, PAPER, COMPACT
FIGURES = {"mae": "MAE", "rho": "Spearman", "acc_top": "Acc@top", "matched": "Objects found"}


def _label(name: str) -> str:
    return VARIANTS[name].label if name in VARIANTS else name


def tabulate(run: Run, trained: Trained, scores: Scores, runtime: dict[str, Any]) -> dict[str, Any]:
    summary = report(scores)

    def figures(name: str) -> dict[str, Any]:
        return {figure: summary["methods"][name].get(figure) for figure in FIGURES}

    def times_ms(name: str) -> dict[str, float]:
        means_ms = 1000 * np.mean([row[name] for _, row in runtime["frames"]], 0)
        return dict(zip((*STAGES, "total"), np.append(means_ms, means_ms.sum()).round(2).tolist(), strict=True))

    scale = {
        "train_frames": len(run.train),
        "test_frames": summary["frames"],
        "test_instances": summary["instances"],
        "test_arrangements": len({one.arrangement for one in scores[PAPER] if one.objects}),
        "timed_frames": len(runtime["frames"]),
        "hardware": runtime["hardware"],
    }
    parameters = {name: trained.heads[name][0].trained_parameters() for name in ABLATIONS}
    return {
        "format": "pickorder-paper-tables",
        "version": TABLES_VERSION,
        "settings": asdict(run.settings),
        "scale": scale,
        "table1": {name: figures(name) for name in METHODS},
        "table2": {name: {"ms": times_ms(name), "acc_top": figures(name)["acc_top"]} for name in METHODS},
        "table3": {name: {"parameters": parameters[name], **figures(name)} for name in ABLATIONS},
        "claims": [judge(claim, scores, runtime, run.settings) for claim in CLAIMS],
    }


def _table(title: str, heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return f"## {title}\n\n{markdown([heading, *rows])}\n"


def _claim_row(claim: dict[str, Any]) -> list[str]:
    needs = [f"{side} {at:g}" for side, at in zip(("above", "below"), claim["bounds"], strict=True) if at is not None]
    what = f"{FIGURES[claim['figure']]} difference" if claim["figure"] in FIGURES else "time ratio"
    verdict = claim["verdict"] + (f": {claim['why']}" if claim["why"] else "")
    return [claim["text"], f"{what} {' and '.join(needs)}", as_text(claim["measured"], DIGITS), verdict]


def as_markdown(tables: dict[str, Any]) -> str:
    scale = (
        "# The paper's protocol\n\n"
        "Trained on {train_frames} frames at {shape[side_px]} px with {shape[channels]} channels, from {start} "
        "weights. Detector: {steps} steps of {batch_size} frames. Epochs: {epochs:g} for visibility heads, "
        "{amodal_epochs:g} for amodal heads, {tune_epochs:g} for fine-tuning. Seeds: {seeds}, and {costly_seeds} "
        "for amodal, flattened and fine-tuned heads. Tested on {test_frames} frames of {test_arrangements} "
        "arrangements, with {test_instances} objects. Timed on {timed_frames} frames ({hardware}). Brackets are 95% "
        "intervals over arrangements.\n"
    ).format(**tables["settings"] | tables["scale"])
    first = ([_label(name), *(as_text(row[key]) for key in FIGURES)] for name, row in tables["table1"].items())
    second = (
        [_label(name), *(f"{ms:.1f}" for ms in row["ms"].values()), as_text(row["acc_top"])]
        for name, row in tables["table2"].items()
    )
    third = (
        [_label(name), f"{row['parameters']:,}", *(as_text(row[key]) for key in FIGURES)]
        for name, row in tables["table3"].items()
    )
    parts = [
        _table("Table 1: pick order", ["Method", *FIGURES.values()], first),
        _table("Table 2: mean ms for a frame", ["Method", *map(str.capitalize, STAGES), "Total", "Acc@top"], second),
        _table("Table 3: ablations", ["Variant", "Trained parameters", *FIGURES.values()], third),
        _table("Claims", ["Claim", "Needs", "Measured", "Verdict"], map(_claim_row, tables["claims"])),
    ]
    return "\n".join([scale, *parts])


def write_results(run: Run, tables: dict[str, Any], scores: Scores) -> None:
    write_atomically(run.folder / "tables.json", json.dumps(tables, indent=1) + "\n")
    write_atomically(run.folder / "tables.md", as_markdown(tables))
    timed = {
        _label(name): [replace(one, time_s=tables["table2"][name]["ms"]["total"] / 1000) for one in scores[name]]
        for name in (PAPER, *AMODAL_HEADS, OWN_MASKS, COMPACT, "visible area", DETECTED_BOX)
    }
    draw_figures(timed, run.folder / "figures")
