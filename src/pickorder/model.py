"""`load_model`: from a model's folder to something that ranks."""

from __future__ import annotations

import os
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from pickorder.detector import Detector, Model, Runner
from pickorder.errors import InputError, ModelError, require
from pickorder.model_folder import find_model, read_manifest, read_part

MAX_THREADS = 4  # the network is too small to keep more busy


def default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MAX_THREADS)


def load_model(model: str | os.PathLike[str] = "compact", device: str = "cpu", threads: int | None = None) -> Detector:
    """A model for `rank_instances(model=...)`. Loading the same unchanged files again costs nothing.

    Args:
        model: A shipped model's name, or a model folder.
        device: "cpu" for ONNX Runtime, or a torch device such as "cuda". A Mask R-CNN always runs in torch.
        threads: For ONNX Runtime. By default, the cores that this process may use, up to four.
    """
    folder = find_model(model)
    threads = default_threads() if threads is None else threads
    if not isinstance(threads, int) or threads < 1:
        raise InputError(f"threads must be a whole number, 1 or more; got {threads!r}")
    return _load(folder, (folder / "model.json").stat().st_mtime_ns, device, threads)


@lru_cache(maxsize=4)
def _load(folder: Path, written_ns: int, device: str, threads: int) -> Detector:
    if read_manifest(folder)["architecture"] == "maskrcnn":
        network = require("pickorder.nn.maskrcnn", "torch").MaskRCNN.load(folder)
    elif device == "cpu":
        segmenter, head = (read_part(folder, f"{name}.onnx") for name in ("segmenter", "head"))
        return Model(onnx_runner(segmenter, threads), onnx_runner(head, 1))
    else:
        network = require("pickorder.nn.compact", "torch").Compact.load(folder)
    try:
        loaded: Detector = network.as_model(device)
    except (RuntimeError, AssertionError) as error:
        raise ModelError(f"Cannot use the device {device!r}: {error}") from error
    return loaded


@cache
def import_onnxruntime() -> Any:
    """Late, so that `import pickorder` stays quick, and without the usage reports that it sends unless told not to."""
    ours = "ORT_DISABLE_TELEMETRY" not in os.environ
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read once, on import
    try:
        import onnxruntime
    finally:
        if ours:
            os.environ.pop("ORT_DISABLE_TELEMETRY", None)
    return onnxruntime


def onnx_runner(graph: bytes, threads: int) -> Runner:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # the view's shape changes with the pile, and a plan for each costs time
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads leave the cores to the caller
    try:
        session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise ModelError(f"ONNX Runtime {onnxruntime.__version__} cannot load the model: {error}") from error
    return lambda inputs: session.run(None, inputs)
