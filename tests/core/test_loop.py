import json
import time

import numpy as np
import pytest
from loop_scenes import BIN, BLUE, GREEN, RED, T_BASE_CAMERA, Block, FakeRobot, Scene, from_above
from scipy.spatial.transform import Rotation

from pickorder import (
    RGBD,
    Box,
    CameraError,
    Cup,
    Cylinder,
    Grasp,
    InputError,
    NoDepthError,
    Ranking,
    RobotError,
    WriteError,
    clear_bin,
    read_log,
)


def start(scene, robot=None, **options):
    options = {"planner": from_above, "region": BIN, "rank": scene.rank} | options
    return clear_bin(scene, robot or FakeRobot(scene), **options)


def finish(scene, robot=None, **options):
    run = start(scene, robot, **options)
    return list(run), run.stop


def stack():
    """Red on green on blue, and another red one apart."""
    return (
        Block(0.5, 0, 0.09, RED),
        Block(0.5, 0.04, 0.06, GREEN),
        Block(0.5, 0.08, 0.03, BLUE),
        Block(0.45, -0.12, 0.095),
    )


def test_takes_from_the_top_and_looks_again_after_each_pick():
    a, b, c, apart = stack()
    robot = FakeRobot(scene := Scene(a, b, c, apart))
    run = start(scene, robot)
    assert robot.calls == [] and run.stop is None
    attempts = list(run)
    assert robot.taken == [apart, a, b, c] and robot.calls == ["look", "pick"] * 4 + ["look"]
    assert run.stop.reason == "empty" and run.stop.succeeded and (run.attempts, run.picked) == (4, 4)
    assert [len(attempt.ranking) for attempt in attempts] == [4, 3, 2, 1]
    assert np.allclose(T_BASE_CAMERA @ attempts[0].grasp.T_camera_grasp, robot.picks[0])
    assert set(attempts[0].timings_s) == {"look", "rank", "plan", "pick"} and str(attempts[0]).endswith("picked")
    with pytest.raises(InputError, match="once"):
        list(run)


def test_each_frames_own_pose_is_used():
    class Wrist(Scene):
        def capture(self):
            T = T_BASE_CAMERA.copy()
            T[:3, :3] = Rotation.from_rotvec((0.01 * self.frames, 0, 0.03 * self.frames)).as_matrix() @ T[:3, :3]
            T[:3, 3] += (0.01 * self.frames, 0, 0.03 * self.frames)
            self.T_base_camera = self.believed_pose = T
            return super().capture()

    attempts, stop = finish(Wrist(*stack()))
    assert len(attempts) == 4 and stop.reason == "empty"


def test_unreachable_grasps_then_objects_are_passed_over():
    far, near = Block(0.58, 0, 0.05), Block(0.45, 0)
    scene = Scene(far, near)
    robot = FakeRobot(scene, refusal=lambda pick: "too far" if pick.T_base_grasp[0, 3] > 0.44 else None)
    (attempt,), stop = finish(scene, robot)
    assert robot.taken == [near] and attempt.plan.skipped[0].reason == "every grasp was refused: 5 too far"
    assert stop.reason == "nothing graspable" and "too far" in stop.message


def test_a_failed_grasp_is_not_repeated_and_a_hopeless_object_waits(caplog):
    stuck, free = Block(0.5, 0.1, 0.05), Block(0.5, -0.1)
    robot = FakeRobot(scene := Scene(stuck, free), lambda block: "missed" if block is stuck else "picked")
    attempts, stop = finish(scene, robot)
    assert [attempt.outcome for attempt in attempts] == ["missed", "missed", "picked", "missed", "missed"]
    assert len({tuple(T[:2, 3].round(2)) for T in robot.picks}) == 5
    assert stop.reason == "nothing graspable" and "4 grasps on it have failed" in caplog.text


@pytest.mark.parametrize(
    ("options", "visibility", "p_liftable", "taken"),
    [({}, 0.95, 0.9, 1), ({}, 0.95, 0.2, 0), ({}, 0.5, 0.9, 0), ({"take_covered": True}, 0.5, 0.2, 1)],
)
def test_by_default_a_covered_object_is_taken_only_if_it_would_slip_out(options, visibility, p_liftable, taken):
    def rank(frame, region):
        ranking = scene.rank(frame, region)
        for instance in ranking[1:]:
            instance.visibility, instance.p_liftable = visibility, p_liftable
        return ranking

    scene = Scene(Block(0.5, 0, 0.06), Block(0.5, 0.05, 0.03))
    robot = FakeRobot(scene, refusal=lambda pick: "no" if pick.T_base_grasp[2, 3] > 0.05 else None)
    finish(scene, robot, rank=rank, **options)
    assert len(robot.taken) == taken


def test_an_object_under_something_outside_the_bin_stays():
    def rank(frame, region):
        ranking = scene.rank(frame, region)
        ranking[0].covered_from_outside, ranking[0].visibility = True, 0.5
        return ranking

    attempts, stop = finish(scene := Scene(Block(0.5, 0)), rank=rank)
    assert not attempts and "covered" in stop.message


def test_weak_grasps_wait_for_sure_ones_but_not_for_covered_objects():
    class Doubtful:
        sure_score = 0.5

        def plan(self, rgbd, target):
            top_m = round(0.7 - float(target.points_m[0, 2]), 2)
            score = {0.09: 0.2, 0.07: 0.3, 0.05: 0.6, 0.04: 0.9, 0.03: 1.0}[top_m]
            return [Grasp(grasp.T_camera_grasp, score) for grasp in list(from_above(rgbd, target))[-1:]]

    weakest, under = Block(0.55, 0.1, 0.09), Block(0.55, 0.14, 0.03)
    weak, sure, surer = Block(0.55, -0.1, 0.07), Block(0.43, -0.1, 0.05), Block(0.43, 0.1, 0.04)
    robot = FakeRobot(scene := Scene(weakest, under, weak, sure, surer))
    attempts, _ = finish(scene, robot, planner=Doubtful(), take_covered=True)
    assert robot.taken == [sure, surer, weak, weakest, under]
    assert [skip.reason for skip in attempts[0].plan.skipped] == ["its grasps are weak"] * 2


def test_walls_and_obstacles_keep_the_tool_out():
    robot = FakeRobot(scene := Scene(Block(0.5, 0.17)))
    assert "known obstacle" in finish(scene, robot, gripper=Cup(0.02, body=[Cylinder(0.1, 0.1)]))[1].message
    robot = FakeRobot(scene := Scene(Block(0.5, 0)))
    lamp = Box([[1, 0, 0, 0.5], [0, 1, 0, 0], [0, 0, 1, 0.2], [0, 0, 0, 1]], (0.1, 0.1, 0.02))
    assert "known obstacle" in finish(scene, robot, obstacles=[lamp])[1].message
    robot = FakeRobot(scene := Scene(Block(0.5, 0)))
    post = Box([[1, 0, 0, 0.5], [0, 1, 0, 0.4], [0, 0, 1, 0.15], [0, 0, 0, 1]], (0.05, 0.05, 0.3))
    assert finish(scene, robot, obstacles=[post])[0][0].pick.pile_top_m == pytest.approx(0.3)


@pytest.mark.parametrize(("limit", "reason"), [(0, "attempt limit"), (3, "attempt limit"), (4, "empty")])
def test_attempt_limit(limit, reason):
    attempts, stop = finish(Scene(*stack()), max_attempts=limit)
    assert (len(attempts), stop.reason) == (limit, reason)


@pytest.mark.parametrize(
    ("block", "reason"),
    [
        (Block(0.55, 0.1, side=0.025, has_depth=False, segmented=False), "cannot see"),  # glass
        (Block(0.55, 0.1, 0.3, segmented=False), "cannot see"),  # something hangs over the bin
        (Block(0.55, 0.1, 0.02, side=0.025, segmented=False), "nothing graspable"),
        (Block(0.636, 0.186, 0.02, side=0.025, segmented=False), "nothing graspable"),  # in a corner
        (Block(0.55, 0.1, side=0.008, has_depth=False, segmented=False), "empty"),  # a speck without depth
    ],
)
def test_empty_only_when_the_floor_is_seen_bare(block, reason):
    assert finish(Scene(block))[1].reason == reason


def test_a_bin_that_is_partly_out_of_view_or_has_gone_is_not_empty():
    aside = T_BASE_CAMERA + np.outer((0.12, 0, 0, 0), (0, 0, 0, 1))
    assert finish(Scene(T_base_camera=aside))[1].reason == "cannot see"
    raised = Box(BIN.T_camera_box + np.outer((0, 0, 0.08, 0), (0, 0, 0, 1)), BIN.size_m)
    assert "80 mm past the bin's floor" in finish(Scene(), region=raised)[1].message


@pytest.mark.parametrize("error", [CameraError, NoDepthError])
@pytest.mark.parametrize(("bad_frames", "reason"), [(2, "empty"), (3, "cannot see")])
def test_a_bad_frame_is_taken_again_but_not_for_ever(error, bad_frames, reason):
    class Flaky(Scene):
        def capture(self):
            frame = super().capture()
            if self.frames <= bad_frames:
                raise error("no luck")
            return frame

    assert finish(Flaky(Block(0.5, 0)))[1].reason == reason


def test_a_frozen_camera_is_caught_even_with_fresh_timestamps():
    scene = Scene(*stack())
    frame = scene.capture()
    scene.capture = lambda: RGBD(frame.rgb, frame.depth, frame.intrinsics, None, T_BASE_CAMERA, time.time())
    attempts, stop = finish(scene)
    assert len(attempts) == 1 and str(stop).startswith("cannot see: stale frame")


@pytest.mark.parametrize("error", [RobotError("jammed"), KeyboardInterrupt(), ZeroDivisionError()])
def test_an_error_stops_the_robot_and_is_logged(tmp_path, error):
    def fail(block):
        raise error

    robot = FakeRobot(scene := Scene(*stack()), fail)
    run = start(scene, robot, log=tmp_path)
    if isinstance(error, RobotError):
        assert [attempt.outcome for attempt in run] == ["fault"] and str(run.stop) == "robot fault: jammed"
    else:
        with pytest.raises(type(error)):
            list(run)
    assert robot.calls == ["look", "pick", "stop"] and read_log(tmp_path).stop == run.stop


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"region": (0, 0, 10, 10)}, "Box"),
        ({"max_attempts": -1}, "max_attempts"),
        ({"smallest_object_m": 20}, "smallest_object_m"),
        ({"planner": "sucton"}, "suction"),
        ({"filters": ["aproach_cone"]}, "Unknown filter"),
    ],
)
def test_bad_arguments_are_refused_before_anything_moves(options, cause):
    with pytest.raises(InputError, match=cause):
        start(Scene(), **options)


def test_frames_need_a_pose():
    scene = Scene()
    scene.believed_pose = None
    with pytest.raises(InputError, match="T_base_camera"):
        finish(scene)


def test_the_log_keeps_every_frame_and_decision(tmp_path):
    attempts, stop = finish(Scene(*stack()), log=tmp_path / "run")
    log = read_log(tmp_path / "run")
    assert log.stop == stop and len(log.looks) == 5 and log.looks[-1].outcome is None
    for look, attempt in zip(log.looks, attempts, strict=False):
        assert np.array_equal(look.frame.depth, attempt.frame.depth) and look.outcome == "picked"
        assert np.allclose(look.T_base_grasp, attempt.pick.T_base_grasp)
        assert look.ranking == json.loads(attempt.ranking.to_json())
        assert look.region.contains(attempt.instance.points_m).all()
    with pytest.raises(WriteError, match="not empty"):
        start(Scene(), log=tmp_path / "run")


def test_the_log_reads_after_a_crash_at_any_point(tmp_path):
    finish(Scene(Block(0.5, 0)), log=tmp_path)
    whole = (tmp_path / "log.jsonl").read_bytes()
    for end in range(whole.index(b"\n") + 1, len(whole), 97):
        (tmp_path / "log.jsonl").write_bytes(whole[:end])
        log = read_log(tmp_path)
        assert log.stop is None and len(log.looks) == whole[: whole.rindex(b"\n", 0, end)].count(b'"frame"')
    (tmp_path / "log.jsonl").write_bytes(whole.replace(b'"version": 1', b'"version": 2', 1))
    with pytest.raises(InputError, match="version is 2"):
        read_log(tmp_path)


def test_a_pick_is_on_disk_before_the_robot_moves(tmp_path):
    seen = []
    scene = Scene(Block(0.5, 0))
    finish(scene, FakeRobot(scene, lambda block: seen.append(read_log(tmp_path).looks[-1]) or "picked"), log=tmp_path)
    assert seen[0].T_base_grasp is not None and seen[0].outcome is None


@pytest.mark.parametrize("form", ["pixel", "mask", "instance"])
def test_retrieval_removes_only_what_lies_on_the_target(form):
    a, b, c, apart = stack()
    robot = FakeRobot(scene := Scene(a, b, c, apart))
    instance = scene.rank(scene.capture(), Box(np.eye(4), (9, 9, 9)))[-1]
    target = {"pixel": scene.pixel_of(0.5, 0.1, 0.03), "mask": instance.mask, "instance": instance}[form]
    attempts, stop = finish(scene, robot, target=target)
    assert robot.taken == [a, b, c] and stop.reason == "retrieved" and attempts[-1].instance is attempts[-1].goal


@pytest.mark.parametrize("seed", range(12))
def test_the_target_is_followed_among_look_alikes_as_the_pile_shifts(seed):
    rng = np.random.default_rng(seed)
    cover, target = Block(0.5, 0.03, 0.06), Block(0.5, 0, 0.03)
    twins = [Block(0.5 + dx, dy, 0.03) for dx, dy in [(0.095, 0), (-0.095, 0), (0, -0.095)]]

    def jostle(block):
        if block is cover:
            target.x, target.y = np.add((target.x, target.y), rng.uniform(-0.03, 0.03, 2))
        return "picked"

    robot = FakeRobot(scene := Scene(cover, *twins, target), jostle)
    _, stop = finish(scene, robot, target=scene.pixel_of(0.5, -0.015, 0.03))
    assert robot.taken == [cover, target] and stop.reason == "retrieved"


def test_a_target_that_vanishes_is_lost_and_its_twin_is_not_taken():
    cover, target, twin = Block(0.5, 0.03, 0.06, GREEN), Block(0.5, 0, 0.03), Block(0.5, -0.065, 0.03)
    scene = Scene(cover, target, twin)
    robot = FakeRobot(scene, lambda block: scene.blocks.remove(target) or "picked")
    _, stop = finish(scene, robot, target=scene.pixel_of(0.5, -0.015, 0.03))
    assert robot.taken == [cover] and stop.reason == "target lost"


def test_a_dropped_target_is_not_confused_with_a_twin_that_it_knocked():
    target, twin = Block(0.5, 0, 0.03), Block(0.5, -0.13, 0.03)
    scene = Scene(target, twin)

    def drop_outside(block):
        scene.blocks.remove(target)
        twin.y = -0.08
        return "dropped"

    attempts, stop = finish(scene, FakeRobot(scene, drop_outside), target=scene.pixel_of(0.5, 0, 0.03))
    assert len(attempts) == 1 and stop.reason == "target lost"


def test_a_target_on_the_background_is_lost_before_any_pick():
    attempts, stop = finish(Scene(*stack()), target=(2, 2))
    assert attempts == [] and stop.reason == "target lost" and "background" in stop.message


@pytest.mark.parametrize("colour", [RED, GREEN])
def test_a_target_that_is_only_nudged_when_a_merged_neighbour_goes_is_not_called_retrieved(colour):
    target, neighbour = Block(0.5, -0.05, 0.03, side=0.04), Block(0.5, 0.02, 0.03, colour, side=0.1)
    scene = Scene(target, neighbour, Block(0.5, -0.085, 0.06, BLUE, side=0.04))

    def merged(frame, region):  # a neighbour of the target's own colour is told apart once, at the first look
        ranking = scene.rank(frame, region)
        if len(ranking) != 2:
            return ranking
        return Ranking.from_masks(frame, [ranking.labels > 0])

    def nudge(block):
        target.top += 0.01 * (block is neighbour)
        return "picked"

    if colour == GREEN:
        scene.blocks.pop()
    _, stop = finish(scene, FakeRobot(scene, nudge), rank=merged, target=scene.pixel_of(0.5, -0.045, 0.03))
    assert scene.blocks == [] and stop.reason == "retrieved"


@pytest.mark.parametrize("shift_m", [0.06, 0.08])
@pytest.mark.parametrize(("colour", "confidence"), [(GREEN, 1.0), (RED, 0.9)])
@pytest.mark.parametrize("looks_that_find_it", [1, 3])
def test_a_target_that_is_knocked_aside_when_a_merged_neighbour_goes_is_lost_and_not_retrieved(
    shift_m, colour, confidence, looks_that_find_it
):
    target, neighbour = Block(0.5, -0.05, 0.03, side=0.04), Block(0.5, 0.02, 0.03, colour, side=0.1)
    scene = Scene(target, neighbour)

    def merged(frame, region):
        if scene.frames > 1 + looks_that_find_it:
            return Ranking(frame)
        ranking = Ranking.from_masks(frame, [scene.rank(frame, region).labels > 0])
        ranking[0].confidence = confidence
        return ranking

    def knock(block):
        target.y -= shift_m
        return "picked"

    _, stop = finish(scene, FakeRobot(scene, knock), rank=merged, target=scene.pixel_of(0.5, -0.045, 0.03))
    assert scene.blocks == [target] and stop.reason == "target lost" and "neighbour" in stop.message


def test_a_target_that_was_seen_in_its_place_after_the_pick_is_not_called_retrieved():
    target, neighbour = Block(0.5, -0.05, 0.03, side=0.04), Block(0.5, 0.02, 0.03, side=0.1)
    scene = Scene(target, neighbour)

    def merged_then_blind(frame, region):
        if neighbour in scene.blocks:
            return Ranking.from_masks(frame, [scene.rank(frame, region).labels > 0])
        target.top += 0.01  # so that only the first look finds its surface unmoved
        return Ranking(frame)

    _, stop = finish(scene, rank=merged_then_blind, target=scene.pixel_of(0.5, -0.045, 0.03))
    assert scene.blocks == [target] and stop.reason == "target lost"


@pytest.mark.parametrize(
    ("confidence", "twin", "reason"),
    [
        (1.0, Block(0.5, 0, 0.1), "retrieved"),
        (0.9, Block(0.5, 0, 0.1), "target lost"),
        (0.9, Block(0.5, 0, 0.025), "retrieved"),  # too far down to be the target
        (0.9, Block(0.5, 0.04, 0.1), "retrieved"),  # partly seen before, as another object
    ],
)
def test_a_twin_under_the_target_is_left_in_the_bin(confidence, twin, reason):
    target = Block(0.5, 0, 0.125)
    robot = FakeRobot(scene := Scene(target, twin))

    def rank(frame, region):
        ranking = scene.rank(frame, region)
        ranking[0].confidence = confidence
        return ranking

    _, stop = finish(scene, robot, rank=rank, target=scene.pixel_of(0.5, 0, 0.125))
    assert robot.taken == [target] and stop.reason == reason


@pytest.mark.parametrize(("freed", "reason"), [(True, "retrieved"), (False, "nothing graspable")])
def test_a_hemmed_in_target_costs_its_close_neighbours_and_no_others(freed, reason):
    target, close, far = Block(0.5, 0, 0.03), Block(0.5, 0.07, 0.04, GREEN), Block(0.5, -0.11, 0.04, BLUE)
    scene = Scene(target, close, far)

    def refusal(pick):
        return (
            "no room" if target.is_under(*pick.T_base_grasp[:2, 3]) and (close in scene.blocks or not freed) else None
        )

    robot = FakeRobot(scene, refusal=refusal)
    _, stop = finish(scene, robot, target=scene.pixel_of(0.5, 0, 0.03))
    assert robot.taken == [close, target][: 1 + freed] and stop.reason == reason


@pytest.mark.parametrize(("count", "reason"), [(4, "empty"), (1, "nothing graspable")])
def test_what_fills_all_four_corners_alike_is_the_bin(count, reason):
    corners = [Block(0.5 + x, y, 0.012, side=0.025, segmented=False) for x in (-0.138, 0.138) for y in (-0.188, 0.188)]
    assert finish(Scene(*corners[:count]))[1].reason == reason


def test_a_neighbour_merged_into_the_targets_mask_is_not_passed_off_as_the_target():
    target, neighbour = Block(0.5, -0.05, 0.03, side=0.04), Block(0.5, 0.02, 0.03, side=0.1)
    robot = FakeRobot(scene := Scene(target, neighbour))

    def merged(frame, region):
        masks = [instance.mask for instance in scene.rank(frame, region)]
        return Ranking.from_masks(frame, [np.any(masks, axis=0)]) if masks else Ranking(frame)

    _, stop = finish(scene, robot, rank=merged, target=scene.pixel_of(0.5, -0.055, 0.03))
    assert robot.taken == [neighbour, target] and stop.reason == "retrieved"
