"""A SurgFUTR model's clusters, painted over the frames (the paper's Figures 10 to 13)."""

from typing import Any

import cv2
import numpy as np
import torch
from mmaction.registry import HOOKS
from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.model import BaseModel
from mmengine.runner import Runner
from torch import Tensor, nn

from mmsurg.models import SinkhornStateNeck
from mmsurg.output_folder import OutputFolder
from mmsurg.reporting.colours import class_colours

_OPACITY, _SIDE = 0.45, 224


def has_clusters(model: nn.Module) -> bool:
    return any(isinstance(part, SinkhornStateNeck) for part in model.children())


@torch.no_grad()
def paint_clusters(model: BaseModel, clip: Tensor, frames: np.ndarray) -> np.ndarray:
    """A picture for each time step, side by side. A patch is coloured by its likeliest cluster.

    `clip` is the model's input [3, T, H, W], and `frames` the same as uint8 RGB [T, H, W, 3].
    """
    state = model.neck.encode(model.backbone(clip[None]))
    clusters = state.plan.argmax(-1).view(state.tokens.features.shape[1:4]).cpu().numpy()
    colours = np.array([[*bytes.fromhex(c[1:])] for c in class_colours(model.neck.num_clusters)])
    pictures = []
    for step, own in enumerate(clusters):
        frame = cv2.resize(frames[step * len(frames) // len(clusters)], (_SIDE, _SIDE))
        ids = cv2.resize(own.astype(np.uint16), (_SIDE, _SIDE), interpolation=cv2.INTER_NEAREST)
        picture = (1 - _OPACITY) * frame + _OPACITY * colours[ids]
        # Borders tell clusters apart where their colours do not.
        borders = np.diff(ids, axis=0, prepend=ids[:1]) | np.diff(ids, prepend=ids[:, :1])
        picture[borders > 0] = 255
        pictures.append(picture.astype(np.uint8))
    return np.hstack(pictures)


@HOOKS.register_module()
class ClusterHook(Hook):
    """Paints every `interval`th validation and test clip into the runner's visualizer.

    `test.py --show-dir DIR` turns it on, and saves the pictures in `out_dir` too.
    """

    def __init__(
        self,
        *,
        enable: bool = False,
        interval: int = 50,
        out_dir: str | None = None,
        show: bool = False,
        wait_time: float = 0,
    ) -> None:
        self.enable, self.interval, self.out_dir = enable, interval, out_dir
        self.show, self.wait_time = show, wait_time
        self._folder: OutputFolder | None = None

    def after_val_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self._paint(runner, runner.val_dataloader.batch_size * batch_idx, data_batch, runner.epoch)

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self._paint(runner, runner.test_dataloader.batch_size * batch_idx, data_batch, 0)

    def _paint(self, runner: Runner, first: int, batch: Any, step: int) -> None:
        model = runner.bare_model
        if not (self.enable and has_clusters(model) and is_main_process()):
            return
        for index in range(-first % self.interval, len(batch["inputs"]), self.interval):
            clips, sample = batch["inputs"][index], batch["data_samples"][index]
            given = model.data_preprocessor({"inputs": [clips], "data_samples": [sample]})["inputs"]
            picture = paint_clusters(model, given[0, 0], clips[0].movedim(0, -1).numpy())
            name = f"clusters_{sample.video_id}_{sample.time}"
            runner.visualizer.add_image(name, picture, step)
            if self.show:
                runner.visualizer.show(picture, name, self.wait_time)
            if self.out_dir:
                self._folder = self._folder or OutputFolder(
                    self.out_dir, "test", checkpoint=runner.tested_digest, option=None
                )
                with self._folder.writing(f"{name}.png") as partial:
                    partial.write_bytes(cv2.imencode(".png", picture[..., ::-1])[1].tobytes())
