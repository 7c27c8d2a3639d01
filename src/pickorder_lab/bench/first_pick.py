"""The paper's robot experiment, in physics: lift the object that each order puts first."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

import pickorder
from pickorder.definitions import MATCH_IOU
from pickorder.loop.bin import Bin
from pickorder.order import by_visibility
from pickorder_lab.cell.camera import as_frame, labelled, overhead_lens
from pickorder_lab.cell.lift import Hoist
from pickorder_lab.cell.piles import ANY_SHAPE, random_pile
from pickorder_lab.cell.trials import library, report, run_trials, share, trial_options
from pickorder_lab.rules import RULES, pick_order
from pickorder_lab.sim.meshes import pose

SIMPLE = "random", "visible area", "nearest first"
ORDERS = *SIMPLE, "visibility", "default", "true visibility"
CLEAN, DISTURBED, NO_OBJECT = "clean", "disturbed", "no object"


@click.command("first-pick")
@click.option("--piles", default=300, show_default=True, type=click.IntRange(1))
@trial_options
def command(piles: int, seed: int, model: str, objects: Path | None, workers: int, as_json: bool) -> None:
    """Lift each order's first object straight up. It succeeds if no neighbour moves more than 1 cm."""
    trials = run_trials(partial(trial, seed, model, objects), piles, workers)
    rows = [("order", "succeeded (95% interval)", "disturbed or stuck", "matched no object")]
    for order in ORDERS:
        count = [one[order] for one in trials].count
        rows.append((order, share(count(CLEAN), piles), str(count(DISTURBED)), str(count(NO_OBJECT))))
    report(rows, trials, as_json)


def trial(seed: int, model: str, objects: Path | None, index: int) -> dict[str, Any]:
    rng = np.random.default_rng([seed, index, 1])
    pile = random_pile(rng, ANY_SHAPE, library(objects))
    lens = overhead_lens(pile.size_m)
    truth = labelled(rng, pile, lens)
    frame = as_frame(truth.rgb, truth.depth, lens, np.eye(4))
    region = Bin(pickorder.Box(pose((0, 0, pile.size_m[2] / 2)), pile.size_m), 0.02).region(frame)  # as the loop has it
    ranking = pickorder.rank_instances(frame, region=region, model=model)
    if not ranking:
        return dict.fromkeys(ORDERS, NO_OBJECT)
    match = {instance: matching_object(instance, truth.labels) for instance in ranking}
    true_visibility = {one: 0.0 if k is None else truth.visibility[k] for one, k in match.items()}
    shuffled = [ranking[int(k)] for k in rng.permutation(len(ranking))]  # so that no tie follows our order
    masks = np.array([one.mask for one in ranking])
    firsts = (
        *(ranking[int(pick_order(RULES[rule](truth.depth, masks), masks)[0])] for rule in SIMPLE),
        by_visibility(shuffled)[0],
        ranking[0],
        max(shuffled, key=true_visibility.__getitem__),
    )
    hoist, chosen = Hoist(pile), [match[first] for first in firsts]
    outcomes = {k: NO_OBJECT if k is None else CLEAN if hoist.lifts_cleanly(k) else DISTURBED for k in set(chosen)}
    return {order: outcomes[k] for order, k in zip(ORDERS, chosen, strict=True)}


def matching_object(instance: pickorder.Instance, labels: np.ndarray) -> int | None:
    shared_px = np.bincount(labels[instance.window][instance.crop], minlength=2)[1:]
    k = int(shared_px.argmax())
    union_px = instance.area_px + np.count_nonzero(labels == k + 1) - shared_px[k]
    return k if shared_px[k] >= MATCH_IOU * union_px else None
