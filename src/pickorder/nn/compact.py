"""The compact model as a whole: its files, and running it in torch."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from pickorder.detector import Model, Runner
from pickorder.errors import ModelError
from pickorder.model_folder import find_model, read_part, write_model

from .export import ForPooling, export_head
from .head import Head
from .segmenter import Segmenter


def torch_runner(network: nn.Module, device: str = "cpu") -> Runner:
    """Arrays in, arrays out."""
    network = network.to(device).eval()

    @torch.inference_mode()
    def run(inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        outputs = network(**{name: torch.tensor(array, device=device) for name, array in inputs.items()})
        return [output.cpu().contiguous().numpy() for output in outputs]

    return run


class Compact(nn.Module):
    """The segmenter and its head."""

    def __init__(self, segmenter: Segmenter | None = None) -> None:
        super().__init__()
        self.segmenter, self.head = segmenter or Segmenter(), Head()

    @classmethod
    def load(cls, model: str | Path = "compact") -> Compact:
        """From a model's name or folder."""
        folder = find_model(model)
        with torch.random.fork_rng([]):  # making layers draws random numbers, which belong to the caller
            network = cls()
        try:
            network.load_state_dict(safetensors.torch.load(read_part(folder, "weights.safetensors")))
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise ModelError(f"{folder} does not hold a compact model: {error!s:.300}") from error
        return network.eval()

    def as_model(self, device: str = "cpu") -> Model:
        """What `rank_instances(model=...)` takes, run by torch."""
        return Model(torch_runner(ForPooling(self.segmenter), device), torch_runner(self.head, device))

    def round_for_storage(self) -> dict[str, Tensor]:
        """Round the kernels to half precision, as they are stored, and return the state to store."""
        state = {name: (t.half() if t.ndim == 4 else t).contiguous() for name, t in self.state_dict().items()}
        self.load_state_dict(state)
        return state

    def save(self, folder: Path, segmenter_onnx: bytes) -> None:
        """Write a model folder: the weights, and the ONNX graphs. The segmenter's comes from `export_segmenter`."""
        files = {
            "weights.safetensors": safetensors.torch.save(self.cpu().eval().round_for_storage()),
            "segmenter.onnx": segmenter_onnx,
            "head.onnx": export_head(self.head),
        }
        write_model(folder, "compact", files)
