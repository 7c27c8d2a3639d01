"""`rank_instances`: from a frame to its objects in pick order."""

from __future__ import annotations

import os
from typing import Any

from pickorder.definitions import COVER_PROBABILITY
from pickorder.detector import Assessment, Detector
from pickorder.errors import InputError, NoDepthError
from pickorder.frame import RGBD
from pickorder.instance import Instance
from pickorder.masks import bounds, read_masks
from pickorder.model import load_model
from pickorder.order import ORDERS
from pickorder.plugins import load_segmenter
from pickorder.ranking import Ranking
from pickorder.region import Region, region_mask, seen_share

LEAST_DEPTH_SHARE = 0.02  # of the region, to rank at all
LEAST_DEPTH_SHARE_IF_EMPTY = 0.25  # and to call it empty


def rank_instances(
    rgbd: RGBD,
    masks: Any = None,
    region: Region | None = None,
    model: str | os.PathLike[str] | Detector = "compact",
    order: str = "default",
) -> Ranking:
    """Find the objects in a frame and put them in pick order.

    Args:
        rgbd: The frame. Neither its intrinsics nor its depth unit affects the result, unless `region` is a `Box`.
        masks: Objects to rank in place of the model's own: (N, H, W), a list of masks, a label image, a segmenter
            plugin's name, or a function of the frame that returns one of these.
        region: A pixel box (x0, y0, x1, y1), a mask or a 3D `Box`. Objects that lie mostly inside it are ranked, whole.
        model: A shipped model's name, a model folder, or the result of `load_model`.
        order: "default", or "visibility" for a plain sort that ignores covers and doubts.

    Raises:
        NoDepthError: The region has too little depth to tell what is in it.
    """
    if not isinstance(rgbd, RGBD):
        raise InputError(f"rgbd must be a pickorder.RGBD(rgb, depth); got {type(rgbd).__name__}")
    if not isinstance(order, str) or order not in ORDERS:
        raise InputError(f"order must be {' or '.join(map(repr, ORDERS))}; got {order!r:.60}")
    model = model if isinstance(model, Detector) else load_model(model)
    inside = None if region is None else region_mask(rgbd, region)
    depth_share = seen_share(rgbd, region, inside)
    if depth_share is None:
        _require_depth(float(rgbd.valid.mean()), LEAST_DEPTH_SHARE)
        return Ranking(rgbd, reason="the region holds no pixel of the frame")
    _require_depth(depth_share, LEAST_DEPTH_SHARE)

    if masks is None:
        instances, found = model.find(rgbd, None if inside is None else bounds(inside))
    else:
        given = load_segmenter(masks)(rgbd) if isinstance(masks, str) or callable(masks) else masks
        if not (patches := read_masks(given, rgbd.shape)):
            return Ranking(rgbd, blind_share=1 - depth_share, reason="the masks hold no object")
        found = model.assess(rgbd, patches)
        instances = {k: Instance(rgbd, p.box_xyxy, p.crop, source_id=p.source_id) for k, p in enumerate(patches, 1)}

    reason = "every object lies outside the region" if instances else None
    labels_found = set(instances)
    if inside is not None:
        instances = {k: one for k, one in instances.items() if inside[one.window][one.crop].mean() >= 0.5}
    if not instances and masks is None:
        _require_depth(depth_share, LEAST_DEPTH_SHARE_IF_EMPTY)
        if not reason and depth_share < 0.99:
            reason = f"no object found, but {1 - depth_share:.0%} of the region has no depth"
    _fill_in(instances, found, outside=labels_found - instances.keys())
    return Ranking(rgbd, ORDERS[order](list(instances.values())), blind_share=1 - depth_share, reason=reason)


def _require_depth(share: float, least: float) -> None:
    if share < least:
        raise NoDepthError(
            f"Cannot see: only {share:.1%} of the view into the region has depth. Check that nothing is in the way "
            "and that the bin is within the camera's range"
        )


def _fill_in(instances: dict[int, Instance], found: Assessment, outside: set[int]) -> None:
    """Copy the head's answers to the instances, which are keyed by label."""
    verdict = found.verdict
    for label, instance in instances.items():
        if not found.area_px[label]:  # a given mask that is a speck, or that other masks duplicate
            instance.visibility = instance.confidence = instance.p_clear = instance.p_liftable = 0.0
            continue
        instance.visibility = float(verdict.visibility[label])
        instance.visibility_interval = float(verdict.low[label]), float(verdict.high[label])
        instance.confidence = float(verdict.p_whole[label])
        instance.p_clear = instance.confidence * float(verdict.p_uncovered[label])
        instance.p_liftable = float(verdict.p_liftable[label])
    for a, b, p in zip(*found.graph.ends.tolist(), verdict.p_covered.tolist(), strict=True):
        if a not in instances or p < 0.01:
            continue
        if b in instances:
            instances[a].cover_probability[instances[b]] = p
            if p >= COVER_PROBABILITY:
                instances[a].covered_by.append(instances[b])
        elif b in outside and p >= COVER_PROBABILITY:
            instances[a].covered_from_outside = True
