"""A UR arm, its gripper and a RealSense behind `pickorder.clear_bin`.

Each name is imported on first use, so that a command can say in one line that the extra is missing.
"""

from typing import TYPE_CHECKING, Any

from pickorder.errors import require

if TYPE_CHECKING:
    from .cell import Cell, read_cell
    from .devices import MountedCamera, connect
    from .motion import Arm, Hand, Picker
    from .realsense import RealSense

__all__ = ["Arm", "Cell", "Hand", "MountedCamera", "Picker", "RealSense", "connect", "read_cell"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in "cell", "motion", "realsense", "devices":
            if found := getattr(require(f"{__name__}.{module}", "hardware"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
