"""Someone else's masks, in any usual form, as crops in a canonical order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from pickorder.checks import as_array
from pickorder.errors import InputError

MAX_MASKS = 4096
MAX_MASK_PIXELS = 2_000_000_000  # in all their boxes together: 240 masks that each span a 4K frame

_any = np.bitwise_or.reduce  # at the speed of memory, and up to three times that of `any` or `max`

BoxXYXY = tuple[int, int, int, int]


class Patch(NamedTuple):
    """A mask cut down to its box. `source_id` is its row or label in what the caller gave."""

    box_xyxy: BoxXYXY
    crop: np.ndarray
    area_px: int
    source_id: int


def window(box_xyxy: BoxXYXY) -> tuple[slice, slice]:
    """The slices that cut a box out of an image."""
    x0, y0, x1, y1 = box_xyxy
    return slice(y0, y1), slice(x0, x1)


def bounds(mask: np.ndarray) -> BoxXYXY | None:
    """The box around a mask's pixels, or None if it has none."""
    bits = _bits(mask)
    return _box(bits, _any(bits, 1))


def _bits(values: np.ndarray) -> np.ndarray:
    """The same memory as unsigned integers, which are 0 only where the values are."""
    return values.view(f"u{values.itemsize}") if values.itemsize <= 8 else values != 0


def _box(bits: np.ndarray, in_rows: np.ndarray) -> BoxXYXY | None:
    (ys,) = in_rows.nonzero()
    if not ys.size:
        return None
    y0, y1 = int(ys[0]), int(ys[-1]) + 1
    (xs,) = _any(bits[y0:y1], 0).nonzero()
    return int(xs[0]), y0, int(xs[-1]) + 1, y1


def inner_pixel(box_xyxy: BoxXYXY, crop: np.ndarray) -> tuple[int, int]:
    """The (x, y) that is left last when a mask is peeled from its edge. Unlike the centroid, it is on the mask."""
    step = max(1, min(crop.shape) // 32)
    if not crop[::step, ::step].any():
        step = 1
    core = np.pad(crop[::step, ::step], 1)
    while (inner := core[1:-1, 1:-1] & core[:-2, 1:-1] & core[2:, 1:-1] & core[1:-1, :-2] & core[1:-1, 2:]).any():
        core[1:-1, 1:-1] = inner
    pixels = np.argwhere(core[1:-1, 1:-1])
    row, col = pixels[np.square(pixels - pixels.mean(axis=0)).sum(axis=1).argmin()] * step
    return int(col + box_xyxy[0]), int(row + box_xyxy[1])


def read_masks(masks: Any, shape: tuple[int, int]) -> list[Patch]:
    """Copy the non-empty masks out of an (N, H, W) array, a list of masks or a label image (0 is background).

    They come largest first, in an order that depends only on their pixels, so no result depends on their numbering.
    """
    if not isinstance(masks, Iterator | list | tuple):
        masks = as_array(masks, "masks")
        if masks.ndim == 4 and masks.shape[1] == 1:  # as torchvision gives them
            masks = masks[:, 0]
        if masks.size and (masks.ndim not in (2, 3) or masks.shape[-2:] != shape):
            raise InputError(f"masks must be (N, {shape[0]}, {shape[1]}) or a label image {shape}; got {masks.shape}")
    if isinstance(masks, np.ndarray) and masks.shape == shape:
        patches = _split_labels(masks)
    else:
        patches = _split_rows(list(islice(masks, MAX_MASKS + 1)) if isinstance(masks, Iterator) else masks, shape)
    return sorted(patches, key=lambda patch: paint_order(patch.box_xyxy, patch.crop, patch.area_px))


def paint_order(box_xyxy: BoxXYXY, crop: np.ndarray, area_px: int) -> tuple[int, BoxXYXY, bytes]:
    """The key that puts larger masks first, so that the smaller one, painted later, wins a shared pixel."""
    return -area_px, box_xyxy, np.packbits(crop).tobytes()


def _check_count(count: int) -> None:
    if count > MAX_MASKS:
        raise InputError(f"masks holds {count:,} objects or more; the limit is {MAX_MASKS:,}")


def _check_boxes(boxes: Iterable[BoxXYXY]) -> None:
    if (area_px := sum((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in boxes)) > MAX_MASK_PIXELS:
        raise InputError(f"The masks' boxes cover {area_px:,} pixels together; the limit is {MAX_MASK_PIXELS:,}")


def _split_rows(rows: Any, shape: tuple[int, int]) -> Iterable[Patch]:
    _check_count(len(rows))
    if isinstance(rows, np.ndarray) and rows.size:  # one pass, in whatever order the stack lies in memory
        bits = _bits(rows)
        boxes = list(map(_box, bits, _any(bits, 2)))
    else:
        rows = [as_array(row, f"masks[{k}]") for k, row in enumerate(rows)]
        for k, row in enumerate(rows):
            if row.shape != shape:
                raise InputError(f"masks[{k}] must have the frame's shape {shape}; got {row.shape}")
        boxes = list(map(bounds, rows))
    _check_boxes(filter(None, boxes))
    for source_id, box in enumerate(boxes):
        if box and (patch := _cut(rows[source_id][window(box)], box, source_id)):
            yield patch


def _cut(values: np.ndarray, box: BoxXYXY, source_id: int) -> Patch | None:
    """The patch for the part of one mask that is in its box."""
    if values.dtype == bool:
        return Patch(box, crop := values.copy(), int(np.count_nonzero(crop)), source_id)
    crop = np.not_equal(values, 0, order="C")
    if not (area_px := int(np.count_nonzero(crop))):
        return None
    on = values.flat[crop.argmax()]
    if (values.dtype.kind == "f" and on not in (1, 255)) or np.count_nonzero(values == on) != area_px:
        raise InputError(
            f"masks[{source_id}] holds other values than 0 and 1, or 0 and 255. Pass a label image by itself, as "
            "(H, W); threshold scores: scores > 0.5"
        )
    if values.dtype.kind == "f" and (inner := bounds(crop)):  # -0.0 has a bit set, so the box may be too large
        box = box[0] + inner[0], box[1] + inner[1], box[0] + inner[2], box[1] + inner[3]
        crop = np.ascontiguousarray(crop[window(inner)])
    return Patch(box, crop, area_px, source_id)


def _split_labels(labels: np.ndarray) -> Iterable[Patch]:
    # Runs along the rows are few, so ids of any size cost one pass over the image.
    width = labels.shape[1]
    begins = np.ones(labels.shape, bool)
    np.not_equal(labels[:, 1:], labels[:, :-1], out=begins[:, 1:])
    starts = np.flatnonzero(begins)
    ends = np.append(starts[1:], labels.size)
    values = labels[starts // width, starts % width]
    if values.dtype.kind == "f" and not (np.isfinite(values) & (values == np.rint(values))).all():
        raise InputError("A label image must hold whole numbers. If these are scores, threshold them: scores > 0.5")
    order = np.argsort(values, kind="stable")
    order = order[values[order] > 0]  # clustering tools mark noise with -1
    ids, firsts = np.unique(values[order], return_index=True)
    _check_count(len(ids))
    rows, lefts = np.divmod(starts[order], width)
    rights = lefts + (ends - starts)[order]
    sides = (np.minimum, lefts), (np.minimum, rows), (np.maximum, rights), (np.maximum, rows + 1)
    boxes = list(zip(*(extreme.reduceat(side, firsts).tolist() for extreme, side in sides), strict=True))
    _check_boxes(boxes)
    for label, box in zip(ids, boxes, strict=True):
        crop = labels[window(box)] == label
        yield Patch(box, crop, int(np.count_nonzero(crop)), int(label))
