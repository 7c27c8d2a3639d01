"""`pickorder-lab paper`."""

from __future__ import annotations

import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import torch

from pickorder import InputError, load_model
from pickorder.detector import Model
from pickorder.nn import VisibilityHead
from pickorder.nn.maskrcnn import MaskRCNN
from pickorder.nn.rcnn import Shape
from pickorder_lab.datasets import open_dataset
from pickorder_lab.frames import Sample, split
from pickorder_lab.machine import this_machine

from .accuracy import measure_accuracy
from .calibration import calibrate
from .detector import trained_detector
from .features import cached, compact_columns, rcnn_columns
from .heads import PAPER, trained_heads
from .methods import Trained
from .run import Run, Settings
from .runtime import measure_runtime
from .tables import as_markdown, tabulate, write_results

NARROW = Shape(channels=16, blocks=(1, 1, 1, 1))
_COUNT, _POSITIVE = click.IntRange(1), click.FloatRange(0, 1e6, min_open=True)


def _draw(data: Path, part: str, most: int | None) -> list[Sample]:
    """In a fixed random order, so that the first of them stand for all."""
    return sorted(open_dataset(data, part), key=lambda sample: zlib.crc32(sample.name.encode()))[:most]


def run_protocol(run: Run) -> dict[str, Any] | None:
    """Do whatever has not been done yet. The leading process returns the tables."""
    compact = load_model(run.settings.compact, str(run.machine.device), torch.get_num_threads())
    if not isinstance(compact, Model):
        raise InputError(f"--compact needs a compact model, but {run.settings.compact} is a Mask R-CNN")
    run.claim_folder()
    detectors = {kind: trained_detector(run, kind == "amodal") for kind in ("amodal", "visible")}
    extract = {kind: partial(rcnn_columns, rcnn, kind == "amodal") for kind, rcnn in detectors.items()}
    caches = {kind: cached(run, kind, run.train, extract[kind], large=kind == "amodal") for kind in detectors}
    caches["compact"] = cached(run, "compact", run.train, partial(compact_columns, compact))
    held_out = cached(run, "calibration", run.calibration, extract["amodal"], large=False)
    trained = Trained(detectors, trained_heads(run, caches, detectors["amodal"]), compact)
    if run.machine.leads and not (run.folder / "model" / "model.json").exists():
        head = trained.heads[PAPER][0].head
        assert isinstance(head, VisibilityHead)
        calibrate(model := MaskRCNN(detectors["amodal"], head), held_out)
        model.save(run.folder / "model")
    scores = measure_accuracy(run, trained)
    if not run.machine.leads:
        return None
    tables = tabulate(run, trained, scores, measure_runtime(run, trained))
    write_results(run, tables, scores)
    return tables


@click.command(context_settings={"show_default": True})
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The run's folder.")
@click.option("--resolution", default=Shape.side_px, type=click.IntRange(32, 2048), help="The network's longer side.")
@click.option("--train-frames", type=click.IntRange(3), help="At most; by default, all.")
@click.option("--test-frames", type=_COUNT, help="At most; by default, all.")
@click.option("--start", default="imagenet", type=click.Choice(["imagenet", "coco", "random"]), help="First weights.")
@click.option("--steps", default=90_000, type=_COUNT, help="For each of the two detectors.")
@click.option("--batch-size", default=8, type=_COUNT, help="Frames in a detector's step, over all processes.")
@click.option("--rate", default=1e-4, type=click.FloatRange(0, 1, min_open=True), help="The detectors' peak rate.")
@click.option("--rois", default=Shape.rois, type=click.IntRange(8), help="Boxes that a detector trains on in a frame.")
@click.option("--epochs", default=30, type=_POSITIVE, help="For the visibility heads.")
@click.option("--amodal-epochs", type=_POSITIVE, help="For the amodal heads; by default, --epochs.")
@click.option("--tune-epochs", type=_POSITIVE, help="For the fine-tuned backbone; by default, --epochs.")
@click.option("--seeds", default=3, type=_COUNT, help="Each head is trained this many times.")
@click.option("--costly-seeds", type=_COUNT, help="For amodal, flattened and fine-tuned heads; by default, --seeds.")
@click.option("--timed-frames", default=200, type=_COUNT, help="Of the test frames, for Table 2.")
@click.option("--compact", default="compact", help="The compact model to compare with: a name or folder.")
@click.option("--narrow", is_flag=True, help="Try the command out on a small network, from random weights.")
def command(
    data: Path,
    out: Path,
    resolution: int,
    train_frames: int | None,
    test_frames: int | None,
    rois: int,
    narrow: bool,
    **options: Any,
) -> None:
    """Run the paper's experiments on the data set in DATA: train Mask R-CNN, the heads and their ablations, and test.

    It writes OUT/tables.md, OUT/tables.json, OUT/figures and OUT/model, which rank_instances(model=...) loads. The
    same command carries on after an interruption.
    """
    options |= {name: options[name] or options["epochs"] for name in ("amodal_epochs", "tune_epochs")}
    options["costly_seeds"] = min(options["costly_seeds"] or options["seeds"], options["seeds"])
    options |= {"start": "random"} if narrow else {}
    settings = Settings(replace(NARROW if narrow else Shape(), side_px=resolution, rois=rois), **options)
    samples, test = _draw(data, "train", train_frames), _draw(data, "test", test_frames)
    calibration = split(samples, "calibration")
    held_out = {sample.arrangement for sample in calibration}
    train = [sample for sample in samples if sample.arrangement not in held_out]
    with this_machine() as machine:
        if settings.batch_size % machine.processes:
            raise InputError(f"--batch-size {settings.batch_size} must be a multiple of {machine.processes} processes")
        tables = run_protocol(Run(out, settings, train, calibration, test, machine))
    if tables:
        click.echo(as_markdown(tables))
        click.echo(f"Saved {out}. Use its model with rank_instances(rgbd, model={str(out / 'model')!r}).")
