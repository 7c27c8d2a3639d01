"""Every method's score on every test frame."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from tqdm import tqdm

from pickorder import RGBD
from pickorder.nn import VisibilityHead
from pickorder_lab.frames import LabelledFrame
from pickorder_lab.rules import ORDER_ONLY, pick_order
from pickorder_lab.scoring import FrameScore, Scores, overlaps, score_overlaps

from .features import compact_features
from .fitting import restore, store
from .heads import VARIANTS, Learner, Variant
from .methods import (
    COMPACT,
    OWN_MASKS,
    Detections,
    Trained,
    answer,
    detect,
    outline,
    rank_compact,
    rules_on,
    visibilities,
)
from .run import Run
from .uoais import UOAISHeads


def _answer(variant: Variant, learner: Learner, found: Detections) -> torch.Tensor:
    if isinstance(head := learner.head, UOAISHeads):  # its costliest branch, occlusion, changes no score
        return head.masks(found.features)[0]
    if isinstance(head, VisibilityHead) and variant.loss == "pairwise":  # a sigmoid would round the best into ties
        return head.logits(found.features)
    return answer(learner, found)


def _scores(run: Run, trained: Trained, arrangement: str, frame: LabelledFrame) -> Iterator[tuple[str, FrameScore]]:
    """A learned method comes once for each seed."""
    rgbd = RGBD(frame.rgb, frame.depth)
    ranking, compact_masks = rank_compact(trained.compact, rgbd)
    features = compact_features(trained.compact, rgbd, torch.from_numpy(compact_masks)).to(run.machine.device)
    seen = {kind: outline(detect(rcnn, rgbd), rgbd.shape) for kind, rcnn in trained.detectors.items()}
    found, masks = seen["amodal"]
    seen[COMPACT] = found._replace(features=features), compact_masks
    overlaps_px = {kind: overlaps(frame, pair[1]) for kind, pair in seen.items()}

    def score(kind: str, values: np.ndarray, order_only: bool = False) -> FrameScore:
        order = pick_order(values, seen[kind][1])
        return score_overlaps(arrangement, frame, overlaps_px[kind][order], None if order_only else values[order])

    yield COMPACT, score_overlaps(arrangement, frame, overlaps_px[COMPACT], [one.visibility for one in ranking])
    for name, rule in rules_on(found).items():
        yield name, score("amodal", rule(frame.depth, masks), name in ORDER_ONLY)
    yield OWN_MASKS, score("amodal", visibilities(found.logits, found.boxes, rgbd.shape))
    for name, variant in VARIANTS.items():
        found, masks = seen[variant.features]
        for learner in trained.heads[name]:
            answers = _answer(variant, learner, found) if len(masks) else torch.empty(0)
            values = visibilities(answers, found.boxes, rgbd.shape)
            yield name, score(variant.features, values, variant.loss == "pairwise")


@torch.no_grad()
def measure_accuracy(run: Run, trained: Trained) -> Scores:
    """By method, one score a frame: the mean over the seeds, with the first seed's predictions. All in float32."""
    to_do = run.parts_to_do("scores", len(run.test))
    for path, numbers in tqdm(to_do, "scores", unit="part", disable=not run.machine.leads):
        rows = []
        for number, frame in zip(numbers, run.machine.ahead(lambda k: run.test[k].read(), numbers), strict=True):
            by_method = defaultdict(list)
            for name, score in _scores(run, trained, run.test[number].arrangement, frame):
                by_method[name].append(score)
            for name, seeds in by_method.items():
                first = seeds[0]
                figures = {key: np.mean([one.figures[key] for one in seeds], 0).tolist() for key in first.figures}
                rows.append((name, first.arrangement, first.objects, figures, first.visibility.tolist()))
        store(path, rows)
    scores = defaultdict(list)
    for path in run.parts("scores", len(run.test)):
        for name, arrangement, objects, figures, pairs in restore(path):
            scores[name].append(FrameScore(arrangement, objects, figures, np.reshape(pairs, (-1, 2)), None))
    return scores
