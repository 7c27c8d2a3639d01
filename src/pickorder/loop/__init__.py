"""`clear_bin`. `run` holds the loop itself; it asks `bin`, `choice` and `target`, and writes to `log`."""

from pickorder.loop.log import read_log
from pickorder.loop.run import Run, clear_bin
from pickorder.loop.types import Attempt, Camera, Outcome, Pick, Robot, StopReason

__all__ = ["Attempt", "Camera", "Outcome", "Pick", "Robot", "Run", "StopReason", "clear_bin", "read_log"]
