"""The timed calls of the plain install. This module imports nothing beyond it, so each runs as in a user's program."""

from __future__ import annotations

import itertools
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import pickorder
from pickorder.region import Region

from .scene import SMALL, Scene, Size
from .timing import Call, timed


def masks_of(
    scene: Scene, model: str, masks: np.ndarray | None = None, region: Region | None = None
) -> list[np.ndarray]:
    """From arrays to every full-size mask."""
    return [one.mask for one in pickorder.rank_instances(scene.frame(), masks, region, model)]


def ranking(scenes: Sequence[Scene], size: Size, model: str, region: Region | None = None) -> Iterator[Call]:
    for scene in itertools.cycle([scene.resized(size) for scene in scenes]):
        yield timed(masks_of, scene, model, None, region)


def ranking_given(scene: Scene, count: int, model: str) -> Iterator[Call]:
    masks = scene.labels == np.arange(1, count + 1)[:, None, None]
    while True:
        yield timed(masks_of, scene, model, masks)


def planning(scene: Scene, size: Size, planner: str) -> Iterator[Call]:
    """On each object in turn, since the time depends on the object, and which is first depends on the model."""

    def grasps(ranked: pickorder.Ranking, target: pickorder.Instance) -> Sequence[pickorder.Grasp]:
        return pickorder.plan_grasps(ranked, planner, targets=[target], allow_covered=True).grasps

    for turn, ranked in enumerate(_rankings(scene, size)):
        yield timed(grasps, ranked, _by_label(ranked)[turn % len(ranked)])


def checking(scene: Scene, size: Size) -> Iterator[Call]:
    """The same grasps at any size: all that the antipodal planner proposes on the object that has most."""
    planner = pickorder.load_planner("antipodal")
    proposed = [list(planner.plan(one.rgbd, one)) for one in _by_label(next(_rankings(scene, SMALL)))[:10]]
    most = int(np.argmax([len(grasps) for grasps in proposed]))
    for ranked in _rankings(scene, size):
        yield timed(pickorder.check_grasps, _by_label(ranked)[most], proposed[most], "robotiq_2f85")


def drawing(scene: Scene, size: Size) -> Iterator[Call]:
    for ranked in _rankings(scene, size):
        yield timed(ranked.draw)[0], len(ranked)


def _rankings(scene: Scene, size: Size) -> Iterator[pickorder.Ranking]:
    """Of the true masks, on a new frame each time, so that no call gains by what another cached."""
    scene = scene.resized(size)
    while True:
        yield pickorder.rank_instances(scene.frame(), scene.labels)


def _by_label(ranked: pickorder.Ranking) -> list[pickorder.Instance]:
    return sorted(ranked, key=lambda one: one.source_id or 0)


class _InstantCell:
    """A camera and a robot that take no time. Two frames alternate, because the loop refuses a repeated one."""

    def __init__(self, scene: Scene) -> None:
        old = scene.rgbd
        self._scenes = itertools.cycle([scene, Scene(scene.frame(depth=old.depth + old.valid))])

    def capture(self) -> pickorder.RGBD:
        return next(self._scenes).frame()

    def look(self) -> None: ...
    def refusal(self, pick: pickorder.Pick) -> None: ...
    def stop(self) -> None: ...

    def pick(self, pick: pickorder.Pick) -> pickorder.Outcome:
        return pickorder.Outcome.PICKED


def turning(scene: Scene, size: Size, model: str) -> Iterator[Call]:
    assert scene.bin
    cell, rank = _InstantCell(scene.resized(size)), partial(pickorder.rank_instances, model=model)
    run = pickorder.clear_bin(cell, cell, region=scene.bin, rank=rank, max_attempts=sys.maxsize)
    start_s = time.perf_counter()
    for attempt in run:
        yield time.perf_counter() - start_s, len(attempt.ranking)
        start_s = time.perf_counter()
    raise pickorder.PickOrderError(f"The loop found nothing to pick in the benchmark's tote: {run.stop}")


def reading(folder: Path) -> Iterator[Call]:
    while True:
        yield timed(pickorder.read_frame, folder)


def running(code: str, *arguments: str) -> Iterator[Call]:
    """A new Python, from start to exit."""
    while True:
        yield timed(subprocess.run, [sys.executable, "-c", code, *arguments], check=True, stdout=subprocess.DEVNULL)
