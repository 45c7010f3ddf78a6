"""The steps of a whole-video pipeline."""

from typing import Any

import numpy as np
import torch
from mmaction.registry import TRANSFORMS
from mmaction.structures import ActionDataSample
from mmcv.transforms import BaseTransform
from mmengine.structures import BaseDataElement

from mmsurg.errors import UserError


@TRANSFORMS.register_module()
class LoadSequenceFeatures(BaseTransform):
    """Needs `features`. Adds `steps` (float32 [T, channels])."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        return results | {"steps": results["features"].read()}


@TRANSFORMS.register_module()
class PackSequence(BaseTransform):
    """Needs `steps` or `imgs`, `truth`, `video_id`, `subset`, `length`, `seconds` and `tracks`.

    Gives `inputs` (float32 [T, channels], or uint8 [T, H, W, 3]) and `data_samples`.
    """

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        about = {key: results[key] for key in ("video_id", "subset", "length", "seconds", "tracks")}
        sample = ActionDataSample(metainfo=about)
        truth = {key: torch.tensor(values) for key, values in results["truth"].items()}
        sample.truth, sample.gt_label = BaseDataElement(**truth), truth["label"]
        inputs = np.ascontiguousarray(results["steps" if "steps" in results else "imgs"])
        if len(inputs) != len(results["seconds"]):
            raise UserError(
                f"The pipeline gives {len(inputs)} frames for {len(results['seconds'])} seconds. "
                "Remove the step that makes several views of a frame, such as ThreeCrop."
            )
        return {"inputs": torch.from_numpy(inputs), "data_samples": sample}
