"""The name under which `pickorder_lab.bench.first_pick` imports `Bin`."""

from pickorder.loop.bin import Bin

__all__ = ["Bin"]
