import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pickorder import RGBD, Instance
from pickorder.order import by_default

FRAME = RGBD(np.zeros((9, 9, 3), np.uint8), np.ones((9, 9)))


def instance(visibility, confidence=1.0, **fields):
    crop = np.ones((3, 3), bool)
    return Instance(
        FRAME, (3, 3, 6, 6), crop, visibility=visibility, confidence=confidence, p_clear=confidence, **fields
    )


def test_a_sure_detection_goes_before_a_doubtful_one():
    doubtful, sure = instance(0.99, confidence=0.4), instance(0.96)
    assert by_default([doubtful, sure]) == [sure, doubtful]
    assert (sure.reason, doubtful.reason) == (
        "96% visible, uncovered",
        "99% visible, uncovered, may not be one whole object",
    )


def test_support_breaks_a_near_tie_but_visibility_leads():
    pinned, free, hidden = instance(0.99, p_liftable=0.1), instance(0.98), instance(0.6)
    assert by_default([hidden, pinned, free]) == [free, pinned, hidden]


def test_a_poor_cover_moves_up_with_what_it_frees_but_never_to_the_front():
    first, poor, nearly_free, middling = instance(0.8), instance(0.68), instance(0.97), instance(0.75)
    nearly_free.covered_by = [poor]
    assert by_default([middling, nearly_free, poor, first]) == [first, poor, nearly_free, middling]


def test_after_the_first_pick_a_free_object_outweighs_a_small_doubt_that_a_hidden_one_does_not():
    for more, less, free in (0.999, 0.989, True), (0.7, 0.69, False):
        first, doubtful, sure = instance(1), instance(more, confidence=0.8), instance(less)
        assert by_default([doubtful, sure, first])[1] is (doubtful if free else sure)


def test_a_mask_too_small_to_assess_goes_last():
    speck = instance(0, confidence=0, p_liftable=0)
    first, buried = instance(0.99), instance(0.1)
    assert by_default([speck, buried, first]) == [first, buried, speck]


def test_a_cut_object_follows_the_surely_uncovered_ones_and_leads_the_hidden():
    whole, cut, hidden = [instance(0.99), instance(0.98)], instance(1), instance(0.88)
    cut.box_xyxy = (0, 0, 3, 3)
    assert by_default([cut, hidden, *whole]) == [*whole, cut, hidden]
    assert by_default([cut, hidden]) == [hidden, cut]  # for the first pick, the border weighs more


def test_in_a_cycle_the_most_visible_goes_first():
    a, b = instance(0.7), instance(0.8, confidence=0.1)
    a.covered_by, b.covered_by = [b], [a]
    assert by_default([a, b]) == [b, a]
    assert a.reason == "70% visible, under 1"


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1))
def test_nothing_comes_before_what_covers_it(seed):
    rng = np.random.default_rng(seed)
    pile = [instance(rng.random(), rng.random()) for _ in range(8)]
    for k, one in enumerate(pile):
        one.covered_by = [other for other in pile[:k] if rng.random() < 0.3]
    order = by_default([pile[k] for k in rng.permutation(8)])
    assert set(order) == set(pile)
    assert all(order.index(other) < order.index(one) for one in pile for other in one.covered_by)
