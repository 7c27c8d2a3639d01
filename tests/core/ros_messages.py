"""Real ROS 1 and ROS 2 messages, which have been through their wire format."""

from functools import cache

import numpy as np
from rosbags.typesys import Stores, get_typestore

STAMP_S = 1_700_000_000.25


class Ros:
    def __init__(self, version):
        self.version, self.store = version, get_typestore(Stores.ROS1_NOETIC if version == 1 else Stores.ROS2_HUMBLE)

    def part(self, kind, /, **fields):
        return self.store.types[kind.replace("/", "/msg/")](**fields)

    def message(self, kind, frame_id="colour_optical", stamp_s=STAMP_S, **fields):
        stamp = self.part("builtin_interfaces/Time", sec=int(stamp_s), nanosec=round(stamp_s % 1 * 1e9))
        header = self.part(
            "std_msgs/Header", stamp=stamp, frame_id=frame_id, **({"seq": 7} if self.version == 1 else {})
        )
        message, wire = (
            self.part(f"sensor_msgs/{kind}", header=header, **fields),
            "ros1" if self.version == 1 else "cdr",
        )
        sent = getattr(self.store, f"serialize_{wire}")(message, message.__msgtype__)
        return getattr(self.store, f"deserialize_{wire}")(sent, message.__msgtype__)

    def image(self, pixels, encoding, padding=0, big=False, **header):
        data = padded_rows(pixels.astype(pixels.dtype.newbyteorder(">" if big else "<")), padding)
        size = {"height": pixels.shape[0], "width": pixels.shape[1], "step": data.shape[1]}
        return self.message("Image", encoding=encoding, is_bigendian=big, data=data.ravel(), **size, **header)

    def camera_info(self, K, size, D=(), P=None, model="plumb_bob", binning=(0, 0), roi=(0, 0, 0, 0), **header):
        matrices = {"D": D, "K": K, "R": np.eye(3), "P": np.c_[K if P is None else P, np.zeros(3)]}
        matrices = {k if self.version == 1 else k.lower(): np.array(v, float).ravel() for k, v in matrices.items()}
        window = dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True))
        return self.message(
            "CameraInfo",
            width=size[0],
            height=size[1],
            binning_x=binning[0],
            binning_y=binning[1],
            distortion_model=model,
            roi=self.part("sensor_msgs/RegionOfInterest", do_rectify=False, **window),
            **matrices,
            **header,
        )

    def cloud(self, points, rgb=None, padding=0, big=False):
        """Laid out as PCL does: 32 bytes a point, with the colour in the bits of a float."""
        order, names = ">" if big else "<", {"x": 0, "y": 4, "z": 8} | ({} if rgb is None else {"rgb": 16})
        words = np.zeros((*points.shape[:2], 8), f"{order}f4")
        words[..., :3] = points
        if rgb is not None:
            words.view(f"{order}u4")[..., 4] = rgb @ np.array([1 << 16, 1 << 8, 1])
        data = padded_rows(words, padding)
        return self.message(
            "PointCloud2",
            height=points.shape[0],
            width=points.shape[1],
            point_step=32,
            row_step=data.shape[1],
            fields=[
                self.part("sensor_msgs/PointField", name=k, offset=at, datatype=7, count=1) for k, at in names.items()
            ],
            is_bigendian=big,
            is_dense=False,
            data=data.ravel(),
        )


def padded_rows(values, padding):
    rows = np.frombuffer(values.tobytes(), np.uint8).reshape(len(values), -1)
    return np.pad(rows, ((0, 0), (0, padding)), constant_values=171)


ros_version = cache(Ros)
