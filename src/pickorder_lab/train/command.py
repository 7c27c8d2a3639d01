"""`pickorder-lab train`."""

from __future__ import annotations

import os
from pathlib import Path

import click
import torch
from torch import distributed

from pickorder import RGBD
from pickorder.model import onnx_runner
from pickorder.nn.compact import Compact
from pickorder.nn.export import export_segmenter
from pickorder.view import View
from pickorder_lab.datasets import training_samples
from pickorder_lab.frames import STAGES, split

from .head import train_head
from .segmenter import from_imagenet, train_segmenter

RANGE_FRAMES = 48  # that set the 8-bit segmenter's ranges


@click.command()
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The new model's folder.")
@click.option("--start", default="compact", show_default=True, help="A model's name or folder, or 'imagenet'.")
@click.option("--steps", default=2000, show_default=True, type=click.IntRange(0), help="0 trains the head alone.")
@click.option("--batch-size", default=10, show_default=True, type=click.IntRange(1), help="In each process.")
@click.option("--rate", default=1e-3, show_default=True, type=click.FloatRange(0, 1), help="The peak learning rate.")
@click.option("--head-epochs", default=12, show_default=True, type=click.IntRange(1))
@click.option("--head-frames", default=8000, show_default=True, type=click.IntRange(2), help="At most; 0.2 MB each.")
@click.option("--compile", "compiled", is_flag=True, help="Use torch.compile, which needs a C++ compiler.")
def command(
    folders: tuple[Path, ...],
    out: Path,
    start: str,
    steps: int,
    batch_size: int,
    rate: float,
    head_epochs: int,
    head_frames: int,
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
    out.mkdir(parents=True, exist_ok=True)
    if distributed.is_torchelastic_launched():
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    train_segmenter(network.segmenter, folders, out / "checkpoint.pt", steps, batch_size, rate, compiled)
    if distributed.is_initialized():
        leads = distributed.get_rank() == 0
        distributed.destroy_process_group()
        if not leads:  # the head takes minutes on one core
            return
    held_out = stages["calibration"][: head_frames // 4 + 1]
    network.round_for_storage()
    examples = (sample.read() for sample in stages["head"][:: len(stages["head"]) // RANGE_FRAMES + 1])
    graph = export_segmenter(network.segmenter, (View(RGBD(frame.rgb, frame.depth)).inputs() for frame in examples))
    # The head learns from the 8-bit segmenter, as users will run it.
    segmenter = onnx_runner(graph, torch.get_num_threads())
    head_stage = [*stages["head"], *reversed(stages["segmenter"])][:head_frames]
    train_head(network.head, segmenter, head_stage, held_out, head_epochs)
    network.save(out, graph)
    click.echo(f"Saved {out}. Use it with rank_instances(rgbd, model={str(out)!r}).")
