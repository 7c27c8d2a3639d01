"""The timed calls of the simulator and of the data set readers."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path

from pickorder_lab.datasets import open_dataset
from pickorder_lab.sim.generate import Recipe, write_scene

from .scene import Size
from .timing import Call, timed


def simulating(folder: Path, size: Size) -> Iterator[Call]:
    """One scene: dropping its objects, then rendering and writing its views."""
    folder.mkdir()
    recipe = Recipe(width=size[0], height=size[1])
    for index in itertools.count():
        yield timed(write_scene, folder, recipe, index)


def reading(folder: Path) -> Iterator[Call]:
    for sample in itertools.cycle(open_dataset(folder)):
        yield timed(lambda sample: sample.read().amodal, sample)
