"""Tuning a model's decoder on the validation videos."""

import copy
from collections.abc import Sequence
from typing import Any

from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import nn

from mmsurg.models import HMMDecoder
from mmsurg.models.decoding.tuning import HeldOut, tune


class DecoderHook(Hook):
    """Chooses the settings after each validation, and so before that epoch's weights are saved.

    A validation is scored with the settings that the one before it chose.

    Args:
        decoder: One that was given no settings.
    """

    def __init__(self, decoder: HMMDecoder) -> None:
        self.decoder, self.answers = decoder, dict[str, Any]()

    @classmethod
    def for_model(cls, model: nn.Module) -> list[DecoderHook]:
        return [
            cls(m) for m in model.modules() if isinstance(m, HMMDecoder) and m.tunes_on_validation
        ]

    def after_val_iter(
        self, runner: Runner, batch_idx: int, outputs: Sequence[Any] = (), **_: Any
    ) -> None:
        for sample in outputs:
            if (labels := sample.gt_label.cpu().numpy()).max() >= 0:
                self.answers[sample.video_id] = (sample.undecoded_score.float().cpu(), labels)

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        # By name, since the sampler repeats videos to give each process as many.
        answers = {k: v for own in all_gather_object(self.answers) for k, v in own.items()}
        on_cpu, self.answers = copy.deepcopy(self.decoder).cpu(), {}
        self.decoder.use(tune([HeldOut(on_cpu, *answers[name]) for name in sorted(answers)]))
