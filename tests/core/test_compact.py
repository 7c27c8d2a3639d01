"""The compact model in torch, and the ONNX graphs that are derived from it."""

import numpy as np
import pytest
import torch
from drawn_scenes import draw

from pickorder import RGBD, ModelError, load_model, rank_instances
from pickorder.nn.compact import Compact
from pickorder.nn.export import export_segmenter
from pickorder.tally import FEATURES
from pickorder.view import View

FRAME = RGBD(*draw()[:2])


@pytest.mark.parametrize("rows", [480, 360])
def test_the_onnx_graphs_agree_with_the_weights(rows):
    in_torch, in_onnx = Compact.load().as_model(), load_model()
    inputs = View(RGBD(FRAME.rgb[:rows], FRAME.depth[:rows])).inputs()
    exact, rounded = in_torch.look(inputs), in_onnx.look(inputs)
    assert np.abs(rounded.maps - exact.maps)[:2].mean() < 0.003
    np.testing.assert_allclose(rounded.maps[3:], exact.maps[3:], atol=0.01)
    assert np.linalg.norm((rounded.cells - exact.cells)[:, :FEATURES]) < 0.15 * np.linalg.norm(
        exact.cells[:, :FEATURES]
    )
    for expected, actual in zip(*(next(m.rounds(rounded)).verdict for m in (in_torch, in_onnx)), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_a_saved_model_ranks_alike_and_loading_draws_no_random_numbers(tmp_path):
    state, network = torch.get_rng_state(), Compact.load()
    assert (torch.get_rng_state() == state).all()
    network.save(tmp_path / "my model", export_segmenter(network.segmenter, [View(FRAME).inputs()]))
    expected = rank_instances(FRAME)
    for path in (tmp_path / "my model", str(tmp_path / "my model" / "segmenter.onnx")):
        ranking = rank_instances(FRAME, model=path)
        assert len(ranking) == len(expected)
        for one in expected:
            assert ranking.at(one.mask).visibility == pytest.approx(one.visibility, abs=0.05)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_a_missing_device_is_an_error():
    with pytest.raises(ModelError, match="cuda"):
        load_model(device="cuda")
