"""Textured triangle meshes, the bodies made of them, and the few primitives that every shape is built from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from pickorder.poses import transform

CREASE_COS = np.cos(np.radians(35))


@dataclass(frozen=True)
class Mesh:
    vertices_m: np.ndarray  # (V, 3)
    faces: np.ndarray  # (F, 3)
    normals: np.ndarray  # (F, 3, 3), one per corner of each face
    uv: np.ndarray  # (F, 3, 2); the texture mirrors outside 0..1
    texture: np.ndarray

    def moved(self, T: np.ndarray) -> Mesh:
        return replace(self, vertices_m=transform(T, self.vertices_m), normals=self.normals @ T[:3, :3].T)


@dataclass(frozen=True)
class Body:
    """What a camera sees of one rigid thing, and the convex point sets that it collides with."""

    name: str
    meshes: Sequence[Mesh]
    hulls_m: Sequence[np.ndarray]

    @property
    def vertices_m(self) -> np.ndarray:
        return np.concatenate([mesh.vertices_m for mesh in self.meshes])

    @property
    def size_m(self) -> np.ndarray:
        return np.ptp(self.vertices_m, axis=0)

    def moved(self, T: np.ndarray) -> Body:
        return Body(self.name, [m.moved(T) for m in self.meshes], [transform(T, h) for h in self.hulls_m])

    def scaled(self, factors: float | np.ndarray) -> Body:
        """By one factor, or one for each axis."""
        meshes = [replace(m, vertices_m=m.vertices_m * factors, normals=unit(m.normals / factors)) for m in self.meshes]
        return Body(self.name, meshes, [h * factors for h in self.hulls_m])

    def centred(self) -> Body:
        vertices_m = self.vertices_m
        return self.moved(pose(-(vertices_m.min(0) + vertices_m.max(0)) / 2))


def pose(position_m: ArrayLike = (0, 0, 0), rotvec_rad: ArrayLike = (0, 0, 0)) -> np.ndarray:
    T = np.eye(4)
    T[:3, :3] = Rotation.from_rotvec(rotvec_rad).as_matrix()
    T[:3, 3] = position_m
    return T


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None] + 1e-20)


def make_mesh(vertices_m: np.ndarray, faces: np.ndarray, texture: np.ndarray, uv: np.ndarray | None = None) -> Mesh:
    """Shade smoothly except across creases. Without `uv`, each side shows its own part of the texture."""
    corners = vertices_m[faces]
    areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    around = np.stack([np.bincount(faces.ravel(), a.repeat(3), len(vertices_m)) for a in areas.T], axis=1)
    flat, smooth = unit(areas)[:, None], unit(around)[faces]
    normals = np.where((flat * smooth).sum(2, keepdims=True) > CREASE_COS, smooth, flat)
    if uv is None:
        size_m = np.ptp(vertices_m, axis=0)
        scaled = (corners - vertices_m.min(0)) / np.maximum(size_m, 0.5 * size_m.max())
        side = np.abs(areas).argmax(1)
        uv = np.take_along_axis(scaled, np.array([[1, 2], [0, 2], [0, 1]])[side, None], axis=2)
        uv = uv + 0.37 * side[:, None, None]
    return Mesh(vertices_m, faces, normals, uv, texture)


def loft(rings_m: ArrayLike, texture: np.ndarray, roundness: float = 1.0, arc: int = 6) -> Mesh:
    """Skin rounded rectangles (half x, half y, z). Roundness 0 gives boxes; 1, with equal halves, a turned shape."""
    rings = np.asarray(rings_m, float)
    rings = np.concatenate([rings[:1] * [0, 0, 1], rings, rings[-1:] * [0, 0, 1]])
    quarter = np.arange(4).repeat(arc)
    angle = (quarter + np.tile(np.linspace(0.04, 0.96, arc), 4)) * np.pi / 2
    circle = np.column_stack([np.cos(angle), np.sin(angle)])
    half_m = rings[:, None, :2]
    radius_m = roundness * half_m.min(2, keepdims=True)
    xy_m = np.sign(circle) * (half_m - radius_m) + radius_m * circle
    vertices_m = np.dstack([xy_m, rings[:, 2:].repeat(len(angle), 1)])
    return skin(vertices_m, texture)


def skin(rings_m: np.ndarray, texture: np.ndarray) -> Mesh:
    """Join (rings, points, 3) into a tube."""
    index = np.arange(rings_m[..., 0].size).reshape(rings_m.shape[:2])
    a, c = index[:-1], index[1:]
    b, d = np.roll(a, -1, 1), np.roll(c, -1, 1)
    faces = np.concatenate([np.stack([a, b, d], -1), np.stack([a, d, c], -1)]).reshape(-1, 3)
    return make_mesh(rings_m.reshape(-1, 3), faces, texture)


def box(size_m: ArrayLike, texture: np.ndarray, centre_m: ArrayLike = (0, 0, 0)) -> Mesh:
    x, y, z = np.asarray(size_m) / 2
    return loft([(x, y, -z), (x, y, z)], texture, roundness=0, arc=1).moved(pose(centre_m))


def rod(start_m: ArrayLike, end_m: ArrayLike, radius_m: float, texture: np.ndarray, flatten: float = 1.0) -> Mesh:
    """A bar with blunt ends between two points."""
    along_m = np.subtract(end_m, start_m)
    length_m = float(np.linalg.norm(along_m))
    ends = [(0.6, -0.4 * radius_m), (1, 0), (1, length_m), (0.6, length_m + 0.4 * radius_m)]
    mesh = loft([(r * radius_m * flatten, r * radius_m, z) for r, z in ends], texture, arc=3)
    azimuth, polar = np.arctan2(along_m[1], along_m[0]), np.arccos(along_m[2] / length_m)
    return mesh.moved(pose(start_m, (0, 0, azimuth)) @ pose(rotvec_rad=(0, polar, 0)))


def _directions(count: int) -> np.ndarray:
    z = np.linspace(-1, 1, count)
    angle = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z])


HULL_DIRECTIONS = _directions(64)


def hull(points_m: np.ndarray) -> np.ndarray:
    """The few extreme points that stand for a convex set; physics time grows with their number."""
    scaled = points_m / (np.ptp(points_m, axis=0) + 1e-6)
    return points_m[np.unique((scaled @ HULL_DIRECTIONS.T).argmax(0))]


def hull_around(meshes: Sequence[Mesh]) -> np.ndarray:
    return hull(np.concatenate([mesh.vertices_m for mesh in meshes]))


def solid(name: str, *meshes: Mesh) -> Body:
    """A body whose pieces are each convex, or nearly."""
    return Body(name, meshes, [hull(mesh.vertices_m) for mesh in meshes])
