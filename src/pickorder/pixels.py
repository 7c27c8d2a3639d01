"""Colour and depth images in any usual form, checked and copied into the form that a frame keeps."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from pickorder.checks import as_array, check_pixels
from pickorder.errors import InputError

_SATURATED = 65535  # some cameras' way to say "no reading"
# Floats that are no reading, rising: that count in metres for each usual unit, the count itself, and infinity.
_NO_READING = (
    *(((_SATURATED - 0.1) * unit_m, (_SATURATED + 0.1) * unit_m) for unit_m in (0.0001, 0.00025, 0.001)),
    (_SATURATED, _SATURATED),
    (float(np.finfo(np.float32).max), np.inf),
)
_BAND_PIXELS = 1 << 17


def as_depth(value: Any) -> np.ndarray:
    """An (H, W) copy, in the unit given."""
    depth = _as_image(value, "depth")
    if depth.ndim == 3 and 1 in (depth.shape[0], depth.shape[2]):
        depth = depth[..., 0] if depth.shape[2] == 1 else depth[0]
    if depth.dtype.itemsize == 1 or (depth.ndim == 3 and depth.shape[2] in (3, 4)):
        raise InputError(
            f"depth is an 8-bit or colour picture ({depth.dtype}, shape {depth.shape}), which holds no distances. "
            "Save the camera's raw depth as a 16-bit PNG, with PIL.Image.fromarray(depth_uint16).save('depth.png') "
            "or pickorder.write_frame. Colour comes first and depth second"
            + (". For a point cloud, use pickorder.from_cloud" if depth.dtype.kind == "f" else "")
        )
    if depth.ndim != 2:
        raise InputError(f"depth must have the shape (H, W); got {depth.shape}")
    check_pixels(depth.shape[1], depth.shape[0], "depth")
    dtype = depth.dtype.newbyteorder("=")
    return np.array(depth, np.float32 if dtype == np.float16 else dtype, order="C")


def has_reading(depth: np.ndarray) -> np.ndarray:
    """(H, W) bool: where the result of `as_depth` is a distance."""
    valid = np.empty(depth.shape, bool)
    for rows in _bands(depth.shape):
        band, out = depth[rows], valid[rows]
        np.greater(band, 0, out=out)
        if depth.dtype.kind != "f":
            out &= band != _SATURATED
            continue
        for low, high in _NO_READING:
            beyond = band >= low
            if not beyond.any():
                break
            out ^= beyond & (band <= high)
    return valid


def as_rgb(value: Any, shape: tuple[int, int]) -> np.ndarray:
    """An (H, W, 3) uint8 copy, for depth of that shape."""
    rgb = _as_image(value, "rgb", convert=("1", "P", "PA", "LA", "CMYK", "YCbCr", "HSV"))
    if rgb.ndim == 2:
        rgb = rgb[..., None]
    elif rgb.ndim == 3 and rgb.shape[0] in (1, 3, 4) and rgb.shape[:2] != shape:
        rgb = rgb.transpose(1, 2, 0)
    if rgb.ndim != 3 or rgb.shape[2] not in (1, 3, 4):
        raise InputError(f"rgb must have the shape (H, W, 3); got {rgb.shape}")
    if rgb.shape[:2] != shape:
        raise InputError(
            f"rgb is {rgb.shape[1]}x{rgb.shape[0]} but depth is {shape[1]}x{shape[0]}. Align depth to colour in the "
            "camera's driver (rs.align, or the aligned_depth_to_color topic); resizing is not alignment"
        )
    rgb, out = rgb[..., :3], np.empty((*shape, 3), np.uint8)
    if rgb.dtype == np.uint8:
        _copy_pixels(rgb, out)
        return out
    low, high = rgb.min(), rgb.max()
    if not 0 <= low <= high <= 255:
        raise InputError(f"rgb must run from 0 to 255, or from 0 to 1 as floats; got {rgb.dtype}, {low} to {high}")
    gain = np.float32(255 if rgb.dtype.kind == "f" and high <= 1.001 else 1)
    for rows in _bands(shape):
        _copy_pixels(np.rint(rgb[rows] * gain).astype(np.uint8), out[rows])
    return out


def _as_image(value: Any, name: str, convert: tuple[str, ...] = ()) -> np.ndarray:
    """An array without a batch axis. `convert` holds the PIL modes whose bytes are not yet RGB."""
    if hasattr(value, "getbands"):  # a PIL image may not have been decoded yet
        check_pixels(value.width, value.height, name)
        try:
            value.load()
        except OSError as error:
            raise InputError(f"{name} cannot be decoded: {error}") from error
        value = value.convert("RGB") if value.mode in convert else value
    image = as_array(value, name)
    return image[0] if image.ndim == 4 and len(image) == 1 else image


def _copy_pixels(source: np.ndarray, out: np.ndarray) -> None:
    """`out[:] = source`, which NumPy does three bytes at a time, and so four times slower, for BGR or RGBA views."""
    channels = source.shape[2]
    if channels == 3 and source.strides[1:] == (3, 1):
        out[:] = source
        return
    for rows in _bands(out.shape):
        for channel in range(3):
            out[rows, :, channel] = source[rows, :, channel % channels]


def _bands(shape: tuple[int, ...]) -> Iterator[slice]:
    """A few rows at a time, so that temporaries stay in the cache."""
    step = max(1, _BAND_PIXELS // shape[1])
    return (slice(top, top + step) for top in range(0, shape[0], step))
