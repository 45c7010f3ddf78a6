"""The first and last steps of a clip pipeline."""

from typing import Any

import numpy as np
import torch
from mmaction.registry import TRANSFORMS
from mmaction.structures import ActionDataSample
from mmcv.transforms import BaseTransform


@TRANSFORMS.register_module()
class LoadClipFrames(BaseTransform):
    """Read a sample's frames from the frame cache.

    Needs `frames` and `frame_times`. Adds `imgs` (uint8 RGB [n, H, W, 3]), `img_shape` and
    `original_shape`.
    """

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        results["imgs"] = results["frames"].at(results["frame_times"])
        results["img_shape"] = results["original_shape"] = results["imgs"].shape[1:3]
        return results


@TRANSFORMS.register_module()
class PackClips(BaseTransform):
    """Needs `imgs`, `num_clips`, `target`, `video_id`, `time` and `horizon`.

    Gives `inputs` (uint8 [clips, 3, T, H, W], the current clip first) and `data_samples`.
    """

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        frames = torch.from_numpy(np.ascontiguousarray(results["imgs"]))
        sample = ActionDataSample(
            metainfo={key: results[key] for key in ("video_id", "time", "horizon")}
        )
        sample.gt_label = torch.tensor(results["target"])
        clips = frames.unflatten(0, (results["num_clips"], -1))
        return {"inputs": clips.permute(0, 4, 1, 2, 3), "data_samples": sample}
