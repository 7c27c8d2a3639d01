"""What the speed benchmark times: its parts, their cases, and how many calls each gets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pickorder
from pickorder_lab.sim.generate import Recipe, simulate

from .scene import LARGE, SMALL, Scene, Size
from .timing import LEAST_CALLS_FOR_P99, WARM_UP, Case
from .totes import crowd, heap

MASK_RCNN, USUAL = "Mask R-CNN, 640x480", "`rank_instances`, 640x480"
_MAIN = "from pickorder.cli import main; main()"

Cases = dict[str, Case]


@dataclass(frozen=True)
class Setting:
    scenes: Sequence[Scene]  # to rank
    model: str
    data_sets: Sequence[Path]
    scratch: Path

    def saved(self, size: Size) -> Path:
        """The heap as a frame folder."""
        if not (folder := self.scratch / f"frame{_name(size)}").exists():
            pickorder.write_frame(folder, heap().resized(size).rgbd)
        return folder

    def simulated(self, size: Size, scenes: int) -> Path:
        simulate(folder := self.scratch / f"piles{_name(size)}", scenes, Recipe(0, 1, *size))
        return folder


def _name(size: Size) -> str:
    return "{}x{}".format(*size)


def _totes() -> dict[str, tuple[Scene, Size]]:
    return {_name(SMALL): (heap(), SMALL), _name(LARGE): (heap(), LARGE), "100 objects": (crowd(), SMALL)}


def ranking(setting: Setting) -> Cases:
    calls, source, scenes, model = LEAST_CALLS_FOR_P99, "core_calls:ranking", setting.scenes, setting.model
    sizes = (1280, 720), (1920, 1080), LARGE
    return {
        MASK_RCNN: Case(15, "torch_calls:mask_rcnn", (scenes[0].resized(SMALL).rgbd.rgb,)),
        USUAL: Case(1000, source, (scenes, SMALL, model)),
        **{_name(size): Case(calls, source, (scenes, size, model)) for size in sizes},
        "640x480, with a region": Case(calls, source, (scenes, SMALL, model, (120, 40, 520, 440))),
        "640x480, 100 objects found": Case(calls, source, ([crowd()], SMALL, model)),
        "640x480, 100 masks given": Case(calls, "core_calls:ranking_given", (crowd(), 100, model)),
    }


def commands(setting: Setting) -> Cases:
    small, large = ((_MAIN, "rank", str(setting.saved(size)), "--model", setting.model) for size in (SMALL, LARGE))
    more = "--planner", "suction", "--picture", str(setting.scratch / "order.jpg")
    runs = {
        "`import pickorder`": ("import pickorder",),
        "`pickorder rank`, 640x480": small,
        "`pickorder rank`, 3840x2160": large,
        "`pickorder rank --planner --picture`, 640x480": (*small, *more),
    }
    return {name: Case(5, "core_calls:running", arguments) for name, arguments in runs.items()}


def planning(setting: Setting) -> Cases:
    cases = {
        f"`{planner}`, {name}": Case(20, "core_calls:planning", (*tote, planner))
        for planner in ("antipodal", "suction")
        for name, tote in _totes().items()
    }
    return cases | {f"`check_grasps`, {name}": Case(20, "core_calls:checking", tote) for name, tote in _totes().items()}


def loop(setting: Setting) -> Cases:
    turns = {name: Case(20, "core_calls:turning", (*tote, setting.model)) for name, tote in _totes().items()}
    return {f"one turn of `clear_bin`, {name}": case for name, case in turns.items()}


def drawing(setting: Setting) -> Cases:
    return {f"`ranking.draw()`, {name}": Case(10, "core_calls:drawing", tote) for name, tote in _totes().items()}


def readers(setting: Setting) -> Cases:
    frames = {f"`read_frame`, {_name(size)}": setting.saved(size) for size in (SMALL, LARGE)}
    sets = {f"labelled frame, {_name(size)}": setting.simulated(size, 1) for size in ((320, 240), (1280, 720))}
    sets |= {f"labelled frame of {folder}": folder for folder in setting.data_sets}
    cases = {name: Case(10, "core_calls:reading", (folder,)) for name, folder in frames.items()}
    return cases | {name: Case(20, "lab_calls:reading", (folder,)) for name, folder in sets.items()}


def simulator(setting: Setting) -> Cases:
    return {
        f"one scene of 3 views, {_name(size)}": Case(5, "lab_calls:simulating", (setting.scratch / _name(size), size))
        for size in ((320, 240), SMALL)
    }


def training(setting: Setting) -> Cases:
    folder, steps = setting.simulated((320, 240), 5), 8
    return {
        f"one step, batch of {size}": Case(steps, "torch_calls:training", (folder, size, WARM_UP + steps))
        for size in (2, 10)
    }


PARTS: dict[str, Callable[[Setting], Cases]] = {
    part.__name__: part for part in (ranking, commands, planning, loop, drawing, readers, simulator, training)
}
