import json

import numpy as np
import pytest
from grasp_scenes import Scene, brick

import pickorder
from pickorder import InputError, Ranking, plan_grasps
from pickorder.draw_plan import BEST_COLOUR
from pickorder.gripper import FRANKA_HAND, PLAIN_CUP, ROBOTIQ_2F85

XS_M = -0.15, 0.0, 0.15
SCENE = Scene([brick((0.04, 0.06, 0.04), x_m) for x_m in XS_M])


def ranked(covers=None):
    return Ranking.from_masks(SCENE.rgbd(), SCENE.labels, covers=covers)


def planner_for(*ranks, calls=None):
    def plan(rgbd, target):
        if calls is not None:
            calls.append((rgbd, target))
        if target.rank in ranks:
            yield from (SCENE.grasp((XS_M[target.rank], 0, 0.02), 0.06, score=score) for score in (0.2, 2.1, 1.0))

    return plan


def test_a_function_gets_the_whole_scene_and_only_the_first_object():
    ranking, calls = ranked(), []
    plan = plan_grasps(ranking, planner_for(0, 1, 2, calls=calls))
    assert calls == [(ranking.rgbd, ranking[0])]
    assert (plan.target, plan.skipped, plan.reason) == (ranking[0], [], None)
    assert [grasp.score for grasp in plan.grasps] == [2.1, 1.0, 0.2]


def test_it_falls_through_but_never_to_a_covered_object():
    ranking = ranked([(0, 1)])
    plan = plan_grasps(ranking, planner_for(1, 2))
    assert plan.target is ranking[2]
    assert plan.skipped == [(ranking[0], "the planner found no grasp"), (ranking[1], "covered by object 1")]
    assert json.loads(json.dumps(plan.to_dict(ranking)))["target"] == 2
    assert not plan_grasps(ranking, planner_for(1), targets=[ranking[1]])
    assert plan_grasps(ranking, planner_for(1), allow_covered=True).target is ranking[1]


def test_when_all_are_covered_only_the_first_is_tried():
    ranking = ranked([(0, 1), (1, 2), (2, 0)])
    assert plan_grasps(ranking, planner_for(0, 1)).target is ranking[0]
    assert not plan_grasps(ranking, planner_for(1, 2))


def test_targets_limit_the_choice_and_keep_the_order():
    ranking = ranked()
    assert plan_grasps(ranking, planner_for(0, 1, 2), targets=[ranking[2], ranking[1]]).target is ranking[1]
    assert plan_grasps(ranking, planner_for(0), targets=[]).reason == "no target was given"
    with pytest.raises(InputError, match="another ranking"):
        plan_grasps(ranking, targets=[ranked()[0]])


def test_a_target_is_an_instance_a_pixel_or_a_mask_alone_or_in_a_list():
    ranking = ranked()
    last, planner = ranking[2], planner_for(0, 1, 2)
    for target in last, last.pixel_xy, np.array(last.pixel_xy), last.mask:
        for targets in target, [target]:
            assert plan_grasps(ranking, planner, obstacles=None, filters=None, targets=targets).target is last


def test_no_grasp_is_an_ordinary_result_with_its_reasons():
    plan = plan_grasps(ranked(), planner_for(0), obstacles=[SCENE.box(brick((1, 1, 0.01), base_m=0.2))])
    assert (plan.target, plan.grasps, len(plan.skipped)) == (None, [], 3)
    assert "3 in collision with a known obstacle" in plan.skipped[0].reason
    assert plan_grasps(Ranking(SCENE.rgbd(), reason="the bin is empty")).reason == "the bin is empty"
    assert not plan_grasps(ranked(), lambda rgbd, target: None)


def test_an_object_without_depth_is_skipped():
    rgbd = pickorder.RGBD(SCENE.rgbd().rgb, SCENE.depth_m * (SCENE.labels != 1), SCENE.lens)
    plan = plan_grasps(Ranking.from_masks(rgbd, SCENE.labels), "suction")
    assert (plan.target.rank, plan.skipped[0].reason) == (1, "no depth on the object")


def test_filters_drop_grasps_and_moved_ones_are_checked_again():
    def reachable(rgbd, target, grasps):
        return [grasp for grasp in grasps if grasp.position_m[0] > -0.1]

    plan = plan_grasps(ranked(), planner_for(0, 1), filters=[reachable, pickorder.load_filter("min_score", score=0.5)])
    assert (plan.target.rank, len(plan.grasps)) == (1, 2)
    assert "3 dropped by the filter reachable" in plan.skipped[0].reason
    assert not plan_grasps(ranked(), planner_for(0), filters=[lambda *_: [SCENE.grasp((-0.15, 0, -0.02), 0.06)]])


def test_the_approach_cone_is_about_the_vertical_and_not_the_view():
    scene = Scene([brick((0.04, 0.06, 0.04))], tilt_deg=40)
    grasps = [scene.grasp((0, 0, 0.04), lean_deg=lean_deg) for lean_deg in (0, 15, 25)]
    cone = pickorder.load_filter("approach_cone", max_tilt_deg=20)
    assert plan_grasps(scene.ranking(), lambda *_: grasps, filters=[cone]).grasps == grasps[:2]


def test_which_gripper_is_checked():
    planner = planner_for(0)
    assert plan_grasps(ranked(), planner).gripper is ROBOTIQ_2F85
    assert plan_grasps(ranked(), lambda *_: [SCENE.grasp((-0.15, 0, 0.04))]).gripper is PLAIN_CUP
    planner.gripper = FRANKA_HAND
    assert plan_grasps(ranked(), planner).gripper is FRANKA_HAND
    assert "too wide" in plan_grasps(ranked(), planner, pickorder.Jaws(0.05)).reason


def test_bad_input_names_its_cause():
    rgb, depth_mm = SCENE.rgbd().rgb, (SCENE.depth_m * 1000).astype(np.uint16)
    in_mm = np.eye(4)
    in_mm[2, 3] = 600
    for call, message in [
        (lambda: plan_grasps(ranked(), lambda *_: [pickorder.Grasp(in_mm, 1)]), "in metres"),
        (lambda: plan_grasps(ranked(), planner_for(0)).to_dict(ranked()), "another ranking"),
        (lambda: plan_grasps(Ranking.from_masks(pickorder.RGBD(rgb, SCENE.depth_m), SCENE.labels)), "intrinsics"),
        (
            lambda: plan_grasps(Ranking.from_masks(pickorder.RGBD(rgb, depth_mm, SCENE.lens), SCENE.labels)),
            "depth_unit_m",
        ),
        (lambda: plan_grasps(ranked()[:2]), "targets="),
        (lambda: plan_grasps(ranked(), 3), "plan\\(rgbd, target\\)"),
        (lambda: plan_grasps(ranked(), lambda *_: [np.eye(4)]), "the planner's result"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_the_best_grasp_is_drawn_where_its_fingers_are():
    ranking = ranked()
    before = ranking.draw()
    after = np.array(pickorder.draw_grasps(ranking.rgbd, plan_grasps(ranking, planner_for(1)), before))
    rows, cols = np.nonzero((after == BEST_COLOUR).all(2))
    assert abs(cols.min() - (319.5 - 600 * 0.03 / 0.6)) < 3 and abs(cols.max() - (319.5 + 600 * 0.03 / 0.6)) < 3
    assert abs(rows.mean() - 239.5) < 1
    assert np.array_equal(before, ranking.draw())
    assert np.array_equal(pickorder.draw_grasps(ranking.rgbd, pickorder.Plan()), ranking.rgbd.rgb)


def test_drawing_names_an_argument_of_the_wrong_type():
    ranking = ranked()
    with pytest.raises(InputError, match="ranking.rgbd; got Ranking"):
        pickorder.draw_grasps(ranking, [])
    with pytest.raises(InputError, match="PIL image"):
        pickorder.draw_grasps(ranking.rgbd, [], ranking.rgbd.rgb)
