"""The compact model's networks as ONNX: the head as it is, and the segmenter in 8-bit integers."""

from __future__ import annotations

import io
import tempfile
import warnings
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from pickorder.detector import Verdict
from pickorder.model import import_onnxruntime
from pickorder.pooling import NODE_SIZE, PAIR_SIZE, Graph
from pickorder.tally import Evidence

from .head import Head
from .segmenter import Segmenter


class ForPooling(nn.Module):
    """The segmenter, with its output laid out as a `tally.Evidence`."""

    def __init__(self, segmenter: Segmenter) -> None:
        super().__init__()
        self.segmenter = segmenter

    def forward(self, rgb: Tensor, depth: Tensor, focal_px: Tensor) -> tuple[Tensor, Tensor]:
        maps, embedding, features, distance_px = self.segmenter(rgb, depth, focal_px)
        parts = [features.permute(0, 2, 3, 1), embedding.permute(0, 2, 3, 1), rgb[:, 2::4, 2::4].float() / 128]
        cells = torch.cat([*parts, *((part * part).sum(3, keepdim=True) for part in parts[1:])], 3).flatten(0, 2)
        return torch.cat([maps.sigmoid(), (depth > 0).float(), distance_px], 1).flatten(0, 1), cells


def export_head(head: Head) -> bytes:
    example = torch.ones(3, NODE_SIZE), torch.ones(4, PAIR_SIZE), torch.ones(2, 4).long(), torch.ones(4).long()
    axes = {name: {0: "pairs"} for name in Graph._fields} | {"nodes": {0: "nodes"}, "ends": {1: "pairs"}}
    return _export(head, (*example, torch.ones(4)), axes, Verdict._fields)


def export_segmenter(segmenter: Segmenter, inputs: Iterable[dict[str, np.ndarray]]) -> bytes:
    """For any image whose sides are multiples of 16. `inputs`, from `View.inputs`, set each layer's range."""
    example = torch.ones(1, 48, 64, 3, dtype=torch.uint8), torch.ones(1, 1, 48, 64), torch.ones(1, 1, 1, 1)
    axes = {"rgb": {1: "height", 2: "width"}, "depth": {2: "height", 3: "width"}, "focal_px": {}}
    model = onnx.load_from_string(_export(ForPooling(segmenter), example, axes, Evidence._fields))
    # Depth's features and the embedding hold positions, which need more than 8 bits.
    body, integers = [], set()
    for node in model.graph.node:
        follows = node.op_type in ("Relu", "Add", "MaxPool", "Transpose", "Gather") and node.input[0] in integers
        if follows or (node.op_type == "Conv" and "embedding" not in node.name):
            body.append(node.name)
            integers.update(node.output)
    import_onnxruntime()
    from onnxruntime import quantization

    reader = SimpleNamespace(get_next=partial(next, iter(inputs), None))
    with tempfile.TemporaryDirectory() as folder:
        quantization.quantize_static(
            model, path := Path(folder, "segmenter.onnx"), reader, nodes_to_quantize=body,
            per_channel=True, activation_type=quantization.QuantType.QUInt8,
            reduce_range=True,  # 7-bit weights; with 8, sums overflow on x86 processors without VNNI
            extra_options={"CalibMovingAverage": True},
        )  # fmt: skip
        return path.read_bytes()


def _export(
    network: nn.Module, example: tuple[Tensor, ...], axes: dict[str, dict[int, str]], outputs: tuple[str, ...]
) -> bytes:
    buffer = io.BytesIO()
    # The tracing exporter writes opset 17, which old ONNX Runtimes read, and no source paths.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(), example, buffer,  # type: ignore[arg-type]
            input_names=list(axes), output_names=list(outputs), dynamic_axes=axes, opset_version=17, dynamo=False,
        )  # fmt: skip
    return buffer.getvalue()
