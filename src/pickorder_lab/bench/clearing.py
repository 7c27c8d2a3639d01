"""Emptying bins in the simulated cell."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

import pickorder
from pickorder_lab.cell import rig
from pickorder_lab.cell.trials import library, loop_options, report, run_trials, share, tally


@click.command("clearing")
@click.option("--bins", default=20, show_default=True, type=click.IntRange(1))
@loop_options
def command(grippers: tuple[str, ...], bins: int, workers: int, as_json: bool, **settings: Any) -> None:
    """Empty bins of 10 to 14 objects. An attempt succeeds if the physics has an object go down the chute."""
    rows, trials = [], []
    for gripper in grippers:
        results = run_trials(partial(trial, gripper, **settings), bins, workers)
        outcomes = [outcome for one in results for outcome in one["outcomes"]]
        failures = [outcome for outcome in outcomes if outcome != "delivered"]
        left, total = [name for one in results for name in one["left"]], sum(one["objects"] for one in results)
        rows += [
            (gripper, "objects cleared", share(total - len(left), total)),
            ("", "attempts that succeed", share(len(outcomes) - len(failures), len(outcomes))),
            ("", "failed attempts", tally(failures)),
            ("", "objects not cleared", tally(left)),
            ("", "runs ended", tally(one["stop"] for one in results)),
        ]
        trials += results
    report(rows, trials, as_json)


def trial(
    gripper: str, index: int, *, take_covered: bool, thin: bool, seed: int, model: str, objects: Path | None
) -> dict[str, Any]:
    rng, cell = np.random.default_rng([seed, index, 2]), rig.standard_cell(gripper)
    simulation = rig.in_process(rng, cell, rig.random_setup(rng, cell, library(objects), thin))
    bodies, outcomes, count = simulation.setup.pile.objects, [], 0
    run = simulation.clear_bin(rank=partial(pickorder.rank_instances, model=model), take_covered=take_covered)
    for attempt in run:
        before, count = count, simulation.snapshot().delivered.sum()
        outcomes.append("delivered" if count > before else str(attempt.outcome).replace("picked", "lost unnoticed"))
    assert run.stop
    return {
        "gripper": gripper,
        "objects": len(bodies),
        "left": [body.name for body, out in zip(bodies, simulation.snapshot().delivered, strict=True) if not out],
        "outcomes": outcomes,
        "stop": str(run.stop.reason),
        "message": run.stop.message,
    }
