"""Pictures: a ranking over its frame, and depth over colour."""

from __future__ import annotations

import colorsys
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from pickorder.masks import inner_pixel

if TYPE_CHECKING:
    from pickorder.frame import RGBD
    from pickorder.ranking import Instance, Ranking

Colour = tuple[int, int, int]

FIRST_COLOUR = (40, 240, 110)
_INK, _WHITE = (18, 20, 26), (255, 255, 255)
_NEAR_TO_FAR = np.array([(255, 70, 50), (255, 200, 40), (70, 220, 130), (40, 150, 255), (110, 60, 220)])


def draw_ranking(ranking: Ranking, covers: bool = False) -> Image.Image:
    """The frame at its own size, dimmed around the objects, which are outlined and numbered in pick order."""
    rgb = ranking.rgbd.rgb
    unit = max(0.6, (rgb.size / 3 / (640 * 480)) ** 0.5)  # marks grow with the image
    picture = Image.fromarray(rgb)
    if ranking:
        dimmed = picture.point(lambda value: value * 0.62)
        picture = Image.composite(picture, dimmed, Image.fromarray(ranking.labels > 0))
    for instance in reversed(ranking):
        _outline(picture, instance, unit)

    # Pillow does not smooth shapes, so the marks are drawn large and then reduced.
    zoom = max(1, round(3 / unit))
    layer = Image.new("RGBA", (picture.width * zoom, picture.height * zoom))
    pen = ImageDraw.Draw(layer)
    radii = {one: _badge_radius(one, unit) * zoom for one in ranking}
    centres = {
        one: np.clip(np.add(inner_pixel(one.box_xyxy, one.crop), 0.5) * zoom, radius, np.subtract(layer.size, radius))
        for one, radius in radii.items()
    }
    for below in ranking if covers else ():
        for above in below.covered_by:
            _arrow(pen, centres[above], centres[below], radii[below], unit * zoom)
    for instance in reversed(ranking):
        _badge(pen, instance, centres[instance], radii[instance])
    if not ranking:
        at, font = (8 * unit * zoom,) * 2, _font(round(16 * unit * zoom))
        pen.text(at, f"Nothing to pick: {ranking.reason}", _WHITE, font, stroke_width=2 * zoom, stroke_fill=_INK)
    marks = layer.reduce(zoom) if zoom > 1 else layer
    picture.paste(marks, mask=marks)
    return picture


def draw_alignment(rgbd: RGBD) -> Image.Image:
    """Depth over colour: red is near, violet far, grey missing, and white lines are steps in depth.

    In an aligned frame the lines, the changes of tint and the grey shadows follow the objects' outlines.
    """
    valid = rgbd.valid
    picture = np.array(Image.fromarray(rgbd.rgb).convert("L").convert("RGB"), np.float32)
    if valid.any():
        depth = np.where(valid, rgbd.depth, 0).astype(np.float32)
        stops = np.percentile(depth[valid], np.linspace(1, 99, len(_NEAR_TO_FAR)))
        tint = np.stack([np.interp(depth, stops, channel) for channel in _NEAR_TO_FAR.T], axis=-1)
        picture[valid] += 0.45 * (tint - picture)[valid]
        for lines, z in (picture, depth), (picture.swapaxes(0, 1), depth.T):
            nearer = np.minimum(z[1:], z[:-1])
            lines[1:][(nearer > 0) & (np.abs(z[1:] - z[:-1]) > 0.015 * nearer)] = 255
    picture[~valid] *= 0.6
    return Image.fromarray(picture.astype(np.uint8))


def rank_colour(rank: int) -> Colour:
    if rank == 0:
        return FIRST_COLOUR
    hue = 0.52 + 0.64 * ((rank - 1) * 0.618 % 1)  # well spread, and never the first pick's green
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, 0.6, 1.0))
    return red, green, blue


def _outline(picture: Image.Image, instance: Instance, unit: float) -> None:
    first = instance.rank == 0
    line_px = (3.0 if first else 1.5) * unit
    margin = round(3 * line_px)
    mask = Image.fromarray(np.pad(instance.crop, margin)).convert("L")
    inside = np.asarray(mask.filter(ImageFilter.GaussianBlur(line_px))) / 255  # 0.5 on the outline
    line = np.clip((0.42 - np.abs(inside - 0.62)) / 0.16 - 0.6, 0, 1)
    alpha = np.maximum(line, np.asarray(mask) / 255 * (0.2 if first else 0.24))
    corner = instance.box_xyxy[0] - margin, instance.box_xyxy[1] - margin
    picture.paste(rank_colour(instance.rank), corner, Image.fromarray((alpha * 255).astype(np.uint8)))


def _badge_radius(instance: Instance, unit: float) -> float:
    return 15 * unit if instance.rank == 0 else float(np.clip(0.3 * instance.area_px**0.5, 7 * unit, 11 * unit))


def _badge(pen: ImageDraw.ImageDraw, instance: Instance, centre: np.ndarray, radius: float) -> None:
    colour, text = rank_colour(instance.rank), str(instance.rank + 1)
    fill, ring, ink = (colour, _WHITE, _INK) if instance.rank == 0 else (_INK, colour, _WHITE)
    pen.ellipse((*(centre - radius), *(centre + radius)), fill, ring, max(1, round(radius / 7)))
    font = _font(round(radius * min(1.3, 2.4 / len(text))))
    pen.text(tuple(centre), text, ink, font, anchor="mm", stroke_width=round(radius / 36), stroke_fill=ink)


def _arrow(pen: ImageDraw.ImageDraw, tail: np.ndarray, head: np.ndarray, gap: float, unit: float) -> None:
    along = (head - tail) / max(float(np.linalg.norm(head - tail)), 1e-6)
    across = np.array([-along[1], along[0]]) * unit
    tip = head - along * (gap + unit)
    neck = tip - along * 11 * unit
    side = [(tail, 1.6), (neck, 1.6), (neck, 5.5)]
    corners = [*(at + across * half for at, half in side), tip, *(at - across * half for at, half in side[::-1])]
    points = [tuple(corner) for corner in corners]
    pen.polygon(points, _WHITE)
    pen.line([*points, points[0]], _INK, max(1, round(0.7 * unit)))


@lru_cache(maxsize=64)
def _font(size_px: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size_px)
