"""Timing each case in a fresh process of its own, so that none meets another's heap, threads or imports."""

from __future__ import annotations

import math
import multiprocessing
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import islice
from operator import length_hint
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

ROUNDS = 5
WARM_UP = 2  # calls that load models and fill caches
LEAST_CALLS_FOR_P99 = 300
_SETTLE_S = 0.1  # for the previous process's threads to stop spinning

Call = tuple[float, int]  # the seconds that it took, and how many things came of it
Row = dict[str, float]


class Case(NamedTuple):
    """`source` is a "module:function" in this package that sets up, and then yields timed calls for ever.

    It is named and not imported, so that torch is loaded only in the processes that use it.
    """

    calls: int
    source: str
    arguments: tuple[Any, ...]

    def start(self) -> Iterator[Call]:
        return resolve_name(f"{__package__}.{self.source}")(*self.arguments)


def timed(work: Callable[..., object], *arguments: object, **options: object) -> Call:
    """Freeing the result is part of the time."""
    start_s = time.perf_counter()
    count = length_hint(work(*arguments, **options))
    return time.perf_counter() - start_s, count


def fresh_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def measure(cases: Mapping[str, Case], scale: float = 1.0) -> dict[str, Row]:
    """The cases take turns, because a machine's speed drifts. Only one process runs at a time."""
    made: dict[str, list[Call]] = {name: [] for name in cases}
    with ExitStack() as stack:
        processes = {name: stack.enter_context(fresh_process()) for name in cases}
        for name, case in cases.items():
            processes[name].submit(_begin, case).result()
        for turn, name in tqdm([(k, name) for k in range(1, ROUNDS + 1) for name in cases], leave=False, disable=None):
            if due := math.ceil(cases[name].calls * scale * turn / ROUNDS) - len(made[name]):
                time.sleep(_SETTLE_S)
                made[name] += processes[name].submit(_take, due).result()
    return {name: summary(calls) for name, calls in made.items()}


def summary(calls: list[Call]) -> Row:
    times_s, counts = np.transpose(calls)
    median_ms, p99_ms = (1000 * np.percentile(times_s, (50, 99))).tolist()
    row: Row = {"calls": len(calls), "median_ms": median_ms}
    if counts.any():
        row["count"] = round(np.median(counts))
    if len(calls) >= LEAST_CALLS_FOR_P99:
        row["p99_ms"] = p99_ms
    return row


_calls: Iterator[Call]  # of the case that this process runs


def _begin(case: Case) -> None:
    global _calls
    _calls = case.start()
    _take(WARM_UP)


def _take(count: int) -> list[Call]:
    return list(islice(_calls, count))
