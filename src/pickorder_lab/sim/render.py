"""Ray casting: colour, exact depth, and visible and amodal masks. It needs no OpenGL."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene
from numpy.random import Generator

from . import textures
from .meshes import Body, Mesh, pose, transform, unit
from .scenes import Scene
from .shapes import log_uniform


@dataclass(frozen=True)
class Lens:
    """A pinhole camera (x right, y down, z forward) with its principal point at the image's centre."""

    T_world_camera: np.ndarray
    focal_px: float
    width: int
    height: int

    @property
    def centre_px(self) -> tuple[float, float]:
        return (self.width - 1) / 2, (self.height - 1) / 2

    def rays(self) -> np.ndarray:
        """(H, W, 3) in the world, scaled so that distance along a ray is depth."""
        right, down, forward = self.T_world_camera[:3, :3].T.astype(np.float32)
        u = (np.arange(self.width, dtype=np.float32) - self.centre_px[0]) / np.float32(self.focal_px)
        v = (np.arange(self.height, dtype=np.float32) - self.centre_px[1]) / np.float32(self.focal_px)
        return u[None, :, None] * right + (v[:, None, None] * down + forward)

    def window(self, points_m: np.ndarray) -> tuple[slice, slice]:
        """Rows and columns that hold these world points."""
        seen_m = transform(np.linalg.inv(self.T_world_camera), points_m)
        pixels = seen_m[:, :2] / np.maximum(seen_m[:, 2:], 1e-3) * self.focal_px + self.centre_px
        (x0, y0), (x1, y1) = np.clip([pixels.min(0), pixels.max(0) + 2], 0, (self.width, self.height)).astype(int)
        return slice(y0, y1), slice(x0, x1)


@dataclass(frozen=True)
class View:
    """What a perfect camera sees."""

    lens: Lens
    radiance: np.ndarray  # (H, W, 3), about 0..1
    depth_m: np.ndarray  # 0 where a ray meets nothing
    labels: np.ndarray  # object k is k + 1
    facing: np.ndarray  # cosine between the ray and the surface normal
    brightness: np.ndarray  # of the surface itself, 0..1


def random_lens(rng: Generator, scene: Scene, width: int, height: int) -> Lens:
    focal_px = width * (rng.uniform(0.7, 1.15) if rng.random() < 0.8 else rng.uniform(0.5, 2.0))
    azimuth, tilt = rng.uniform(0, 2 * np.pi), np.radians(rng.uniform(0, 60))
    if scene.place == "tote":
        azimuth = rng.choice([azimuth, rng.integers(4) * np.pi / 2 + rng.normal(0, 0.05)])
        tilt *= rng.choice([0.25, 0.6, 0.6, 1 - 1.5 * scene.size_m[2]])
    elif scene.place == "shelf":
        azimuth, tilt = rng.normal(0, 0.2), np.radians(rng.uniform(55, 85))
    elif rng.random() < 0.7:  # from the side away from the wall
        azimuth, tilt = rng.normal(0, 0.8), np.radians(rng.uniform(25, 62))
    span_m = min(scene.size_m[0] * log_uniform(rng, 1.0, 2.7), rng.uniform(0.7, 1.6))
    pile_m = scene.T_world_objects[:, 2, 3].max(initial=0.05)
    distance_m = max(span_m * focal_px / width, 0.33) + pile_m / 2
    aim_m = (*rng.normal(0, rng.choice([0.05, 0.14]) * span_m, 2), pile_m / 2)
    roll = rng.normal(0, 0.06) if rng.random() < 0.8 else rng.uniform(0, 2 * np.pi)
    T = pose(aim_m, (0, 0, azimuth)) @ pose(rotvec_rad=(np.pi + tilt, 0, 0)) @ pose((0, 0, -distance_m), (0, 0, roll))
    return Lens(T, focal_px, width, height)


def _embree(meshes: Sequence[Mesh]) -> EmbreeScene:
    scene = EmbreeScene()
    corners_m = np.concatenate([mesh.vertices_m[mesh.faces] for mesh in meshes])
    TriangleMesh(scene, corners_m.astype(np.float32))
    return scene


def _cast(scene: EmbreeScene, origins_m: np.ndarray, rays: np.ndarray, **options: object) -> np.ndarray:
    origins, directions = (np.ascontiguousarray(a, np.float32) for a in np.broadcast_arrays(origins_m, rays))
    return scene.run(origins.reshape(-1, 3), directions.reshape(-1, 3), **options)


class Renderer:
    """One arrangement, ready to be seen from any number of cameras."""

    def __init__(self, fixtures: Sequence[Body], objects: Sequence[Body], T_world_objects: np.ndarray) -> None:
        self._objects = [body.moved(T) for body, T in zip(objects, T_world_objects, strict=True)]
        labelled = [(0, mesh) for body in fixtures for mesh in body.meshes]
        labelled += [(k + 1, mesh) for k, body in enumerate(self._objects) for mesh in body.meshes]
        meshes = [mesh for _, mesh in labelled]
        sizes = [len(mesh.faces) for mesh in meshes]
        self._scene = _embree(meshes)
        self._alone: list[EmbreeScene] = []
        self._label = np.repeat([label for label, _ in labelled], sizes)
        corners = np.concatenate([np.dstack([mesh.normals, mesh.uv]) for mesh in meshes]).astype(np.float32)
        corners[:, 1:] -= corners[:, :1]
        self._corners = np.ascontiguousarray(corners.transpose(1, 2, 0))  # corner, attribute, face
        prints = {id(mesh.texture): mesh.texture for mesh in meshes}
        self._atlas = np.concatenate(list(prints.values()))
        rows = {key: k * textures.SIDE for k, key in enumerate(prints)}
        self._atlas_row = np.repeat([rows[id(mesh.texture)] for mesh in meshes], sizes).astype(np.float32)

    def view(self, rng: Generator, lens: Lens) -> View:
        """The scene under random lights."""
        shape, rays, eye_m = (lens.height, lens.width), lens.rays(), lens.T_world_camera[:3, 3].astype(np.float32)
        hits: dict[str, np.ndarray] = dict(_cast(self._scene, eye_m, rays, output=1))
        face = hits["primID"].reshape(shape)
        depth_m = np.where(face >= 0, hits["tfar"].reshape(shape), 0)
        a, b, c = self._corners.take(face, axis=2)
        surface = a + b * hits["u"].reshape(shape) + c * hits["v"].reshape(shape)
        normals, towards_eye = unit(np.moveaxis(surface[:3], 0, 2)), -unit(rays)
        facing = np.einsum("...i,...i", normals, towards_eye)
        normals *= np.sign(facing)[..., None]
        half_turns = surface[3:] / 2
        x, y = np.abs(half_turns - np.rint(half_turns)) * (2 * textures.SIDE - 2)
        albedo = cv2.remap(self._atlas, x, y + self._atlas_row[face], cv2.INTER_LINEAR).astype(np.float32) / 255
        labels = np.where(face >= 0, self._label[face], 0)

        points_m = eye_m + rays * depth_m[..., None] + 0.002 * normals
        light = rng.uniform(0.25, 0.7) * _openness(depth_m, lens) * (0.8 + 0.2 * normals[..., 2])
        shine = np.zeros(shape, np.float32)
        gloss = (rng.random(len(self._objects) + 1) ** 3).astype(np.float32)[labels]
        # Film and moulded plastic are never flat, so their highlights come in streaks.
        crinkles = textures.smooth_noise(rng, (*shape, 3), (log_uniform(rng, 4, 50), log_uniform(rng, 4, 50)))
        crinkled = unit(normals + rng.uniform(0, 0.16) * crinkles)
        for _ in range(rng.integers(1, 3)):
            towards = unit(unit(eye_m) + rng.normal(0, 0.55, 3) + (0, 0, 0.6)).astype(np.float32)
            lit = np.maximum(normals @ towards, 0) * self._unshadowed(rng, points_m, towards) * rng.uniform(0.15, 0.7)
            light += lit
            mirror = np.einsum("...i,...i", crinkled, unit(towards_eye + towards)).clip(0.75, 1)
            sharpness = log_uniform(rng, 10, 250)
            shine += lit * gloss * (sharpness / 20) ** 0.4 * mirror ** np.float32(sharpness)
        radiance = albedo * (light ** np.float32(0.7))[..., None] + shine[..., None]
        return View(lens, radiance, depth_m, labels, np.abs(facing), cv2.cvtColor(albedo, cv2.COLOR_RGB2GRAY))

    def _unshadowed(self, rng: Generator, points_m: np.ndarray, towards: np.ndarray) -> np.ndarray:
        # Shadows are soft, so a ninth of the rays will do. Blockers beyond 0.6 m would be the room itself.
        sparse_m = points_m[1::3, 1::3]
        blocked = _cast(self._scene, sparse_m, towards, query="DISTANCE").reshape(sparse_m.shape[:2]) < 0.6
        soft = cv2.GaussianBlur(1 - blocked.astype(np.float32), (0, 0), rng.uniform(0.4, 2))
        return cv2.resize(soft, points_m.shape[1::-1])

    def amodal_masks(self, view: View) -> np.ndarray:
        """(N, H, W): each object as it would look alone."""
        self._alone = self._alone or [_embree(body.meshes) for body in self._objects]
        rays, eye_m = view.lens.rays(), view.lens.T_world_camera[:3, 3]
        masks = view.labels == np.arange(1, len(self._objects) + 1)[:, None, None]
        for mask, body, scene in zip(masks, self._objects, self._alone, strict=True):
            window = view.lens.window(body.vertices_m)
            unsure = ~mask[window]
            if unsure.any():
                mask[window][unsure] = _cast(scene, eye_m, rays[window][unsure]) >= 0
        return masks


def _openness(depth_m: np.ndarray, lens: Lens) -> np.ndarray:
    """Ambient light fades in hollows: where a pixel lies deeper than those around it."""
    height = np.log(np.maximum(depth_m, 0.05)) * np.float32(lens.focal_px / lens.width)
    hollow = [np.clip((height - cv2.blur(height, (k, k))) * lens.width / k, 0, 1) for k in (7, 31)]
    return 1 - 0.3 * (hollow[0] + hollow[1])
