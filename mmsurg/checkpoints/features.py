"""Whether a folder's features are of the kind that a model was trained on."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mmsurg.datasets import SurgeryDataset
from mmsurg.datasets.feature_files import FeatureFile, find_feature_files, read_about
from mmsurg.errors import UserError

# Extracting again at another precision changes a video's mean feature by less than this.
_TOLERANCE = 0.02


def describe_features(train: SurgeryDataset) -> dict[str, Any] | None:
    """For a record: the encoder, if `mmsurg extract` named it, and one video's mean feature."""
    video_id = next(iter(train.surgeries))
    if not isinstance(file := train.inputs_of(video_id), FeatureFile):
        return None
    about = read_about(file.path.parent) or {}
    sample = {"video": train.surgeries[video_id].digest, "mean": file.read().mean(0).tolist()}
    return {key: about[key] for key in ("encoder", "weights") if key in about} | sample


def require_encoder(trained: Mapping[str, Any], folder: Path) -> None:
    """`weights` is the better key, since it ignores the precision, but older folders lack it."""
    about = read_about(folder) or {}
    key = next((key for key in ("weights", "encoder") if key in about and key in trained), None)
    if key and about[key] != trained[key]:
        raise _other_encoder(folder)


def require_features(trained: Mapping[str, Any], dataset: SurgeryDataset, folder: Path) -> None:
    """Also tells the user's own features apart, if the folder has the recorded training video."""
    require_encoder(trained, folder)
    expected = np.array(trained["mean"])
    for video_id, path in find_feature_files(folder, dataset.source).items():
        mean = expected
        # A fault in a video that this run does not use is no reason to stop it.
        with suppress(UserError):
            if trained["video"] in dataset.digests_of(video_id):
                mean = FeatureFile(path, channels=len(expected)).read().mean(0)
        if np.linalg.norm(mean - expected) > _TOLERANCE * np.linalg.norm(expected):
            raise _other_encoder(folder)


def _other_encoder(folder: Path) -> UserError:
    return UserError(
        f"{folder} holds features of another encoder than the model was trained on. Give features "
        "from its own encoder, or train a model on these."
    )
