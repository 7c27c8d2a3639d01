"""What real RGB-D cameras do to a perfect view."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.random import Generator
from scipy import ndimage

from pickorder.view import MAX_ZOOM

from .render import View
from .shapes import log_uniform
from .textures import smooth_noise

REFERENCE_WIDTH = 320  # sizes in pixels below are for an image this wide
ZOOMED_SHARE = 0.5  # of frames have coarser defects, as the model meets them when it zooms in


def sense(rng: Generator, view: View, harsh: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """uint8 colour and uint16 depth in millimetres.

    `harsh=False` is a working camera: it keeps noise, ragged edges, shadows and misalignment, and leaves out the
    defects that blank whole objects or areas.
    """
    scale = view.lens.width / REFERENCE_WIDTH
    if harsh and rng.random() < ZOOMED_SHARE:
        scale = max(scale, rng.uniform(1, MAX_ZOOM))
    misaligned_px = rng.choice([0.2, 0.6, 1.1, 2.2], p=[0.35, 0.32, 0.26, 0.07]) if harsh else 0.3
    shift_px = rng.normal(0, scale * misaligned_px, 2)
    # The labels agree with the colour in some frames and with the depth in others, as real labels do.
    on_colour = float(rng.random() < 0.5 and misaligned_px < 2)
    rgb = _colour(rng, view, shift_px * on_colour)
    if harsh and rng.random() < 0.06:  # as from a renderer or a laser scanner
        depth_m = view.depth_m
    else:
        keep = _seen(rng, view) & (_not_blanked(rng, view) if harsh else True)
        depth_m = _measured(rng, view, keep, shift_px * (1 - on_colour), scale)
        if harsh and rng.random() < 0.12:
            depth_m = _with_phantoms(rng, view, depth_m)
        if harsh and rng.random() < 0.12 and depth_m.any():
            depth_m = _filled(rng, depth_m, scale)
    return rgb, np.rint(depth_m * 1000).clip(0, 65534).astype(np.uint16)


def _patches(rng: Generator, view: View, size_px: float) -> np.ndarray:
    across = REFERENCE_WIDTH / size_px
    return smooth_noise(rng, view.depth_m.shape, (across * view.lens.height / view.lens.width, across))


def _colour(rng: Generator, view: View, shift_px: np.ndarray) -> np.ndarray:
    exposure = rng.uniform(0.3, 0.62) / max(float(view.radiance[::8, ::8].mean()), 0.05)
    gain = (np.clip(exposure, 0.7, 2.2) * rng.uniform(0.92, 1.08, 3)).astype(np.float32)
    image = view.radiance * gain * (1 + rng.uniform(0, 0.12) * _patches(rng, view, 200))[..., None]
    shift = np.column_stack([np.eye(2), shift_px])
    image = cv2.warpAffine(image, shift, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.4, 0.9))
    image += rng.uniform(0, 0.015) * rng.standard_normal(image.shape[:2], dtype=np.float32)[..., None]
    return (image.clip(0, 1) * 255).astype(np.uint8)


def _seen(rng: Generator, view: View) -> np.ndarray:
    """Where triangulation works: not in the projector's shadow, at a grazing angle or across an edge."""
    depth_m = np.maximum(view.depth_m, 0.05)
    keep = (view.depth_m > 0) & (view.facing + 0.05 * _patches(rng, view, 4) > rng.uniform(-0.1, 0.25))
    if rng.random() < 0.75:
        step = rng.choice([-1, 1])
        disparity_px = view.lens.focal_px * rng.uniform(0.015, 0.08) / depth_m[:, ::step]
        in_projector_px = np.arange(view.lens.width) + disparity_px
        keep &= (in_projector_px > np.maximum.accumulate(in_projector_px, axis=1) - 0.7)[:, ::step]
    if rng.random() < 0.5:
        jump = cv2.morphologyEx(depth_m, cv2.MORPH_GRADIENT, np.ones((rng.integers(2, 4),) * 2, np.uint8)) / depth_m
        keep &= (jump < rng.uniform(0.02, 0.06)) | (_patches(rng, view, 6) > rng.uniform(-1, 1.5))
    return keep


def _not_blanked(rng: Generator, view: View) -> np.ndarray:
    """Large holes: dark or shiny surfaces, glare, the sensor's range and the part of the view that it lacks."""
    keep = np.ones(view.depth_m.shape, bool)
    blotches = _patches(rng, view, log_uniform(rng, 5, 40)) + 0.3 * _patches(rng, view, 3)
    if rng.random() < 0.5:
        keep &= blotches < rng.uniform(0.9, 3.2) + rng.uniform(0, 1) * (view.facing - 0.7)
    if rng.random() < 0.08:  # a coded-light camera near the end of its range
        keep &= view.facing + 0.2 * blotches + 0.15 * _patches(rng, view, 2) > rng.uniform(0.45, 0.85)
    if rng.random() < 0.2:
        keep &= view.brightness + 0.05 * blotches > rng.uniform(0.05, 0.22)
    if rng.random() < 0.25:
        shiny = rng.random(view.labels.max() + 1) < 0.15
        keep &= ~shiny[view.labels] | (blotches < rng.uniform(-1.5, 0.5))
    if rng.random() < 0.1:
        keep &= (view.labels > 0) | (view.facing + 0.15 * blotches > rng.uniform(0.3, 0.7))
    if rng.random() < 0.3 and view.labels.any():
        keep &= view.depth_m < view.depth_m[view.labels > 0].max() * rng.uniform(1.05, 1.8)
    if rng.random() < 0.15:  # cropped to the table by the user
        keep &= _above_floor(view)
    if rng.random() < 0.35:
        top, left, bottom, right = (rng.random(4) ** 2 * 0.09 * view.lens.width).astype(int)
        keep[:top] = keep[:, :left] = keep[view.lens.height - bottom :] = keep[:, view.lens.width - right :] = False
    return keep if keep.mean() > 0.15 else np.ones_like(keep)


def _with_phantoms(rng: Generator, view: View, depth_m: np.ndarray) -> np.ndarray:
    """False matches: specks at any distance, most of them in the holes."""
    specks = _patches(rng, view, log_uniform(rng, 2, 9)) + 0.3 * _patches(rng, view, 2)
    false_m = view.depth_m.mean() * np.exp(rng.uniform(0.1, 0.5) * _patches(rng, view, 15))
    return np.where(specks + 0.6 * (depth_m == 0) > rng.uniform(2, 3), false_m, depth_m)


def _filled(rng: Generator, depth_m: np.ndarray, scale: float) -> np.ndarray:
    """A driver's hole filter: the nearest reading, sharp or smeared."""
    away_px, nearest = ndimage.distance_transform_edt(depth_m == 0, return_indices=True)
    guess_m = cv2.GaussianBlur(depth_m[tuple(nearest)], (0, 0), scale * log_uniform(rng, 0.3, 4))
    return np.where((depth_m == 0) & (away_px < scale * log_uniform(rng, 4, 200)), guess_m, depth_m)


def _above_floor(view: View) -> np.ndarray:
    points_m = view.lens.T_world_camera[:3, 3].astype(np.float32) + view.lens.rays() * view.depth_m[..., None]
    return (points_m[..., 2] > -0.02) & (np.abs(points_m[..., 0]) < 0.5) & (np.abs(points_m[..., 1]) < 0.6)


def _measured(rng: Generator, view: View, keep: np.ndarray, shift_px: np.ndarray, scale: float) -> np.ndarray:
    zoom = scale * REFERENCE_WIDTH / view.lens.width
    depth_m = np.maximum(view.depth_m, 0.05)
    if rng.random() < 0.25:  # window matching fattens near objects
        depth_m = cv2.erode(depth_m, np.ones((2, 2), np.uint8))
    if rng.random() < 0.35:  # and smooths over small steps, or all of them
        blurred_m = cv2.GaussianBlur(depth_m, (0, 0), scale * rng.uniform(0.5, 1.8))
        depth_m = np.where(np.abs(blurred_m - depth_m) < log_uniform(rng, 0.004, 0.06), blurred_m, depth_m)
    sigma_m = log_uniform(rng, 0.0003, 0.003) * (depth_m / 0.8).clip(0.5, 4) ** 2
    ripple = _patches(rng, view, zoom * log_uniform(rng, 3, 18))
    ripple += rng.uniform(0, 0.7) * _patches(rng, view, zoom * 1.5)
    depth_m = depth_m * (1 + rng.uniform(0, 0.003) * _patches(rng, view, 90)) + sigma_m * ripple
    if rng.random() < 0.45:  # disparity comes in steps
        step = rng.uniform(0.001, 0.0035)
        depth_m = 1 / (np.maximum(np.rint(1 / (depth_m * step)), 1) * step)
    y, x = np.indices(depth_m.shape, dtype=np.float32)
    ragged_px, size_px = scale * rng.uniform(0, 0.9), zoom * rng.uniform(2, 6)
    x, y = (at + ragged_px * _patches(rng, view, size_px) + float(d) for at, d in zip((x, y), shift_px, strict=True))
    return cv2.remap((depth_m * keep).astype(np.float32), x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
