"""What a checkpoint records of its run. It is JSON, with no path and no name of a video."""

from collections.abc import Iterable, Mapping
from typing import Any

from mmsurg.checkpoints.checkpoint import FORMAT_VERSION, Checkpoint
from mmsurg.checkpoints.features import describe_features
from mmsurg.datasets import SurgeryDataset
from mmsurg.models.parts import plain_settings
from mmsurg.version import __version__


def make_record(
    model: Mapping[str, Any],
    datasets: Mapping[str, SurgeryDataset],
    stages: Mapping[str, Checkpoint],
    ancestors: Iterable[Mapping[str, Any]],
) -> dict[str, Any]:
    """`ancestors` are the records of the other weights and features that the run starts from."""
    train, normalisation = datasets["train"], model.get("data_preprocessor") or {}
    records = [*ancestors, *(stage.record for stage in stages.values() if stage.record)]

    def videos(dataset: SurgeryDataset | None, key: str) -> list[str]:
        used = [] if dataset is None else map(dataset.digests_of, dataset.surgeries)
        return sorted(set().union(*used, *(record[key] for record in records)))

    blind = train.task.fit_blind(train.times, train.targets)
    return {
        "format": FORMAT_VERSION,
        "mmsurg": __version__,
        "model": plain_settings(model),
        "task": train.task.settings,
        "preprocessing": {
            **train.shrink.settings,
            **{key: normalisation.get(key) for key in ("mean", "std")},
        },
        "sampling": {
            kind: {"videos": count, "offsets": train.offsets(kind)}
            for kind, count in train.picture_kinds.items()
        },
        "features": describe_features(train),
        "absent_classes": train.absent_classes(),
        "blind": {name: fitted.tolist() for name, fitted in blind.items()},
        "trained_on": videos(train, "trained_on"),
        "chosen_on": videos(datasets.get("val"), "chosen_on"),
        "stages": {name: stage.digest for name, stage in stages.items()},
    }
