"""Suction grasps for your own cup: python examples/plan_suction.py FRAME_FOLDER"""

import sys

import pickorder

if len(sys.argv) != 2:
    sys.exit(__doc__)

# A 25 mm cup on a 15 cm tube, then the robot's wrist.
cup = pickorder.Cup(diameter_m=0.025, body=[pickorder.Cylinder(0.02, 0.15), pickorder.Cylinder(0.09, 0.1)])

rgbd = pickorder.read_frame(sys.argv[1])  # in your script: pickorder.RGBD(rgb, depth, intrinsics, depth_unit_m)
ranking = pickorder.rank_instances(rgbd)
plan = pickorder.plan_grasps(ranking, planner="suction", gripper=cup, filters=["approach_cone"])

print(f"object {plan.target.rank + 1}: {plan.grasps[0]}" if plan else plan.reason)
