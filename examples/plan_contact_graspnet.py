"""Contact-GraspNet's PyTorch port on the first object only.

python examples/plan_contact_graspnet.py FRAME_FOLDER contact_graspnet_pytorch model.pt
"""

import sys

import pickorder
from pickorder_planners import contact_graspnet

if len(sys.argv) != 4:
    sys.exit(__doc__)
frame, checkout, checkpoint = sys.argv[1:]

# A script that has a GraspEstimator already needs only: pickorder.load_planner("contact_graspnet", model=estimator)
planner = pickorder.load_planner("contact_graspnet", checkout=checkout, checkpoint=checkpoint)

ranking = pickorder.rank_instances(pickorder.read_frame(frame))
plan = pickorder.plan_grasps(ranking, planner)  # for a Franka Hand, unless you pass gripper=
print(plan.grasps[0] if plan else plan.reason)

pred_grasps_cam = contact_graspnet.to_poses(plan.grasps)  # for robot code that expects Contact-GraspNet's poses
