"""The head's training on the frozen segmenter's features, and its calibration on further frames."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from scipy import optimize, special
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm

from pickorder import RGBD
from pickorder.definitions import COVER_SHARE, MATCH_IOU
from pickorder.detector import Assessment, Model
from pickorder.nn.head import Head
from pickorder.order import prospect
from pickorder.pooling import GIVEN, OBJECTS, PIECES, Graph
from pickorder.tally import tally
from pickorder.view import GRID_AREA_PX, View
from pickorder_lab.frames import UNCOVERED, WHOLE_IOU, LabelledFrame, Sample, as_sample
from pickorder_lab.machine import Machine

from .samples import varied

COVERAGE = 0.9
VARIED_SHARE = 0.5
LEAST_TO_CALIBRATE = 50


class Example(NamedTuple):
    """A graph with its truth. Columns are in the order of the head's outputs; a weight of 0 means unknown."""

    graph: Graph
    kind: int
    node_truth: np.ndarray  # (N + 1, 5): visibility, object, whole, uncovered, liftable
    node_weight: np.ndarray
    pair_truth: np.ndarray  # (E, 2): same, covered
    pair_weight: np.ndarray


def _example(found: Assessment, kind: int, frame: LabelledFrame, true_labels: np.ndarray) -> Example:
    regions, objects = len(found.area_px), len(frame.amodal) + 1
    shared = np.bincount((found.labels * objects + true_labels).ravel(), minlength=regions * objects)
    shared = shared.reshape(regions, objects)
    parts = shared / np.maximum(shared.sum(1, keepdims=True), 1)
    iou = shared / np.maximum(shared.sum(1, keepdims=True) + shared.sum(0) - shared, 1)
    parts[0] = iou[0] = iou[:, 0] = 0
    owner, best = iou.argmax(1), iou.max(1)
    exists, matched, whole = found.area_px > 0, best >= MATCH_IOU, best >= WHOLE_IOU
    visibility = np.append(0, frame.visibility)[owner]
    has_contacts = frame.rests_on is not None
    liftable = np.append(0, ~frame.bears)[owner]
    size = np.sqrt(found.area_px).clip(0, 20) / 20
    node_truth = [visibility, parts[:, 1:].sum(1), whole, visibility >= UNCOVERED, liftable]
    final = 0.2 if kind == PIECES else 1.0  # the other answers about pieces are never shown to anyone
    node_weight = [final * matched, size * (kind != GIVEN), final * exists, final * whole]
    node_weight.append(final * matched * has_contacts)

    a, b = found.graph.ends
    covered = np.pad(frame.hidden_share, (1, 0))[owner[b], owner[a]] >= COVER_SHARE
    pair_truth = [(parts[a, 1:] * parts[b, 1:]).sum(1), covered]
    pair_weight = [np.minimum(size[a], size[b]) * (kind != GIVEN), final * (exists[a] & exists[b])]
    columns = (np.array(c, np.float32).T for c in (node_truth, node_weight, pair_truth, pair_weight))
    return Example(found.graph, kind, *columns)


def _as_users_give(rng: Generator, labels: np.ndarray) -> np.ndarray:
    """True masks with other segmenters' faults: gaps, a shift, missed objects, and now and then two as one."""
    if rng.random() < 0.3:
        kernel = np.ones((rng.integers(2, 4),) * 2, np.uint8)
        labels = labels * (cv2.morphologyEx(labels.astype(np.uint16), cv2.MORPH_GRADIENT, kernel) == 0)
    if rng.random() < 0.15:
        labels = np.roll(labels, rng.integers(-1, 2, 2), (0, 1))
    numbers = np.arange(labels.max() + 1)
    if rng.random() < 0.15:
        numbers[1:] = np.where(rng.random(len(numbers) - 1) < 0.2, rng.choice(numbers) * rng.integers(2), numbers[1:])
    return numbers[labels].astype(np.int32)


def collect(model: Model, paths: Sequence[Path | Sample], joined: bool, varied_share: float = 0.0) -> list[Example]:
    """Examples from the segmenter's pieces, from the true masks and, once the head can join pieces, from its objects."""
    examples = []
    for number, path in enumerate(tqdm(paths, unit="frame", mininterval=5)):
        frame, rng = as_sample(path).read(), np.random.default_rng(number)
        if rng.random() < varied_share:
            frame = varied(rng, frame)
        height, width = frame.labels.shape
        # A region or given masks make the model zoom in.
        middle = (width // 4, height // 4, 3 * width // 4, 3 * height // 4)
        rgbd, whole = RGBD(frame.rgb, frame.depth), rng.random() >= 0.15
        # A large frame has the detail to be zoomed as users' frames are.
        close = model.close_view(rgbd) if whole and height * width > 2 * GRID_AREA_PX else None
        view = close or View(rgbd, None if whole else middle)
        evidence, true_labels = model.look(view.inputs()), view.sample(frame.labels).astype(np.int32)
        rounds = list(islice(model.rounds(evidence), 2 if joined else 1))
        given = _as_users_give(rng, true_labels)
        found = {GIVEN: model.judge(given, tally(evidence, given, len(frame.amodal)), GIVEN)}
        found |= dict(zip((PIECES, OBJECTS), rounds, strict=False))
        examples += [_example(assessment, kind, frame, true_labels) for kind, assessment in found.items()]
    return examples


def _stack(examples: Sequence[Example]) -> tuple[list[Tensor], list[Tensor]]:
    """Many graphs as one, and its four arrays of truth."""
    nodes, pairs, ends, reverse, share = zip(*(example.graph for example in examples), strict=True)
    first_node, first_pair = (np.cumsum([0, *map(len, part[:-1])]) for part in (nodes, pairs))
    ends_after = np.hstack([part + first for part, first in zip(ends, first_node, strict=True)])
    reverse_after = np.hstack([part + first for part, first in zip(reverse, first_pair, strict=True)])
    graph = [np.vstack(nodes), np.vstack(pairs), ends_after, reverse_after, np.hstack(share)]
    truth = [np.vstack(part) for part in zip(*(example[2:] for example in examples), strict=True)]
    return list(map(torch.from_numpy, graph)), list(map(torch.from_numpy, truth))


def _loss(head: Head, examples: Sequence[Example]) -> Tensor:
    graph, (node_truth, node_weight, pair_truth, pair_weight) = _stack(examples)
    visibility, margins, node_logits, pair_logits = head.raw(*graph)
    truth, tail = node_truth[:, 0], (1 - COVERAGE) / 2
    beyond = (truth - visibility.detach())[:, None] * torch.tensor([-1, 1]) - margins
    pinball = torch.maximum((1 - tail) * beyond, -tail * beyond).sum(1)
    # A third of objects are over 99% visible. L1 hardly sees which are quite free, but the order depends on it.
    misplaced = (prospect(visibility) - (prospect(truth) + 2 * truth + (truth == 1)) / 2).square()
    errors = 8 * ((visibility - truth).abs() + pinball) + 2.75 * misplaced
    of_nodes = F.binary_cross_entropy_with_logits(node_logits, node_truth[:, 1:], reduction="none")
    of_pairs = F.binary_cross_entropy_with_logits(pair_logits, pair_truth, reduction="none")
    node_losses = (torch.column_stack([errors, 0.5 * of_nodes]) * node_weight).sum(0) / (node_weight.sum(0) + 1)
    return node_losses.sum() + 1.5 * ((of_pairs * pair_weight).sum(0) / (pair_weight.sum(0) + 1)).sum()


def fit(head: Head, examples: Sequence[Example], epochs: int, rate: float, machine: Machine) -> None:
    size = np.clip(48 // machine.processes, 1, 24)  # or many processes would leave too few steps
    rng, batches = np.random.default_rng(0), max(len(examples) // int(size), 1)
    optimiser = torch.optim.AdamW(head.train().parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, epochs * batches + 20, pct_start=0.1)
    for _ in (progress := tqdm(range(epochs), unit="epoch", disable=not machine.leads)):
        losses = []
        for batch in np.array_split(rng.permutation(len(examples)), batches):
            optimiser.zero_grad()
            loss = _loss(head, [examples[k] for k in batch])
            loss.backward()
            machine.average(parameter.grad for parameter in head.parameters())
            optimiser.step()
            schedule.step()
            losses.append(loss.item())
        progress.set_postfix(loss=np.mean(losses))
    machine.average(head.eval().buffers())


def _platt(logits: np.ndarray, truth: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The slope and offset that make logits match frequencies, held near (1, 0) when the data are few."""

    def cost(line: np.ndarray) -> float:
        z = line[0] * logits + line[1]
        return float(weight @ (-special.log_expit(-z) - truth * z) + np.square(line - (1, 0)).sum())

    return np.asarray(optimize.minimize(cost, [1.0, 0.0], method="Nelder-Mead").x)


@torch.no_grad()
def calibrate(head: Head, examples: Sequence[Example]) -> None:
    """Fit the probabilities and the interval's width to what the model finds in frames that it has not seen."""
    graph, truth = _stack([example for example in examples if example.kind == OBJECTS])
    visibility, margins, node_logits, pair_logits = (out.double().numpy() for out in head.raw(*graph))
    node_truth, node_weight, pair_truth, pair_weight = (part.numpy() for part in truth)
    for line, *columns in (
        (head.node_calibration, node_logits, node_truth[:, 1:], node_weight[:, 1:]),
        (head.pair_calibration, pair_logits, pair_truth, pair_weight),
    ):
        line.copy_(torch.tensor(np.transpose([_platt(*c) for c in zip(*(c.T for c in columns), strict=True)])))
    error = node_truth[:, 0] - visibility
    needed = np.maximum(-error / margins[:, 0], error / margins[:, 1])[node_weight[:, 0] > 0]
    if len(needed) >= LEAST_TO_CALIBRATE:
        head.widening.fill_(np.quantile(needed, COVERAGE, method="higher"))
    else:  # so few cannot show that a narrower interval holds
        head.widening.fill_(needed.max(initial=1.0))
        tqdm.write(f"Only {len(needed)} objects to calibrate on, so the intervals are left wide: give more frames.")


def train_head(
    head: Head, model: Model, paths: Sequence[Path | Sample], epochs: int, rate: float, machine: Machine
) -> None:
    """Two rounds, because the head must learn to join pieces before it can be shown the objects that result."""
    # Equal shares, so that all processes take the same number of steps.
    paths = [paths[k % len(paths)] for k in range(machine.rank, len(paths) + machine.rank, machine.processes)]
    first = len(paths) // 8 + 1
    examples = collect(model, paths[:first], False, VARIED_SHARE)
    fit(head, examples, epochs // 2 + 1, rate, machine)
    examples += collect(model, paths[first:], True, VARIED_SHARE)
    fit(head, examples, epochs, rate, machine)
