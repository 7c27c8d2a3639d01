"""Where the work runs: the device, its precision, and this process's place among torchrun's."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
from torch import distributed

T = TypeVar("T")
U = TypeVar("U")
READERS = 8  # threads that keep one GPU fed


@dataclass(frozen=True)
class Machine:
    device: torch.device
    rank: int = 0
    processes: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @property
    def has_bfloat16(self) -> bool:
        cuda = self.device.type == "cuda"
        return bool(torch.cuda.is_bf16_supported(False) if cuda else torch.cpu._is_avx512_bf16_supported())

    def mixed_precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.has_bfloat16)

    def average(self, tensors: Iterable[torch.Tensor | None]) -> None:
        """Set each floating-point tensor to its mean over the processes."""
        if self.processes > 1:
            floats = [tensor for tensor in tensors if tensor is not None and tensor.is_floating_point()]
            means = torch.cat([tensor.flatten() for tensor in floats]).to(self.device) / self.processes
            distributed.all_reduce(means)
            for tensor, mean in zip(floats, means.split([tensor.numel() for tensor in floats]), strict=True):
                tensor.copy_(mean.view(tensor.shape))

    def leaders(self, value: T) -> T:
        """The leading process's value, in every process."""
        values = [value]
        if self.processes > 1:
            distributed.broadcast_object_list(values)
        return values[0]

    def share(self, jobs: Sequence[T]) -> Iterator[T]:
        """This process's jobs. The loop over them ends when every process has done its own."""
        yield from jobs[self.rank :: self.processes]
        self.meet()

    def meet(self) -> None:
        if self.processes > 1:
            distributed.barrier()

    def ahead(self, read: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
        """`map`, working ahead where the cores would otherwise wait for a GPU."""
        if self.device.type == "cpu":
            yield from map(read, items)
            return
        pending: deque[Future[U]] = deque()
        with ThreadPoolExecutor(READERS) as pool:
            for item in items:
                pending.append(pool.submit(read, item))
                if len(pending) > READERS:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)


ONE_CPU = Machine(torch.device("cpu"))


@contextmanager
def this_machine() -> Iterator[Machine]:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0"))))
    if not distributed.is_torchelastic_launched():
        yield Machine(device)
        return
    # A process may wait for as long as another takes to train a head.
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(days=7))
    yield Machine(device, distributed.get_rank(), distributed.get_world_size())
    distributed.destroy_process_group()
