"""`pickorder-lab train`."""

from __future__ import annotations

from pathlib import Path

import click
import torch

from pickorder import RGBD
from pickorder.detector import Model
from pickorder.model import onnx_runner
from pickorder.nn.compact import Compact, torch_runner
from pickorder.nn.export import export_segmenter
from pickorder.view import View
from pickorder_lab.datasets import training_samples
from pickorder_lab.frames import STAGES, split
from pickorder_lab.machine import this_machine

from .head import calibrate, collect, train_head
from .segmenter import blend_into, from_imagenet, train_segmenter

RANGE_FRAMES = 48  # that set the 8-bit segmenter's ranges


@click.command()
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The new model's folder.")
@click.option("--start", default="compact", show_default=True, help="A model's name or folder, or 'imagenet'.")
@click.option("--steps", default=2000, show_default=True, type=click.IntRange(0), help="0 trains the head alone.")
@click.option("--batch-size", default=10, show_default=True, type=click.IntRange(1), help="In each process.")
@click.option("--rate", default=1e-3, show_default=True, type=click.FloatRange(0, 1), help="The peak learning rate.")
@click.option("--head-epochs", default=12, show_default=True, type=click.IntRange(1))
@click.option("--head-rate", default=4e-3, show_default=True, type=click.FloatRange(0, 1, min_open=True))
@click.option("--head-frames", default=8000, show_default=True, type=click.IntRange(2), help="At most; 0.2 MB each.")
@click.option("--blend", type=(str, click.FloatRange(0, 1)), metavar="MODEL SHARE", help="Average in its segmenter.")
@click.option("--compile", "compiled", is_flag=True, help="Use torch.compile, which needs a C++ compiler.")
def command(
    folders: tuple[Path, ...],
    out: Path,
    start: str,
    steps: int,
    batch_size: int,
    rate: float,
    head_epochs: int,
    head_rate: float,
    head_frames: int,
    blend: tuple[str, float] | None,
    compiled: bool,
) -> None:
    """Train the segmenter on the frames in FOLDERS, freeze it, train the head, calibrate, and write a model.

    A folder holds the simulator's output or a published data set, whose evaluation split is left alone.
    The same command carries on from OUT/checkpoint.pt after an interruption.
    """
    frames = training_samples(folders)
    stages = {stage: split(frames, stage) for stage in STAGES}
    torch.manual_seed(0)
    network = Compact(from_imagenet()) if start == "imagenet" else Compact.load(start)
    other = (Compact.load(blend[0]).segmenter, blend[1]) if blend else None
    out.mkdir(parents=True, exist_ok=True)
    with this_machine() as machine:
        stages = machine.leaders(stages)  # a simulator may have added frames between two processes' listings
        train_segmenter(network.segmenter, folders, out / "checkpoint.pt", steps, batch_size, rate, compiled, machine)
        if other:
            blend_into(network.segmenter, *other)
        network.round_for_storage()
        examples = (sample.read() for sample in stages["head"][:: len(stages["head"]) // RANGE_FRAMES + 1])
        graph = export_segmenter(network.segmenter, (View(RGBD(one.rgb, one.depth)).inputs() for one in examples))
        # The head learns from the 8-bit segmenter, as users will run it.
        model = Model(onnx_runner(graph, torch.get_num_threads()), torch_runner(network.head))
        head_stage = (2 * [*stages["head"], *reversed(stages["segmenter"])])[:head_frames]
        train_head(network.head, model, head_stage, head_epochs, head_rate, machine)
    if machine.leads:
        calibrate(network.head, collect(model, stages["calibration"][: head_frames // 4 + 1], joined=True))
        network.save(out, graph)
        click.echo(f"Saved {out}. Use it with rank_instances(rgbd, model={str(out)!r}).")
