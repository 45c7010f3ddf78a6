"""The HID-SSM paper's Figures 3 and 4, for any video."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from mmsurg.errors import UserError
from mmsurg.files import sampled_digest
from mmsurg.models import HIDSSMHead
from mmsurg.models.hid_ssm.inspection import inspect_head
from mmsurg.output_folder import OutputFolder
from mmsurg.prediction.extras import read_truth
from mmsurg.prediction.predictor import Predictor
from mmsurg.tasks.phase import PhaseTask

_TITLE = "mmsurg, checkpoint"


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

    predictor, path = Predictor.from_checkpoint(checkpoint), Path(video).expanduser()
    head, task, source = predictor.model.cls_head, predictor.task, predictor.open(path)
    if not isinstance(head, HIDSSMHead) or not head.global_blocks:
        raise UserError(f"{checkpoint} has no state-space layers. Give an HID-SSM checkpoint.")
    if not isinstance(task, PhaseTask):
        raise UserError(f"{checkpoint} predicts no phases, under which the figures are drawn.")
    seconds = source.seconds()
    if absent := [second for second in at if second not in seconds]:
        raise UserError(
            f"{path} has no frame at {absent[0]} s; it ends at {seconds[-1]}. Correct --at."
        )
    truth = read_truth(Path(labels).expanduser(), task, source) if labels else None
    drawings = {
        "mixer": ssm_figures.draw_mixer,
        "weights": ssm_figures.draw_weights,
        "timescales": ssm_figures.draw_timescales,
    }
    files = {f"{path.resolve().stem}-{name}.{suffix}": draw for name, draw in drawings.items()}
    folder = OutputFolder(out, "explain", checkpoint=predictor.digest, is_from_0_3=_is_from_0_3)
    folder.require_free(files, digest := sampled_digest(source.files()))

    features = torch.from_numpy(predictor.encode_recording(source, progress=True)["features"]).to(
        predictor.device
    )
    inner = inspect_head(head, features, np.searchsorted(seconds, at).tolist(), seconds)
    ribbons = ssm_figures.Ribbons(task["classes"], seconds, inner.prediction, truth)
    metadata = {"Title": f"{_TITLE} {predictor.digest}"}
    for name, draw in files.items():
        with folder.writing(name, digest) as partial:
            draw(inner, ribbons).savefig(partial, dpi=150, metadata=metadata)
    return [folder.path / name for name in files]


def _is_from_0_3(file: Path, source: str) -> bool:
    """The metadata of its figures names Matplotlib, and no checkpoint."""
    data = file.read_bytes() if file.is_file() else b""
    return b"Matplotlib" in data and _TITLE.encode() not in data
