"""The one training loop, which carries on after an interruption, and the files that it keeps."""

from __future__ import annotations

import io
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from pickorder.errors import ModelError
from pickorder.files import reading, write_atomically

SAVE_EVERY_S = 120.0
LARGEST_GRADIENT = 1.0


def store(path: Path, content: Any) -> None:
    """A file that exists is whole. Its version is the run's, in run.json."""
    torch.save(content, buffer := io.BytesIO())
    write_atomically(path, buffer.getvalue())


def restore(path: Path) -> Any:
    with reading(path):
        return torch.load(path, "cpu", weights_only=True, mmap=True)


def batches(groups: np.ndarray, size: int, steps: range, seed: int) -> Iterator[np.ndarray]:
    """Each step's rows. Every epoch shuffles the groups anew, and keeps the rows of one group together."""
    for step in steps:
        epoch, number = divmod(step, math.ceil(len(groups) / size))
        if not number or step == steps.start:
            order = np.random.default_rng([seed, epoch]).permutation(groups.max() + 1)[groups].argsort(kind="stable")
        yield order[number * size : (number + 1) * size]


def rate_share(step: int, steps: int, falls: bool = True) -> float:
    """Of the peak learning rate. It rises at first and, if it `falls`, reaches 0 over the last third."""
    return min((step + 1) / min(steps / 10, 500), 1, 3 * (1 - step / steps) if falls else 1)


def fit(
    network: nn.Module,
    optimiser: torch.optim.Optimizer,
    losses: Callable[[range], Iterator[Tensor]],
    steps: int,
    path: Path,
    clip: bool = False,
    writes: bool = True,
) -> None:
    """Train for `steps` and store the weights at `path`. `losses` yields the loss of each step that is left."""
    checkpoint, done = path.with_suffix(".checkpoint"), 0
    if checkpoint.exists():
        saved = restore(checkpoint)
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
        torch.set_rng_state(saved["random"].clone())
        done = saved["step"]
    network.train()
    progress = tqdm(losses(range(done, steps)), path.stem, steps, initial=done, disable=not writes, mininterval=5)
    saved_s, total = time.monotonic(), torch.zeros(())
    for step, loss in enumerate(progress, done + 1):
        optimiser.zero_grad()
        loss.backward()
        if clip:
            nn.utils.clip_grad_norm_(network.parameters(), LARGEST_GRADIENT)
        optimiser.step()
        total = total + loss.detach()
        if step == steps or time.monotonic() - saved_s >= SAVE_EVERY_S:
            if not total.isfinite():
                raise ModelError(f"Training {path.stem} diverged between steps {done} and {step}")
            progress.set_postfix(loss=total.item() / (step - done), refresh=False)
            if writes and step < steps:
                states = {"network": network.state_dict(), "optimiser": optimiser.state_dict()}
                store(checkpoint, states | {"random": torch.get_rng_state(), "step": step})
            saved_s, total, done = time.monotonic(), torch.zeros(()), step
    network.eval()
    if writes:
        store(path, network.state_dict())
        checkpoint.unlink(missing_ok=True)
