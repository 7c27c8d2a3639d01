"""The user's own meshes as simulator objects."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial import ConvexHull

from pickorder.errors import InputError

from . import textures
from .meshes import Body, hull, make_mesh

SUFFIXES = {".glb", ".gltf", ".obj", ".ply", ".stl", ".off"}
SIZE_RANGE_M = (0.005, 1.0)
MAX_HULLS = 5
SKIN_M = 0.002  # keeps the hull of a flat piece from having no volume


@cache
def load_library(folder: Path, unit_m: float = 1.0) -> tuple[Body, ...]:
    # Hidden files include the ._NAME that macOS leaves beside each file in an archive.
    paths = sorted(p for p in folder.rglob("[!.]*") if p.suffix.lower() in SUFFIXES and p.is_file())
    if not paths:
        raise InputError(f"no meshes ({', '.join(sorted(SUFFIXES))}) in {folder}")
    return tuple(load_body(path, unit_m) for path in paths)


def load_body(path: Path, unit_m: float = 1.0) -> Body:
    try:
        scan = trimesh.load_mesh(path).apply_scale(unit_m)
        vertices_m, faces, area_m2 = np.asarray(scan.vertices), np.asarray(scan.faces), scan.area
    except Exception as error:  # trimesh raises whatever its parsers do
        raise InputError(f"cannot read the mesh {path}: {error}") from error
    if not area_m2 > 0:
        raise InputError(f"{path} has no surface: it is a point cloud, or damaged. Export it as triangles")
    size_m = np.ptp(vertices_m[faces].reshape(-1, 3), axis=0).max()
    if not SIZE_RANGE_M[0] <= size_m <= SIZE_RANGE_M[1]:
        raise InputError(
            f"{path} would be {size_m:.4g} m across, and 5 mm to 1 m is accepted. Export it in metres, or "
            "simulate with --mesh-unit-m, such as 0.001 for millimetres"
        )
    material = getattr(scan.visual, "material", None)
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    uv = getattr(scan.visual, "uv", None)
    if image is None or uv is None:
        mesh = make_mesh(vertices_m, faces, np.full((textures.SIDE, textures.SIDE, 3), (170, 150, 130), np.uint8))
    else:
        texture = np.array(image.convert("RGB").resize((textures.SIDE, textures.SIDE)))[::-1]
        mesh = make_mesh(vertices_m, faces, texture, np.asarray(uv)[faces])
    return Body(path.stem, [mesh], _convex_parts(scan)).centred()


def _convex_parts(scan: trimesh.Trimesh) -> list[np.ndarray]:
    """Cut the surface by planes for as long as that clearly shrinks the hulls' volume."""
    samples_m, faces = trimesh.sample.sample_surface(scan, 600, seed=0)[:2]
    parts = [np.concatenate([samples_m, samples_m - SKIN_M * scan.face_normals[faces]])]

    def volume(points_m: np.ndarray) -> float:
        return float(ConvexHull(hull(points_m), qhull_options="QJ").volume)

    def best_cut(points_m: np.ndarray) -> tuple[float, list[np.ndarray]]:
        offsets_m = (points_m - points_m.mean(0)) @ np.linalg.eigh(np.cov(points_m.T))[1]
        thick = np.minimum(offsets_m.max(0), -offsets_m.min(0)) > 2 * SKIN_M  # or a plate is peeled into flat sheets
        sides = (offsets_m > 0).T[thick]
        cuts = [[points_m[side], points_m[~side]] for side in sides if 30 < side.sum() < len(side) - 30]
        gains = [(volume(points_m) - volume(a) - volume(b), [a, b]) for a, b in cuts]
        return max(gains, key=lambda gain: gain[0], default=(0.0, []))

    worthwhile = 0.12 * volume(parts[0])
    while len(parts) < MAX_HULLS:
        cuts = [best_cut(part) for part in parts]
        best = int(np.argmax([gain for gain, _ in cuts]))
        if cuts[best][0] < worthwhile:
            break
        parts[best : best + 1] = cuts[best][1]
    return [hull(part) for part in parts]
