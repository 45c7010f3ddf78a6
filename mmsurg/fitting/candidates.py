"""The models that `fit` compares, and their configs, sized to the data."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config

from mmsurg.config import load_config, resolve, shipped_configs
from mmsurg.config.files import apply_options
from mmsurg.dotted import is_under
from mmsurg.models.decoding.decoder import Decoding

# HID-SSM's stride brings a typical video to about this many steps.
_STEPS_IN_VIDEO, _LONGEST_STRIDE = 300, 16
_UPDATES, _EPOCHS = 700, (8, 40)
# With fewer, a fine-tuned encoder learns the patients and not the phases.
PATIENTS_FOR_FINE_TUNING = 10


@dataclass(frozen=True)
class Candidate:
    """A model that `fit` may choose.

    Args:
        name: Its name in the JSON summary.
        title: Its name in the report.
        heads: The heads of the config's ensemble that it keeps.
        fine_tunes: Whether the encoder is trained too.
    """

    name: str
    title: str
    heads: tuple[str, ...]
    fine_tunes: bool = False


PROBE = Candidate("probe", "Linear probe", ("probe",))
AVERAGE = Candidate("average", "Average of the probe and HID-SSM", ("probe", "hid_ssm"))
# The steadiest on a few videos first.
FROZEN = (PROBE, AVERAGE, Candidate("hid_ssm", "HID-SSM", ("hid_ssm",)))
FINE_TUNED = Candidate("fine_tuned", "Average, with a fine-tuned encoder", AVERAGE.heads, True)


class Recipe:
    """Makes the config of any candidate on any of the videos.

    Args:
        options: Dotted settings that say where the data is, and those that the user gave.
        work_dir: Where the runs go.
    """

    def __init__(self, options: Mapping[str, Any], work_dir: Path) -> None:
        self.options, self.work_dir, self.sized = dict(options), work_dir, dict[str, Any]()
        self._files: dict[bool, Config] = {}

    def size_to(self, lengths: Sequence[int]) -> None:
        """`lengths` are the videos' seconds that have a frame."""
        stride = np.clip(round(np.median(lengths) / _STEPS_IN_VIDEO), 1, _LONGEST_STRIDE)
        self.sized = {
            "model.cls_head.heads.hid_ssm.stride": int(stride),
            "train_cfg.max_epochs": int(np.clip(round(_UPDATES / len(lengths)), *_EPOCHS)),
        }

    def unresolved(self, fine_tunes: bool = False) -> Config:
        if fine_tunes not in self._files:
            name = "fine_tuned_custom.py" if fine_tunes else "frozen_custom.py"
            own = {
                k: v for k, v in self.options.items() if fine_tunes or not is_under(k, ["stages"])
            }
            self._files[fine_tunes] = load_config(shipped_configs() / "fit" / name, own)
        sized = {name: value for name, value in self.sized.items() if name not in self.options}
        return apply_options(copy.deepcopy(self._files[fine_tunes]), sized)

    def config(
        self,
        candidate: Candidate,
        videos: Sequence[str],
        *,
        features: Path | None = None,
        decoding: Decoding | None = None,
    ) -> Config:
        """Resolved, to train on `videos` with no validation. `features` replace the encoder."""
        cfg = self.unresolved(candidate.fine_tunes)
        options: dict[str, Any] = {
            **dict.fromkeys(("val_dataloader", "val_cfg", "val_evaluator")),
            "data.split": {"_delete_": True, "train": list(videos), "val": [], "test": []},
            "default_hooks.checkpoint": {"save_best": None, "interval": 0},
            "work_dir": str(self.work_dir / candidate.name),
            "stages_dir": str(self.work_dir / "runs"),
        }
        if features:
            options["data.features"] = str(features)
        if decoding:
            options["model.decoder"] = decoding._asdict()
        if candidate == PROBE:
            options["train_cfg.max_epochs"] = 1
        heads = cfg.model.cls_head.heads
        cfg.model.cls_head.heads = {name: heads[name] for name in candidate.heads}
        return resolve(apply_options(cfg, options))
