"""The emulator's own process. It cannot share ours: ur-rtde holds the interpreter lock while it connects."""

import ipaddress
import multiprocessing
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from pickorder.errors import InputError, RobotError

from ..cell import Cell
from .controller import Controller
from .machine import STEP_S, Machine
from .ports import open_ports
from .world import World

_BATCH_S = 0.004


class Emulator:
    """An emulated UR5e, set up with the cell's TCP, payload and gripper, and standing at its look pose.

    Use it as a context manager, and drive it through `.cell`: the given cell with this emulator's address.

    Args:
        make_world: Builds the world inside the emulator's process, so it must be picklable.
        host: A loopback address. By default, the first of 127.0.0.2 to 127.0.0.254 whose ports are free.
        time_scale: The most emulated seconds in one real second. The watchdog always counts real time.
        remote_control: False leaves the pendant in Local mode.
        version: The PolyScope version to report.
    """

    def __init__(
        self,
        cell: Cell,
        make_world: Callable[[], World],
        *,
        host: str | None = None,
        time_scale: float = 1.0,
        remote_control: bool = True,
        version: str = "5.11.1.0",
    ) -> None:
        if host is not None and not ipaddress.IPv4Address(host).is_loopback:
            raise InputError(f"The emulator listens on loopback only, not on {host}.")
        hosts = [host] if host else [f"127.0.0.{n}" for n in range(2, 255)]
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        arguments = (theirs, cell, make_world, hosts, time_scale, remote_control, version)
        self._process = context.Process(target=_run, args=arguments, daemon=True)
        self._process.start()
        theirs.close()
        self.host: str = self._reply()  # sent only once every port is bound
        # The emulator shares a processor with its client, so the watchdog gets the longest time allowed.
        robot = cell.robot.model_copy(update={"host": self.host, "watchdog_s": 2.0})
        self.cell = cell.model_copy(update={"robot": robot})

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of the world, for example to render it. Emulated time stands still meanwhile."""
        return self._ask("world", method, *arguments)

    def inject(self, fault: str, in_move: int = 0) -> None:
        """Cause one of `controller.FAULTS`, now or halfway through the `in_move`-th move from now."""
        self._ask("controller", "inject", fault, in_move)

    def set_speed_slider(self, share: float) -> None:
        """Slow every move, as the pendant's slider does."""
        self._ask("controller", "set_speed_slider", share)

    def recover(self) -> None:
        """Clear every fault, as an operator would. A program that was only paused carries on."""
        self._ask("controller", "recover")

    def events(self) -> list[tuple[str, Any]]:
        """Every move, stop, gripper command, program start and fault so far, as (kind, detail)."""
        return self._ask("controller", "events")

    def pose(self) -> np.ndarray:
        return self._ask("machine", "T_base_tcp")

    def is_moving(self) -> bool:
        """Whether a move is under way, even a paused one."""
        return self._ask("machine", "moving")

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def __enter__(self) -> "Emulator":  # noqa: PYI034 (typing.Self needs Python 3.11)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, owner: str, name: str, *arguments: Any) -> Any:
        """Call a method, or read an attribute, in the other process."""
        self._pipe.send((owner, name, arguments))
        return self._reply()

    def _reply(self) -> Any:
        try:
            result = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise RobotError("The emulator's process has ended.") from None
        if isinstance(result, Exception):
            raise result
        return result


def _run(
    pipe: Connection,
    cell: Cell,
    make_world: Callable[[], World],
    hosts: list[str],
    time_scale: float,
    remote_control: bool,
    version: str,
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the client; a controller does not feel it
    world = make_world()
    machine = Machine(world, cell)
    controller = Controller(machine, cell.robot.payload_kg, remote_control, version)
    for host in hosts:
        try:
            open_ports(controller, host)
            break
        except OSError as error:
            problem = RobotError(f"The emulator cannot bind the controller's ports on {host}: {error}")
    else:
        pipe.send(problem)
        return
    pipe.send(host)

    def answer(owner: str, name: str, arguments: tuple) -> Any:
        try:
            member = getattr({"world": world, "controller": controller, "machine": machine}[owner], name)
            return member(*arguments) if callable(member) else member
        except Exception as error:  # noqa: BLE001 (the caller raises it)
            return error

    owed_s, last_s = 0.0, time.monotonic()
    while True:
        now_s = time.monotonic()
        owed_s, last_s = min(owed_s + (now_s - last_s) * time_scale, 0.02 * time_scale + STEP_S), now_s
        while owed_s >= STEP_S and time.monotonic() < now_s + _BATCH_S:
            controller.cycle()
            owed_s -= STEP_S
        controller.publish()
        if pipe.poll(0 if owed_s >= STEP_S else _BATCH_S):
            try:
                pipe.send(answer(*pipe.recv()))
            except (EOFError, ConnectionError):
                return
