"""What the physics benchmarks share: their options, running seeded trials on several cores, and intervals."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click
from scipy.stats import binomtest
from tqdm import tqdm

from pickorder.report import table
from pickorder_lab.sim.library import load_library
from pickorder_lab.sim.meshes import Body
from pickorder_lab.sim.workers import map_on

T = TypeVar("T")

_GRIPPERS = "suction", "fingers"


def trial_options(command: Callable[..., None]) -> Callable[..., None]:
    folder = click.Path(exists=True, file_okay=False, path_type=Path)
    for option in (
        click.option("--json", "as_json", is_flag=True, help="Print every trial as JSON instead of a table."),
        click.option("--workers", default=1, show_default=True, type=click.IntRange(1), help="Processes to use."),
        click.option("--objects", type=folder, help="A folder of meshes to use in place of the procedural shapes."),
        click.option("--model", default="compact", show_default=True, help="A model's name or folder."),
        click.option("--seed", default=0, show_default=True, type=click.IntRange(0), help="Each gives other piles."),
    ):
        command = option(command)
    return command


def loop_options(command: Callable[..., None]) -> Callable[..., None]:
    """`trial_options`, and those of the benchmarks that run the whole loop."""
    command, either = trial_options(command), click.Choice(_GRIPPERS)
    for option in (
        click.option("--thin", is_flag=True, help="Drop the size range's least thickness."),
        click.option("--take-covered", is_flag=True, help="As a last resort, pull objects out from under others."),
        click.option("--gripper", "grippers", multiple=True, default=_GRIPPERS, type=either, help="By default, both."),
    ):
        command = option(command)
    return command


def library(objects: Path | None) -> Sequence[Body]:
    return load_library(objects) if objects else ()


def run_trials(trial: Callable[[int], T], count: int, workers: int) -> list[T]:
    return list(tqdm(map_on(workers, trial, range(count)), total=count, unit="pile", disable=None))


def share(count: int, total: int) -> str:
    """With Wilson's 95% interval."""
    if not total:
        return "0 of 0"
    low, high = binomtest(int(count), int(total)).proportion_ci(method="wilson")
    return f"{count} of {total}, {count / total:.1%} ({low:.1%} to {high:.1%})"


def tally(names: Iterable[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(names).most_common()) or "none"


def report(rows: Sequence[Sequence[str]], trials: Sequence[dict[str, Any]], as_json: bool) -> None:
    click.echo(json.dumps(trials, indent=2) if as_json else table(rows))
