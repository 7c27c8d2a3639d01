"""The TensorFlow Contact-GraspNet, which stays in its own environment, on the first object only.

python examples/plan_contact_graspnet_tf.py FRAME_FOLDER contact_graspnet ITS_ENVIRONMENT/bin/python

Its inference.py shows windows once it has saved the grasps. Close them to go on.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import pickorder
from pickorder_planners import contact_graspnet

if len(sys.argv) != 4:
    sys.exit(__doc__)
frame, checkout, their_python = sys.argv[1:]


def tensorflow_planner(rgbd, target):
    with tempfile.TemporaryDirectory() as folder:
        scene = Path(folder) / f"{Path(folder).name}.npz"  # a new name, so that no earlier result can be read
        contact_graspnet.write_scene(scene, rgbd, target)
        options = [f"--np_path={scene}", "--local_regions", "--filter_grasps"]
        subprocess.run([their_python, "contact_graspnet/inference.py", *options], cwd=checkout, check=True)
    return contact_graspnet.read_predictions(Path(checkout) / "results" / f"predictions_{scene.name}")


ranking = pickorder.rank_instances(pickorder.read_frame(frame))
plan = pickorder.plan_grasps(ranking, tensorflow_planner, gripper="franka_hand")
print(plan.grasps[0] if plan else plan.reason)
