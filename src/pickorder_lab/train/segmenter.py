"""The segmenter's training loop. It runs unchanged on one CPU, on CUDA and under torchrun."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import timm
import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
from tqdm import tqdm

from pickorder.errors import ModelError
from pickorder.files import reading
from pickorder.nn.segmenter import Segmenter
from pickorder_lab.datasets import training_samples
from pickorder_lab.frames import split
from pickorder_lab.machine import ONE_CPU, Machine

from .losses import SegmenterLoss
from .muon import Muon
from .samples import CROP, WHOLE, make_batch

CHECKPOINT_VERSION = 2
SAVE_EVERY = 200
WARM_UP = 60
SETTLING_SHARE = 0.3  # of the steps, at the end, normalise as users will, without the noise of a small batch


def from_imagenet() -> Segmenter:
    segmenter = Segmenter()
    segmenter.load_state_dict(timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict(), strict=False)
    return segmenter


def blend_into(segmenter: Segmenter, ancestor: Segmenter, share: float) -> None:
    """Move the weights towards those that they were trained from, which wins back what a short round forgot."""
    for own, other in zip(segmenter.state_dict().values(), ancestor.state_dict().values(), strict=True):
        if own.is_floating_point():
            own.lerp_(other, share)


class _Batches(IterableDataset[dict[str, torch.Tensor]]):
    """Each step's batch follows from its number and the frames on disk, which a simulator may still be adding to."""

    def __init__(self, folders: Sequence[Path], steps: range, size: int, rank: int) -> None:
        self.folders, self.steps, self.size, self.rank = folders, steps, size, rank

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        worker = get_worker_info()
        for count, step in enumerate(self.steps[worker.id :: worker.num_workers] if worker else self.steps):
            if count % 500 == 0:
                frames = split(training_samples(self.folders), "segmenter")
            rng = np.random.default_rng([step, self.rank])
            # Crops spend the time on objects; whole frames teach what lies around them.
            shape, size = (WHOLE, max(self.size // 2, 1)) if step % 4 == 3 else (CROP, self.size)
            yield make_batch(rng, [frames[k] for k in rng.integers(len(frames), size=size)], shape)


def _optimisers(network: SegmenterLoss, bf16: bool) -> list[torch.optim.Optimizer]:
    """Muon for the inner convolutions, and AdamW for the rest."""
    outputs = {network.segmenter.maps.weight, network.segmenter.embedding.weight}
    inner = {p: p.ndim == 4 and p not in outputs for p in network.parameters() if p.requires_grad}
    return [
        Muon([p for p in inner if inner[p]], torch.bfloat16 if bf16 else torch.float32),
        torch.optim.AdamW([p for p in inner if not inner[p]], weight_decay=0),
    ]


def train_segmenter(
    segmenter: Segmenter,
    folders: Sequence[Path],
    checkpoint: Path,
    steps: int,
    batch_size: int = 10,
    rate: float = 3e-3,
    compiled: bool = False,
    machine: Machine = ONE_CPU,
) -> Segmenter:
    """Train until step `steps`, from `checkpoint` if it exists, and return the running average of the weights."""
    device, rank = machine.device, machine.rank
    for stem in segmenter.conv1, segmenter.bn1:  # its filters suit any picture, and this saves a tenth of the time
        stem.requires_grad_(False)
    network = SegmenterLoss(segmenter).to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    average = AveragedModel(network.segmenter, multi_avg_fn=get_ema_multi_avg_fn(0.97), use_buffers=True)
    optimisers, done = _optimisers(network, machine.has_bfloat16), 0
    stateful = [network, average, *optimisers]
    if checkpoint.exists():
        with reading(checkpoint):
            saved = torch.load(checkpoint, device, weights_only=True)
        if saved.get("version") != CHECKPOINT_VERSION:
            raise ModelError(f"{checkpoint} has format {saved.get('version')}; this reads {CHECKPOINT_VERSION}")
        done = saved["step"]
        for part, state in zip(stateful, saved["states"], strict=True):
            part.load_state_dict(state)
    forward = torch.compile(network, dynamic=False) if compiled else network

    workers = min(12, (os.cpu_count() or 1) // torch.cuda.device_count()) if device.type == "cuda" else 0
    batches = DataLoader(_Batches(folders, range(done, steps), batch_size, rank), None, num_workers=workers)
    progress, recent = tqdm(batches, total=steps, initial=done, unit="step", disable=rank > 0, mininterval=5), []
    for step, batch in enumerate(progress, done + 1):
        if network.training and step > max((1 - SETTLING_SHARE) * steps, WARM_UP):
            machine.average(network.eval().buffers())
        with machine.mixed_precision():
            losses = forward({key: value.to(device) for key, value in batch.items()})
        network.zero_grad()
        terms = torch.stack(list(losses.values()))
        terms.sum().backward()
        machine.average(parameter.grad for parameter in network.parameters())
        nn.utils.clip_grad_norm_(network.parameters(), 5, error_if_nonfinite=True)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min(step / WARM_UP, 1, 0.01 + (1 - step / steps) / 0.6)
            optimiser.step()
        recent.append(terms.detach())
        if step % 4 == 0 or step == steps:
            average.update_parameters(network.segmenter)
        if machine.leads and (step % SAVE_EVERY == 0 or step == steps):
            progress.set_postfix(dict(zip(losses, torch.stack(recent).mean(0).tolist(), strict=True)))
            recent.clear()
            states = [part.state_dict() for part in stateful]
            torch.save({"version": CHECKPOINT_VERSION, "step": step, "states": states}, checkpoint.with_suffix(".new"))
            checkpoint.with_suffix(".new").replace(checkpoint)
    machine.average(average.module.buffers())  # each process has its own batch statistics
    segmenter.load_state_dict(average.module.state_dict())
    return segmenter.cpu().eval()
