"""Two-finger grasps on the top object: python examples/plan_antipodal.py FRAME_FOLDER [PICTURE]"""

import sys

import pickorder

if len(sys.argv) not in (2, 3):
    sys.exit(__doc__)
rgbd = pickorder.read_frame(sys.argv[1])  # in your script: pickorder.RGBD(rgb, depth, intrinsics, depth_unit_m)
ranking = pickorder.rank_instances(rgbd)
plan = pickorder.plan_grasps(ranking, planner="antipodal", gripper="robotiq_2f85")

for instance, reason in plan.skipped:
    print(f"skipped object {instance.rank + 1}: {reason}")
print(f"object {plan.target.rank + 1}: {plan.grasps[0]}" if plan else plan.reason)
if len(sys.argv) > 2:
    pickorder.draw_grasps(rgbd, plan, ranking.draw()).save(sys.argv[2])
