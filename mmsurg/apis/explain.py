"""The HID-SSM paper's Figures 3 and 4, for any video."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.device import get_device

from mmsurg.datasets.feature_files import FeatureFile
from mmsurg.engine import Checkpoint
from mmsurg.engine.encoding import FrameEncoder
from mmsurg.errors import UserError
from mmsurg.media import CachedFeatures, CachedFrames, Frames, fill_features, open_frames
from mmsurg.models import HIDSSMHead
from mmsurg.models.inspection import inspect_head
from mmsurg.sources import source_class
from mmsurg.sources.alignment import labels_per_second
from mmsurg.sources.label_files import read_track
from mmsurg.sources.pictures import END_TOLERANCE_SECONDS


def explain(
    checkpoint: str | Path,
    video: str | Path,
    out: str | Path,
    *,
    labels: str | Path | None = None,
    at: Sequence[int] = (),
    suffix: str = "png",
) -> list[Path]:
    """Draw the mixer, its rows for the seconds `at`, and the timescales. Returns the files.

    `video` is a video file, a folder of 1 fps images, or a `.npy` file of features.
    """
    # Drawing needs half a second of imports, which other commands need not pay.
    from mmsurg.visualization import ssm_figures

    saved = Checkpoint.read(checkpoint)
    model, path = saved.build_model().to(get_device()), Path(video).expanduser()
    if not isinstance(model.cls_head, HIDSSMHead) or not model.cls_head.global_blocks:
        raise UserError(f"{saved.path} has no state-space layers. Give an HID-SSM checkpoint.")
    task = (saved.record or {})["task"]
    source = FeatureFile(path) if path.suffix == ".npy" else open_frames(path, first_number=None)
    seconds = source.seconds if isinstance(source, FeatureFile) else source.seconds()
    if absent := [second for second in at if second not in seconds]:
        raise UserError(
            f"{path} has no frame at {absent[0]} s; it ends at {seconds[-1]}. Mend --at."
        )
    truth = _read_truth(Path(labels).expanduser(), task, source) if labels else None

    features = torch.from_numpy(_features(model, source)).to(get_device())
    inner = inspect_head(model.cls_head, features, rows=np.searchsorted(seconds, at).tolist())
    ribbons = ssm_figures.Ribbons(task["classes"], seconds, inner.prediction, truth)
    folder = Path(out).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    figures = {
        "mixer": ssm_figures.draw_mixer(inner, ribbons),
        "weights": ssm_figures.draw_weights(inner, ribbons),
        "timescales": ssm_figures.draw_timescales(inner, ribbons),
    }
    files = {name: folder / f"{path.resolve().stem}-{name}.{suffix}" for name in figures}
    for name, figure in figures.items():
        ssm_figures.save(figure, files[name])
    return list(files.values())


def _features(model: Any, source: FeatureFile | Frames) -> np.ndarray:
    if isinstance(source, FeatureFile):
        if source.channels != model.cls_head.in_channels:
            raise UserError(
                f"{source.path} has {source.channels} channels, and the model takes "
                f"{model.cls_head.in_channels}. Give features like those it was trained on."
            )
        return source.read()
    encoder = FrameEncoder(model)
    cache = CachedFeatures(CachedFrames(source, model.size), encoder)
    fill_features([cache], encoder)
    return cache.read()


def _read_truth(file: Path, task: dict[str, Any], source: FeatureFile | Frames) -> np.ndarray:
    rows, reader = read_track(file, task["track"]), source_class(task["dataset"])
    ids = rows.class_ids(task["classes"], reader.first_class)
    if isinstance(source, Frames) and source.kind == "video":
        truth = labels_per_second(rows, ids, source)
    else:
        # With no video to count frames by, the labels are taken to span the recording.
        rate = max(round(rows.end / source.duration), 1) if rows.in_frames else 1
        truth = labels_per_second(rows, ids, None, rate)
    if len(truth) > source.duration + END_TOLERANCE_SECONDS + 1:
        raise rows.fault(
            -1,
            f"the labels last {len(truth)} s, and the video {source.duration:.0f}. Give its own.",
        )
    return truth
