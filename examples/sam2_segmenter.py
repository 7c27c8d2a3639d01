"""Rank the masks of SAM 2.1, offered through the segmenter hook.

    pip install "transformers>=4.56" torch torchvision
    python examples/sam2_segmenter.py FRAME_FOLDER [PICTURE]

The weights (Apache 2.0, 150 MB) are downloaded on first use. SAM outlines the surroundings too, so in a cell
give `rank_instances` the bin as `region=`.
"""

import sys

import numpy as np
from PIL import Image

import pickorder
from pickorder.plugins import plugin_manager


class Sam2:
    requires = ("torch", "transformers")

    def __init__(self, model="facebook/sam2.1-hiera-tiny", points_per_side=16, device=None):
        from transformers import pipeline  # only now, so that listing plugins stays quick

        self._generate = pipeline("mask-generation", model=model, device=device)
        self._points_per_side = points_per_side

    def __call__(self, rgbd):
        found = self._generate(
            Image.fromarray(rgbd.rgb),
            points_per_crop=self._points_per_side,
            points_per_batch=32,
            pred_iou_thresh=0.7,
            stability_score_thresh=0.85,
        )
        return whole_objects([np.asarray(mask, bool) for mask in found["masks"]], rgbd.shape)


def whole_objects(masks, shape, largest_share=0.12):
    """A label image. SAM also outlines the bin and the print on a carton: drop what is huge or inside another mask."""
    labels = np.zeros(shape, np.uint16)
    for mask in sorted(masks, key=np.count_nonzero, reverse=True):
        if 0.0005 < mask.mean() < largest_share and np.mean(labels[mask] > 0) < 0.5:
            labels[mask & (labels == 0)] = labels.max() + 1
    return labels


@pickorder.hookimpl
def pickorder_segmenters():
    return {"sam2": Sam2}


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    plugin_manager().register(sys.modules[__name__])  # a packaged plugin has an entry point instead
    ranking = pickorder.rank_instances(pickorder.read_frame(sys.argv[1]), masks="sam2")
    print(*ranking, sep="\n")
    if len(sys.argv) > 2:
        ranking.draw().save(sys.argv[2])
