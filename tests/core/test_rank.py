"""rank_instances with the shipped model."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import imgviz
import numpy as np
import pytest
from drawn_scenes import INTRINSICS, STACK, draw, iou, owners
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import pickorder
from pickorder import RGBD, InputError, NoDepthError, rank_instances

RGB, DEPTH, LABELS, VISIBILITY = draw()
FRAME = RGBD(RGB, DEPTH, INTRINSICS, 0.001)


def assert_same(a, b):
    assert len(a) == len(b)
    assert (a.labels != b.labels).mean() < 1e-4
    assert [one.visibility for one in a] == pytest.approx([one.visibility for one in b], abs=2e-3)


def assert_sound(ranking):
    for one in ranking:
        low, high = one.visibility_interval
        assert 0 <= low <= one.visibility <= high <= 1
        assert 0 <= one.p_clear <= one.confidence <= 1 and 0 <= one.p_liftable <= 1
        assert one.mask.shape == ranking.rgbd.shape and one.mask.any() and one.reason
        assert all(other is not one and one.cover_probability[other] >= 0.5 for other in one.covered_by)


@pytest.mark.parametrize("masks", [None, LABELS, lambda rgbd: LABELS], ids=["found", "given", "function"])
def test_a_stack_is_taken_from_the_top(masks):
    ranking = rank_instances(FRAME, masks=masks)
    order = owners(ranking, LABELS)
    assert sorted(order) == [1, 2, 3, 4]
    assert order.index(3) < order.index(2) < order.index(1)
    for one, label in zip(ranking, order, strict=True):
        assert iou(one.mask, LABELS == label) > 0.9
        assert one.visibility == pytest.approx(VISIBILITY[label - 1], abs=0.13)
        assert owners(one.covered_by, LABELS) == {1: [2], 2: [3]}.get(label, [])
    assert owners(ranking.to_reach((170, 170)), LABELS) == [3, 2, 1]
    assert_sound(ranking)


def test_covers_cross_gaps_between_given_masks():
    masks = np.array([LABELS == k for k in (1, 2, 3, 4)])
    for shift in (-1, 1):
        for axis in (1, 2):
            masks = masks & np.roll(masks, shift, axis)
    ranking = rank_instances(FRAME, masks=masks)
    assert {one.source_id: [o.source_id for o in one.covered_by] for one in ranking} == {0: [1], 1: [2], 2: [], 3: []}
    assert all((one.mask == masks[one.source_id]).all() for one in ranking)


def test_the_plain_sort_follows_visibility_alone():
    values = [one.visibility for one in rank_instances(FRAME, order="visibility")]
    assert len(values) == 4 and values == sorted(values, reverse=True)


def test_an_object_cut_by_the_border_goes_after_a_whole_one():
    rgb, depth, labels, _ = draw([(0, 150, 130, 300, 60, (200, 60, 50)), STACK[3]])
    ranking = rank_instances(RGBD(rgb, depth), masks=labels)
    assert [(one.source_id, one.cut_by_border) for one in ranking] == [(2, False), (1, True)]
    assert "border" in ranking[1].reason


def test_a_real_tote_agrees_with_its_amodal_labels():
    tote = imgviz.data.arc2017()
    rgbd, visible = RGBD(tote["rgb"], tote["depth"]), tote["masks"] == 1
    truth = visible.sum((1, 2)) / (tote["masks"] > 0).sum((1, 2))
    given = rank_instances(rgbd, masks=visible)
    assert truth[given[0].source_id] > 0.95
    assert np.median([abs(one.visibility - truth[one.source_id]) for one in given]) < 0.15
    found = rank_instances(rgbd)  # the model merges these flat packs, but its first pick is on them and not on the tote
    assert visible.any(0)[found[0].mask].mean() > 0.85
    assert_sound(found)


@pytest.mark.parametrize("depth", [DEPTH * 4, DEPTH * 10, DEPTH / 1000, DEPTH.astype(np.float32)])
def test_the_depth_unit_and_intrinsics_do_not_matter(depth):
    assert_same(rank_instances(RGBD(RGB, depth)), rank_instances(FRAME))


@pytest.mark.parametrize("missing", [np.nan, np.inf, 65535, -1])
def test_every_spelling_of_a_hole_gives_one_result(missing):
    holes = np.random.default_rng(1).random((60, 80)).repeat(8, 0).repeat(8, 1) < 0.3
    ranking = rank_instances(RGBD(RGB, np.where(holes, np.float32(missing), DEPTH)))
    assert_same(ranking, rank_instances(RGBD(RGB, DEPTH * ~holes)))
    assert owners(ranking, LABELS)[0] in (3, 4)
    assert all(not holes[one.pixel_xy[::-1]] for one in ranking)
    assert_sound(ranking)


def test_mask_numbering_and_array_layout_do_not_matter():
    rgb, depth, labels = np.asfortranarray(RGB), DEPTH[::-1].copy()[::-1], np.array([0, 900, 7, 31, 2])[LABELS]
    before = rgb.copy(), depth.copy(), labels.copy()
    assert_same(rank_instances(RGBD(rgb, depth), masks=labels), rank_instances(FRAME, masks=LABELS))
    assert all((a == b).all() for a, b in zip(before, (rgb, depth, labels), strict=True))


@pytest.mark.parametrize("size", [(212, 159), (1280, 720), (1921, 1083), (480, 640)])
def test_results_are_in_input_pixels(size):
    rgb, depth, labels = (
        np.array(Image.fromarray(a).resize(size, Image.Resampling.NEAREST)) for a in (RGB, DEPTH, LABELS.astype("u1"))
    )
    ranking = rank_instances(RGBD(rgb, depth))
    for label in (1, 2, 3, 4):
        assert max(iou(one.mask, labels == label) for one in ranking) > 0.85
    assert np.sum([one.mask for one in ranking], axis=0).max() == 1


def test_zooming_in_on_a_pile_leaves_out_no_small_object_far_from_it():
    rgb, depth, labels, _ = draw([*STACK[:2], (585, 420, 615, 450, 25, (40, 90, 200))])
    assert sorted(owners(rank_instances(RGBD(rgb, depth)), labels)) == [1, 2, 3]


def test_a_dropped_ranking_frees_its_frame_at_once():
    gc.disable()
    try:
        ranking = rank_instances(RGBD(RGB, DEPTH))
        for one, other in (ranking[0], ranking[1]), (ranking[1], ranking[0]):
            one.cover_probability[other] = 0.1
        frame = weakref.ref(ranking.rgbd)
        del ranking, one, other
        assert frame() is None
    finally:
        gc.enable()


def test_a_ranking_can_be_sent_to_another_process():
    ranking = rank_instances(FRAME)
    assert pickle.loads(pickle.dumps(ranking)).to_dict() == ranking.to_dict()


def box_over_the_lone_block():
    T_camera_box = np.eye(4)
    T_camera_box[:3, 3] = 0.222, -0.125, 0.66
    return pickorder.Box(T_camera_box, (0.16, 0.14, 0.12))


@pytest.mark.parametrize("masks", [None, LABELS], ids=["found", "given"])
@pytest.mark.parametrize("region", [(490, 60, 600, 200), LABELS == 4, box_over_the_lone_block()])
def test_a_region_keeps_the_objects_in_it_whole(region, masks):
    (only,) = rank_instances(FRAME, masks=masks, region=region)
    assert iou(only.mask, LABELS == 4) > 0.9


def test_empty_and_cannot_see_are_different_outcomes():
    rgb, depth, *_ = draw([])
    empty = rank_instances(RGBD(rgb, depth))
    assert (len(empty), empty.reason, empty.blind_share) == (0, "no object found", 0)
    corner_only = depth * (np.arange(640) < 60)
    for blind in (depth * 0, np.full(depth.shape, np.nan), corner_only):
        with pytest.raises(NoDepthError, match="Cannot see"):
            rank_instances(RGBD(rgb, blind))
    with pytest.raises(NoDepthError):
        rank_instances(RGBD(RGB, DEPTH * (np.arange(640) < 300)), region=(400, 0, 640, 480))


def test_an_object_without_depth_is_not_reported_as_a_clean_empty_bin():
    rgb, depth, labels, _ = draw(STACK[:1])
    ranking = rank_instances(RGBD(rgb, depth * (labels == 0)))
    assert ranking.blind_share == pytest.approx(labels.mean())
    assert all(one.depth_share < 0.3 for one in ranking)
    assert ranking or "no depth" in ranking.reason


def test_an_empty_ranking_says_why():
    assert "no pixel" in rank_instances(FRAME, region=(700, 0, 800, 100)).reason
    assert "outside the region" in rank_instances(FRAME, masks=LABELS, region=(0, 0, 100, 100)).reason
    assert "masks hold no object" in rank_instances(FRAME, masks=np.zeros((0, 480, 640))).reason


def test_duplicates_specks_and_300_masks_are_all_returned():
    speck = np.zeros((480, 640), bool)
    speck[10, 10] = True
    ranking = rank_instances(FRAME, masks=[LABELS == 3, LABELS == 3, speck])
    assert len(ranking) == 3 and ranking[0].area_px > 1 and ranking[0].visibility > 0.9
    many = rank_instances(FRAME, masks=np.arange(1, 301).reshape(15, 20).repeat(32, 0).repeat(32, 1))
    assert sorted(one.source_id for one in many) == list(range(1, 301))
    assert_sound(ranking)
    assert_sound(many)


def test_threads_and_earlier_calls_change_nothing():
    frames = [RGBD(*draw(STACK[:count])[:2]) for count in (4, 1, 3, 2)]
    alone = [rank_instances(frame).to_dict() for frame in frames]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda frame: rank_instances(frame).to_dict(), frames * 2)) == alone * 2


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(1, 200), st.integers(1, 200), st.integers(0, 2**32 - 1), st.booleans())
def test_noise_of_any_size_gives_a_sound_result(height, width, seed, with_masks):
    rng = np.random.default_rng(seed)
    frame = RGBD(rng.integers(256, size=(height, width, 3), dtype=np.uint8), np.exp(rng.normal(0, 3, (height, width))))
    ranking = rank_instances(frame, masks=rng.integers(4, size=(height, width)) if with_masks else None)
    assert [one.rank for one in ranking] == list(range(len(ranking)))
    assert_sound(ranking)


def test_bad_arguments_are_named():
    with pytest.raises(InputError, match="'default' or 'visibility'"):
        rank_instances(FRAME, order="nearest")
    with pytest.raises(InputError, match="pickorder.RGBD"):
        rank_instances(RGB, DEPTH)


def test_a_box_that_the_camera_sees_through_is_empty_and_not_blind():
    rgb, depth, *_ = draw([])
    T_camera_box = np.eye(4)
    T_camera_box[2, 3] = depth.min() / 1000 - 0.06  # just clear of the floor
    holed = depth * (np.random.default_rng(0).random(depth.shape) > 0.02)
    for one, blind_share in (depth, 0), (holed, 0.02):
        ranking = rank_instances(RGBD(rgb, one, INTRINSICS, 0.001), region=pickorder.Box(T_camera_box, (0.3, 0.2, 0.1)))
        assert not ranking and ranking.blind_share == pytest.approx(blind_share, abs=0.003)


def test_a_box_behind_something_is_blind_and_not_empty():
    with pytest.raises(NoDepthError, match="in the way"):
        rank_instances(RGBD(RGB, DEPTH // 2, INTRINSICS, 0.001), region=box_over_the_lone_block())


def test_an_object_outside_the_region_still_covers():
    under = next(one for one in rank_instances(FRAME, masks=LABELS) if one.covered_by)
    ranking = rank_instances(FRAME, masks=LABELS, region=under.mask | (LABELS == 4))
    assert [one.covered_from_outside for one in ranking] == [False, True]
    assert "outside the region" in ranking[1].reason
    assert "outside the region" in pickorder.plan_grasps(ranking, "suction", targets=ranking[1]).reason
