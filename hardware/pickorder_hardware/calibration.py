"""Hand-eye calibration: where the camera is, from views of the board at known poses of the arm."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from pickorder.errors import InputError, require
from pickorder.files import read_frame, write_atomically, write_frame
from pickorder.frame import RGBD
from pickorder.poses import transform

from .board import Sighting, find_board
from .cell import Mounting
from .poses import angle_deg, as_ur_pose, distance_m, from_ur_pose
from .settings import FILE_VERSION, Settings, URPose, read_settings

LEAST_VIEWS = 8
_LEAST_SPREAD_DEG = 8.0
_MOST_RESIDUAL_M = 0.004
_MOST_DEPTH_ERROR = 0.03


class View(NamedTuple):
    frame: RGBD
    T_base_tcp: np.ndarray


@dataclass(frozen=True, eq=False)
class HandEye:
    """A solved calibration.

    Attributes:
        T_mount_camera: T_base_camera for a fixed camera, T_tcp_camera for one on the wrist.
        residuals_m, residuals_deg: By view: how far the board as seen is from where the solution
            puts it. Views without the board are left out.
        reprojection_px: The root mean square error of the corners.
        depth_ratio: The camera's depth at the corners over the depth that the board's size gives, if it has any.
    """

    mounting: Mounting
    T_mount_camera: np.ndarray
    residuals_m: dict[str, float]
    residuals_deg: dict[str, float]
    reprojection_px: float
    depth_ratio: float | None

    def __str__(self) -> str:
        lines = [
            f"{name}: {residual_m * 1000:5.2f} mm, {self.residuals_deg[name]:.2f} degrees"
            for name, residual_m in self.residuals_m.items()
        ]
        lines.append(f"reprojection error: {self.reprojection_px:.2f} px")
        if self.depth_ratio is not None:
            lines.append(f"measured depth over the board's distance: {self.depth_ratio:.3f}")
        return "\n".join(lines)

    def to_toml(self, tcp: Sequence[float]) -> str:
        """The calibration file, with the residuals as comments."""
        lines = [*(f"# {line}" for line in str(self).splitlines()), f"version = {FILE_VERSION}"]
        lines.append("T_base_camera = [" if self.mounting == "fixed" else f"tcp = {list(tcp)}\nT_tcp_camera = [")
        return "\n".join([*lines, *(f"    {row}," for row in self.T_mount_camera.round(7).tolist()), "]\n"])


def calibrate(views: Mapping[str, View], mounting: Mounting, square_m: float) -> HandEye:
    """Solve for the camera's pose. The board is on the tool for a fixed camera, and lies still for a wrist camera.

    Raises:
        InputError: The views cannot determine the answer, or do not agree on one.
    """
    found = {name: seen for name, view in views.items() if (seen := find_board(view.frame, square_m))}
    if len(found) < LEAST_VIEWS:
        raise InputError(
            f"The board was found in {len(found)} of {len(views)} views; at least {LEAST_VIEWS} must show it"
        )
    frames, sightings = [views[name].frame for name in found], list(found.values())
    T_base_tcp = np.array([views[name].T_base_tcp for name in found])
    T_holder_mount = T_base_tcp if mounting == "wrist" else np.linalg.inv(T_base_tcp)  # the holder has the board
    _check_spread(T_holder_mount[:, :3, :3])
    T_mount_camera, T_camera_boards, errors_px = _solve(T_holder_mount, frames, sightings)
    middle = from_ur_pose([*sightings[0].corners_m.mean(0), 0, 0, 0])
    pairs = {n: (found[n].T_camera_board @ middle, T @ middle) for n, T in zip(found, T_camera_boards, strict=True)}
    result = HandEye(
        mounting,
        T_mount_camera,
        {name: distance_m(*pair) for name, pair in pairs.items()},
        {name: angle_deg(*pair) for name, pair in pairs.items()},
        float(np.sqrt(2 * np.mean(errors_px**2))),
        _depth_ratio(frames, sightings),
    )
    if result.depth_ratio is not None and abs(result.depth_ratio - 1) > _MOST_DEPTH_ERROR:
        raise InputError(
            f"By the camera's depth, the board's squares are {square_m * result.depth_ratio:.4f} m, not {square_m:g}. "
            "Measure the print; if it is right, the camera's depth needs calibrating"
        )
    if not np.sqrt(np.mean(np.square(list(result.residuals_m.values())))) <= _MOST_RESIDUAL_M:
        raise InputError(
            f'The views do not agree:\n{result}\nIs the camera\'s mounting "{mounting}"? Did the board or the camera '
            "slip? If one view stands out, delete it and solve again"
        )
    return result


def _check_spread(rotations: np.ndarray) -> None:
    """The camera's offset along an axis shows only in turns about other axes."""
    spread = np.linalg.svd((rotations - rotations.mean(0)).reshape(-1, 3), compute_uv=False)[-1]
    if (spread_deg := np.degrees(spread / np.sqrt(len(rotations)))) < _LEAST_SPREAD_DEG:
        raise InputError(
            f"These poses cannot determine the camera's position: one axis of the tool tilts by only {spread_deg:.1f} "
            f"degrees among them, and {_LEAST_SPREAD_DEG:g} are needed. Tilt it 20 to 30 degrees in every direction"
        )


def _solve(
    T_holder_mount: np.ndarray, frames: list[RGBD], sightings: list[Sighting]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Park's closed form, then the least reprojection error. Gives the camera, each view's board, and the errors."""
    cv2, seen = require("cv2", "hardware"), np.array([sighting.T_camera_board for sighting in sightings])
    parts = [[T[:3, columns].copy() for T in poses] for poses in (T_holder_mount, seen) for columns in (slice(3), 3)]
    rotation, shift_m = cv2.calibrateHandEye(*parts, method=cv2.CALIB_HAND_EYE_PARK)
    start = np.block([[rotation, shift_m.reshape(3, 1)], [0, 0, 0, 1]])
    if not np.isfinite(start).all() or np.linalg.det(rotation) < 0:
        raise InputError("The views do not agree on any pose. Check the camera's mounting, and that nothing slipped")

    def boards(unknowns: np.ndarray) -> np.ndarray:
        return np.linalg.inv(T_holder_mount @ from_ur_pose(unknowns[:6])) @ from_ur_pose(unknowns[6:])

    def errors_px(unknowns: np.ndarray) -> np.ndarray:
        errors = [
            frame.require_intrinsics().project(transform(T, sighting.corners_m)) - sighting.pixels
            for frame, sighting, T in zip(frames, sightings, boards(unknowns), strict=True)
        ]
        return np.nan_to_num(np.concatenate(errors).ravel(), nan=1e3)

    guess = [*as_ur_pose(start), *as_ur_pose(T_holder_mount[0] @ start @ seen[0])]
    fit = least_squares(errors_px, guess, loss="soft_l1", x_scale="jac", max_nfev=60)
    return from_ur_pose(fit.x[:6]), boards(fit.x), fit.fun


def _depth_ratio(frames: list[RGBD], sightings: list[Sighting]) -> float | None:
    ratios = []
    for frame, sighting in zip(frames, sightings, strict=True):
        cols, rows = sighting.pixels.round().astype(int).T
        ratio = frame.depth_m[rows, cols] / transform(sighting.T_camera_board, sighting.corners_m)[:, 2]
        ratios += ratio[ratio > 0].tolist()
    return float(np.median(ratios)) if ratios else None


class _ViewFile(Settings):
    flange_pose: URPose  # so that views outlive a change of TCP


def write_view(folder: Path, view: View, T_flange_tcp: np.ndarray) -> None:
    """Add a view to a folder: a frame, and beside it the arm's pose."""
    path = next_free(folder, "view")
    write_frame(path, view.frame)
    flange_pose = as_ur_pose(view.T_base_tcp @ np.linalg.inv(T_flange_tcp))
    write_atomically(path.with_suffix(".toml"), f"version = {FILE_VERSION}\nflange_pose = {flange_pose}\n")


def read_views(folder: Path, T_flange_tcp: np.ndarray) -> dict[str, View]:
    return {
        path.stem: View(
            read_frame(path.with_suffix("")), from_ur_pose(read_settings(path, _ViewFile).flange_pose) @ T_flange_tcp
        )
        for path in sorted(folder.glob("view-*.toml"))
        if path.with_suffix("").is_dir()
    }


def next_free(folder: Path, stem: str) -> Path:
    """The path numbered one past the highest in the folder."""
    taken = [int(path.stem[-4:]) for path in folder.glob(f"{stem}-[0-9][0-9][0-9][0-9]*") if path.stem[-4:].isdigit()]
    return folder / f"{stem}-{max(taken, default=0) + 1:04d}"
