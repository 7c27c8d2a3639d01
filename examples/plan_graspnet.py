"""GraspNet-1Billion on the first object only, ending in the .npy file of a GraspGroup.

python examples/plan_graspnet.py FRAME_FOLDER graspnet-baseline checkpoint-rs.tar grasps.npy
"""

import sys

import pickorder
from pickorder_planners import graspnet

if len(sys.argv) != 5:
    sys.exit(__doc__)
frame, checkout, checkpoint, output = sys.argv[1:]

# A script that has the network already needs only: pickorder.load_planner("graspnet", model=net)
planner = pickorder.load_planner("graspnet", checkout=checkout, checkpoint=checkpoint)

ranking = pickorder.rank_instances(pickorder.read_frame(frame))
plan = pickorder.plan_grasps(ranking, planner, gripper="robotiq_2f85")
print(plan.grasps[0] if plan else plan.reason)

graspnet.write_grasp_group(output, plan.grasps)  # or, in memory: graspnet.to_grasp_group(plan.grasps)
