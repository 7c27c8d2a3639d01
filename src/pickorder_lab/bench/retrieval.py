"""Digging a covered object out of a pile in the simulated cell."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.random import Generator
from scipy import ndimage

import pickorder
from pickorder.definitions import COVER_SHARE
from pickorder.errors import InputError
from pickorder_lab.cell import rig
from pickorder_lab.cell.camera import labelled, overhead_lens
from pickorder_lab.cell.piles import Pile
from pickorder_lab.cell.trials import library, loop_options, report, run_trials, share, tally
from pickorder_lab.frames import LabelledFrame

TARGET_VISIBILITY = 0.3, 0.9  # enough to be pointed at, and plainly covered


@click.command("retrieval")
@click.option("--piles", default=30, show_default=True, type=click.IntRange(1))
@loop_options
def command(grippers: tuple[str, ...], piles: int, workers: int, as_json: bool, **settings: Any) -> None:
    """Retrieve a covered object, named by a pixel, and count the others that were taken out on the way."""
    rows, trials = [], []
    for gripper in grippers:
        results = run_trials(partial(trial, gripper, **settings), piles, workers)
        retrieved = [one for one in results if one["retrieved"]]
        rows += [
            (gripper, "retrieved", share(len(retrieved), piles)),
            ("", "not retrieved", tally(one["stop"] for one in results if not one["retrieved"])),
        ]
        if retrieved:
            removed, minimum = np.array([(one["removed"], one["minimum"]) for one in retrieved]).T
            means = {"removals": removed, "true minimum": minimum, "excess": (removed - minimum).clip(0)}
            rows += [("", f"mean {name}", f"{counts.mean():.2f}") for name, counts in means.items()]
        trials += results
    report(rows, trials, as_json)


def trial(
    gripper: str, index: int, *, take_covered: bool, thin: bool, seed: int, model: str, objects: Path | None
) -> dict[str, Any]:
    rng, cell = np.random.default_rng([seed, index, 3]), rig.standard_cell(gripper)
    for _ in range(50):
        setup = rig.random_setup(rng, cell, library(objects), thin)
        truth = labelled(rng, setup.pile, overhead_lens(setup.pile.size_m))
        in_range = (truth.visibility >= TARGET_VISIBILITY[0]) & (truth.visibility <= TARGET_VISIBILITY[1])
        if len(covered := np.flatnonzero(in_range & (truth.hidden_share >= COVER_SHARE).any(0))):
            break
    else:
        raise InputError("These objects do not cover each other, so there is nothing to retrieve")
    target = int(rng.choice(covered))
    minimum = true_minimum(rng, setup.pile, truth, target)
    y, x = ndimage.maximum_position(ndimage.distance_transform_edt(truth.labels == target + 1))
    simulation = rig.in_process(rng, cell, setup)
    run = simulation.clear_bin(
        target=(x, y), rank=partial(pickorder.rank_instances, model=model), take_covered=take_covered
    )
    attempts, delivered = len(list(run)), simulation.snapshot().delivered
    assert run.stop
    claimed = run.stop.reason == "retrieved"
    return {
        "gripper": gripper,
        "target": setup.pile.objects[target].name,
        "retrieved": bool(claimed and delivered[target]),
        "removed": int(np.delete(delivered, target).sum()),
        "minimum": minimum,
        "attempts": attempts,
        "stop": "wrong object" if claimed and not delivered[target] else str(run.stop.reason),
        "message": run.stop.message,
    }


def true_minimum(rng: Generator, pile: Pile, truth: LabelledFrame, target: int) -> int:
    """How many objects cover the target, or cover one that does. Taking one away can show another under it."""
    lens, count = overhead_lens(pile.size_m), len(pile.objects)
    while True:
        covers, above = truth.hidden_share >= COVER_SHARE, np.arange(len(pile.objects)) == target
        for _ in pile.objects:
            above |= covers[:, above].any(1)
        above[target] = False
        if not above.any():
            return count - len(pile.objects)
        kept, target = np.flatnonzero(~above).tolist(), target - int(above[:target].sum())
        pile = replace(pile, objects=[pile.objects[k] for k in kept], T_world_objects=pile.T_world_objects[kept])
        truth = labelled(rng, pile, lens)
