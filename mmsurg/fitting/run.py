"""The steps of a fit, from checking the data to writing the results."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mmengine.device import get_device

from mmsurg.distributed.gpus import require_usable_gpu
from mmsurg.engine.logs import quietly
from mmsurg.errors import UserError, listing
from mmsurg.files import file_digest
from mmsurg.fitting import summary
from mmsurg.fitting.candidates import (
    AVERAGE,
    FINE_TUNED,
    FROZEN,
    PATIENTS_FOR_FINE_TUNING,
    Recipe,
)
from mmsurg.fitting.estimate import estimate
from mmsurg.fitting.features import FrozenFeatures
from mmsurg.fitting.folds import FoldRunner
from mmsurg.fitting.results import FORMAT_VERSION, MODEL, REPORT, RESULTS, save_results
from mmsurg.fitting.selection import Selection
from mmsurg.fitting.videos import LabelledVideos, find_labelled
from mmsurg.models.encoders import ENCODERS
from mmsurg.output_folder import OutputFolder
from mmsurg.sources.custom.folder import is_read
from mmsurg.version import __version__


@dataclass(frozen=True)
class Fit:
    """What `fit` made.

    Args:
        checkpoint: The model, trained on every labelled video.
        report: The HTML page.
        summary: The report's figures, as in `fit.json`.
    """

    checkpoint: Path
    report: Path
    summary: dict[str, Any]


def fit(
    data: str | Path,
    out: str | Path,
    *,
    causal: bool = False,
    track: str = "phase",
    encoder: str | None = None,
    features: str | Path | None = None,
    options: Mapping[str, Any] | None = None,
) -> Fit:
    """Choose a phase model by cross-validation, and train it on all labelled videos.

    Args:
        data: The folder of a `custom` dataset.
        out: The folder for the results.
        causal: Make a model that sees only the past, and so can stream.
        track: The labels to learn.
        encoder: One of `mmsurg.models.encoders.ENCODERS`.
        features: A folder of `.npy` files that takes the place of an encoder.
        options: Settings for `configs/fit/frozen_custom.py`, as `--cfg-options` gives them.
    """
    root, folder = Path(data).expanduser().absolute(), OutputFolder(out, "fit")
    if encoder and features:
        raise UserError("--features takes the place of an encoder. Leave out one of the two.")
    if is_read(folder.path, root):
        raise UserError(f"{out} would be read as a part of the dataset. Name a folder outside it.")
    folder.require_free(RESULTS)
    require_usable_gpu()
    settings = {"data.root": str(root), "data.track": track, "encoder": encoder}
    if features:
        settings["data.features"] = str(Path(features).expanduser().absolute())
    work = folder.path.absolute() / "work"
    recipe = Recipe(settings | {"model.cls_head.causal": causal} | dict(options or {}), work)

    runner, fine_tunes, notes = _prepare(recipe)
    videos = runner.videos
    _say([f"Cross-validating the candidates on {len(videos.folds)} folds."])
    answers = runner.answers(FROZEN) | (runner.answers([FINE_TUNED]) if fine_tunes else {})
    selection = Selection(answers, videos.folds)
    chosen, decoding = selection.choose()
    cfg = recipe.config(chosen, list(videos.labels), decoding=decoding)
    _say([f"Training the best on all videos: {chosen.title}."])
    checkpoint = runner.train("All videos", cfg)

    held_out, each = selection.held_out(), {c: selection.held_out(c) for c in answers}
    _say(["Training on fewer patients, for the learning curve."] if videos.curve_patients else [])
    curve = {
        count: selection.held_out(chosen, runner.answers([chosen], count)[chosen])
        for count in videos.curve_patients
    }
    figures = {
        "format": FORMAT_VERSION,
        "mmsurg": __version__,
        "checkpoint": file_digest(checkpoint),
        "causal": bool(cfg.model.cls_head.causal),
        "track": cfg.train_dataloader.dataset.track,
        "encoder": _encoder_name(recipe) if cfg.model.backbone else None,
        "classes": list(videos.classes),
        "patients": videos.patient_count,
        "folds": videos.folds,
        "chosen": chosen.name,
        "decoding": decoding._asdict(),
        "held_out": summary.scores_of(videos, held_out) | summary.phase_errors(videos, held_out),
        "candidates": {
            c.name: asdict(c)
            | summary.scores_of(videos, each[c])
            | {"undecoded": summary.scores_of(videos, {v: a.probabilities for v, a in own.items()})}
            for c, own in answers.items()
        },
        "learning_curve": summary.learning_curve(
            videos, curve | {videos.fold_patients: each[chosen]}
        ),
        "notes": notes,
    }
    figures["expected"] = summary.expected_accuracy(
        figures["held_out"], figures["learning_curve"], videos.patient_count
    )
    if earlier := save_results(folder.path, checkpoint, cfg, figures, runner.dataset, held_out):
        _say([f"The earlier results moved to {earlier}."])
    return Fit(folder.path / MODEL, folder.path / REPORT, figures)


def _prepare(recipe: Recipe) -> tuple[FoldRunner, bool, list[str]]:
    """Check, estimate and extract. Also returns whether to try fine-tuning, and the notes."""
    ids, notes = find_labelled(recipe.unresolved())
    with quietly():
        frozen = FrozenFeatures(recipe.config(AVERAGE, ids))
    videos = LabelledVideos.of(frozen.dataset)
    if rare := summary.rare_classes(videos):
        notes.append(f"Fewer than two patients show {listing(rare, 30)}. Label more that do.")
    _say([*(f"Note: {note}" for note in notes), frozen.dataset.describe()])

    recipe.size_to([len(seconds) for seconds in videos.seconds.values()])
    has_enough = videos.patient_count >= PATIENTS_FOR_FINE_TUNING
    fine_tunes = has_enough and frozen.encoder is not None and get_device() == "cuda"
    _say([estimate(frozen, videos, recipe.config(FINE_TUNED if fine_tunes else AVERAGE, ids))])
    features = frozen.extract(recipe.work_dir / "features")
    return FoldRunner(recipe, frozen.dataset, features), fine_tunes, notes


def _encoder_name(recipe: Recipe) -> str:
    """As `--encoder` takes it or, if it is none of those, as timm does."""
    backbone = recipe.unresolved().model.backbone.to_dict()
    named = (name for name, e in ENCODERS.items() if e.backbone.items() <= backbone.items())
    return next(named, backbone.get("model_name", backbone["type"]))


def _say(lines: Sequence[object]) -> None:
    for line in lines:
        print(line, file=sys.stderr)
