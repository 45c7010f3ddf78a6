"""New operations, put together from the phases of the training videos."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from mmaction.registry import TRANSFORMS
from mmcv.transforms import BaseTransform

from mmsurg.datasets.feature_files import FeatureFile
from mmsurg.datasets.sequence_dataset import SurgicalSequenceDataset
from mmsurg.media import CachedFeatures
from mmsurg.scores.segments import runs
from mmsurg.tasks.tracks import require_single_label


class _Run(NamedTuple):
    """The steps `start` to `end` of a video that has these `features` and targets, `truth`."""

    features: FeatureFile | CachedFeatures
    truth: Mapping[str, np.ndarray]
    start: int
    end: int


@TRANSFORMS.register_module()
class SplicePhases(BaseTransform):
    """Takes the place of `LoadSequenceFeatures` in training, so that a few videos go further.

    The video keeps its order of phases. Each may come from another video, and changes its length.
    Needs `features`, `truth` and `dataset`. Adds `steps` (float32 [T, channels]), and replaces
    `truth` and `seconds`.

    Args:
        swap: The chance that a phase is replaced by a random example of its class.
        stretch: A phase becomes up to this many times longer or shorter.
    """

    def __init__(self, swap: float = 0.7, stretch: float = 1.5) -> None:
        self.swap, self.stretch = swap, stretch
        self._examples: dict[int, list[_Run]] = {}

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        self._examples = examples = self._examples or _runs_by_class(results["dataset"])
        truth = results["truth"]
        features, targets = [], []
        for start, end in zip(*runs(truth["label"]), strict=True):
            run, label = _Run(results["features"], truth, start, end), truth["label"][start]
            if label >= 0 and np.random.random() < self.swap:
                run = examples[label][np.random.randint(len(examples[label]))]
            length = (run.end - run.start) * self.stretch ** np.random.uniform(-1, 1)
            steps = np.linspace(run.start, run.end - 1, max(round(length), 1)).round().astype(int)
            features.append(run.features.read(steps))
            targets.append({name: values[steps] for name, values in run.truth.items()})
        joined = np.concatenate(features)
        truth = {name: np.concatenate([part[name] for part in targets]) for name in truth}
        return results | {"steps": joined, "truth": truth, "seconds": np.arange(len(joined))}


def _runs_by_class(dataset: SurgicalSequenceDataset) -> dict[int, list[_Run]]:
    found: dict[int, list[_Run]] = {}
    for video_id in dataset.videos:
        features, truth = dataset.features_of(video_id), dataset.targets_of(video_id)
        labels = require_single_label(truth["label"], dataset.task.track)
        for start, end in zip(*runs(labels), strict=True):
            found.setdefault(labels[start], []).append(_Run(features, truth, start, end))
    return found
