"""Rigid poses, as 4x4 arrays. `T_a_b` is the pose of b in a."""

import numpy as np

HALF_TURN = np.diag([-1.0, -1.0, 1.0, 1.0])  # about z


def transform(T_a_b: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    """(..., 3) points of frame b, in frame a."""
    return points_m @ T_a_b[:3, :3].T + T_a_b[:3, 3]
