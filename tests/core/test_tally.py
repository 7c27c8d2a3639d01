import numpy as np
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st

from pickorder import RGBD
from pickorder.pooling import OBJECTS, describe
from pickorder.tally import COLOURS, EMBEDDING, FEATURES, Evidence, tally
from pickorder.view import View

SHAPE = 48, 64
few = settings(max_examples=15, deadline=None, derandomize=True)


def blocks(rng, count, lowest=0):
    return rng.integers(lowest, count + 1, (8, 8)).repeat(6, 0).repeat(8, 1)


def evidence(rng):
    cells = rng.random((SHAPE[0] * SHAPE[1] // 16, FEATURES + EMBEDDING + COLOURS + 2), np.float32)
    return Evidence(rng.random((5, *SHAPE), np.float32), cells)


@few
@given(st.integers(0, 2**32 - 1), st.sampled_from([3, 300]))
def test_areas_and_boundary_lengths_are_those_of_the_pixels(seed, count):
    rng = np.random.default_rng(seed)
    labels = blocks(rng, count)
    sums, padded = tally(evidence(rng), labels, count), np.pad(labels, 1)
    assert sums.area_px[1:].tolist() == np.bincount(labels.ravel(), minlength=count + 1)[1:].tolist()
    expected = np.zeros((count + 1, count + 1))
    for shift, axis in (1, 0), (-1, 0), (1, 1), (-1, 1):
        beside = np.roll(padded, shift, axis)
        np.add.at(expected, (padded, beside), (padded > 0) & (padded != beside))
    assert sums.boundaries[:, -1].tolist() == expected[tuple(sums.ends)].tolist()
    assert sums.boundaries[:, -1].sum() == expected.sum()


@few
@given(st.integers(0, 2**32 - 1))
def test_joining_the_sums_is_like_summing_the_joined_regions(seed):
    rng = np.random.default_rng(seed)
    labels, seen, numbers = blocks(rng, 5), evidence(rng), np.array([0, 1, 2, 1, 0, 2])
    joined, direct = tally(seen, labels, 5).joined(numbers), tally(seen, numbers[labels], 2)
    assert (joined.area_px == direct.area_px).all() and (joined.ends == direct.ends).all()
    np.testing.assert_allclose(joined.boundaries, direct.boundaries, rtol=1e-3, atol=0.05)
    graph = describe(joined, OBJECTS)
    assert (graph.ends[:, graph.reverse] == graph.ends[::-1]).all()
    assert np.isfinite(graph.nodes).all() and np.isfinite(graph.pairs).all()


@pytest.mark.parametrize("shape", [(150, 200), (480, 640), (1083, 1921)])
def test_outlines_are_the_bilinear_enlargement_and_never_overlap(shape):
    view = View(RGBD(np.zeros(shape, np.uint8), np.ones(shape)))
    y, x = np.indices(view.shape)
    labels = np.where(np.hypot(x - 90, y - 70) < 50, 1, 2 * (x > 2 * y)).astype(np.int32)
    painted = np.zeros(shape, int)
    for label, (x0, y0, x1, y1), crop in view.outlines(labels):
        painted[y0:y1, x0:x1] += label * crop
    assert painted.max() == 2
    for label in 1, 2:
        share = scipy.ndimage.zoom(
            1.0 * (labels == label), np.divide(shape, view.shape), order=1, mode="nearest", grid_mode=True
        )
        assert (painted == label)[share > 0.57].all() and not (painted == label)[share < 0.43].any()
