"""Each method's time for a frame, split into backbone, head and post-processing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from time import perf_counter
from typing import Any

import torch

from pickorder import RGBD
from pickorder.detector import Model
from pickorder_lab.frames import LabelledFrame
from pickorder_lab.rules import pick_order

from .fitting import restore, store
from .heads import AMODAL_HEADS, PAPER
from .methods import COMPACT, OWN_MASKS, Trained, answer, detect, outline, rank_compact, rules_on, visibilities
from .run import Run

STAGES = "backbone", "head", "post-processing"


class _Clock(defaultdict[str, float]):
    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start_s = perf_counter()
        yield
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self[name] += perf_counter() - start_s


def _times_s(trained: Trained, frame: LabelledFrame) -> dict[str, list[float]]:
    clock = _Clock(float)
    with clock.timing("backbone"):
        found = detect(trained.detectors["amodal"], rgbd := RGBD(frame.rgb, frame.depth))
    with clock.timing("masks"):
        found, masks = outline(found, rgbd.shape)
    rules = rules_on(found)
    steps: dict[str, Callable[[], Any]] = {name: partial(rule, frame.depth, masks) for name, rule in rules.items()}
    steps |= {name: partial(answer, trained.heads[name][0], found) for name in (*AMODAL_HEADS, PAPER)}
    steps[OWN_MASKS] = lambda: found.logits
    for name in steps if len(masks) else ():
        with clock.timing(name):
            out = steps[name]()
        with clock.timing(f"after {name}"):
            pick_order(out if name in rules else visibilities(out, found.boxes, rgbd.shape), masks)
    times_s = {name: [clock["backbone"], clock[name], clock["masks"] + clock[f"after {name}"]] for name in steps}

    compact = trained.compact
    with clock.timing("whole"):
        timed = Model(clock.timing("segmenter")(compact.segmenter), clock.timing("head")(compact.head))
        rank_compact(timed, RGBD(frame.rgb, frame.depth))
    networks_s = [clock["segmenter"], clock["head"]]
    return times_s | {COMPACT: [*networks_s, clock["whole"] - sum(networks_s)]}


@torch.no_grad()
def measure_runtime(run: Run, trained: Trained) -> dict[str, Any]:
    """The hardware, and for each frame its arrangement and each method's seconds in the STAGES."""
    path, device = run.folder / "runtime.pt", run.machine.device
    if not path.exists():
        samples = run.test[: run.settings.timed_frames]
        _times_s(trained, samples[0].read())  # to warm up
        cpu = f"{torch.backends.cpu.get_cpu_capability()} CPU, threads: {torch.get_num_threads()}"
        hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else cpu
        frames = [(sample.arrangement, _times_s(trained, sample.read())) for sample in samples]
        store(path, {"hardware": hardware, "frames": frames})
    return dict(restore(path))
