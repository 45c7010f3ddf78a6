"""mmengine metrics. Each stores one result a sample, since gathering cuts the list to that."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmaction.registry import METRICS
from mmengine.evaluator import BaseMetric

from mmsurg.errors import UserError
from mmsurg.evaluation.state_change import state_change_scores


class GatheredMetric(BaseMetric):
    def __init__(self, prefix: str | None = None) -> None:
        # "gpu" gathers through torch.distributed on any device; "cpu" needs a shared folder.
        super().__init__(collect_device="gpu", prefix=prefix)


def require_finite(predictions: np.ndarray) -> None:
    if not np.isfinite(predictions).all():
        raise UserError(
            "The model predicts NaN: its training diverged. Lower optim_wrapper.optimizer.lr."
        )


@METRICS.register_module()
class StateChangeMetric(GatheredMetric):
    """See `state_change_scores`."""

    default_prefix = "state_change"

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            self.results.append(tuple(sample[k].cpu().numpy() for k in ("pred_score", "gt_label")))

    def compute_metrics(self, results: list) -> dict[str, float]:
        probabilities, targets = map(np.stack, zip(*results, strict=True))
        require_finite(probabilities)
        return state_change_scores(probabilities, targets)
