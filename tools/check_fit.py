"""The table of `mmsurg fit` on real data: fit on some videos, and predict the others.

DATA holds any of these, which docs/fit.md describes:
    six_operations/           a custom dataset; each video is held out in turn
    cholec80/per_second.npz   `videoNN/phase` and `videoNN/tools`; 41 to 80 are held out
    salads50/features.npz     `split<K>_<N>_labels` and `..._features`; each K is held out in turn
"""

import argparse
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmsurg import Predictor
from mmsurg.apis import fit
from mmsurg.files import write_json, write_text
from mmsurg.media import CachedFeatures, CachedFrames, fill_features, open_frames
from mmsurg.reporting.tables import text_table
from mmsurg.scores.calibration import calibration_error
from mmsurg.scores.segments import edit_score, runs
from mmsurg.sources import open_pictures, read_dataset

SHUFFLES = 3
COLUMNS = {
    "accuracy": "accuracy",
    "edit": "edit",
    "held_out": "cross-validated",
    "promised": "promised",
    "shuffled": "lost in a new order",
}


@dataclass(frozen=True)
class Video:
    """`inputs` is a folder of images, or the features themselves."""

    name: str
    labels: np.ndarray
    inputs: Path | np.ndarray


def six_operations(data: Path) -> tuple[list[list[Video]], list[Video]]:
    surgeries = read_dataset("custom", data / "six_operations").values()
    videos = [Video(s.id, s.track("phase"), open_pictures(s).path) for s in surgeries]
    return [[video] for video in videos], videos


def tool_flags(data: Path) -> tuple[list[list[Video]], list[Video]]:
    arrays, names = (
        np.load(data / "cholec80/per_second.npz"),
        (f"video{n:02}" for n in range(1, 81)),
    )
    videos = [Video(name, arrays[f"{name}/phase"], arrays[f"{name}/tools"]) for name in names]
    return [videos[40:]], videos


def salads50(data: Path) -> tuple[list[list[Video]], list[Video]]:
    arrays = np.load(data / "salads50/features.npz")
    names = (key.removesuffix("_labels") for key in arrays if key.endswith("_labels"))
    videos = [Video(name, arrays[f"{name}_labels"], arrays[f"{name}_features"]) for name in names]
    return [[v for v in videos if v.name.startswith(f"split{k}_")] for k in range(1, 6)], videos


DATASETS = {reader.__name__: reader for reader in (six_operations, tool_flags, salads50)}


def write_dataset(root: Path, videos: Sequence[Video], classes: int) -> Path | None:
    """A custom dataset of these videos alone. Returns its folder of features, if it has one."""
    shutil.rmtree(root, ignore_errors=True)
    is_images = isinstance(videos[0].inputs, Path)
    inputs = root / ("frames" if is_images else "features")
    for folder in (root / "labels", inputs):
        folder.mkdir(parents=True)
    write_text(root / "classes.txt", "".join(f"class {index}\n" for index in range(classes)))
    for video in videos:
        rows = "".join(f"{t},class {label}\n" for t, label in enumerate(video.labels))
        write_text(root / "labels" / f"{video.name}.csv", f"second,phase\n{rows}")
        if isinstance(video.inputs, Path):
            (inputs / video.name).symlink_to(video.inputs.absolute())
        else:
            np.save(inputs / f"{video.name}.npy", video.inputs)
    return None if is_images else inputs


def shuffled_phases(labels: np.ndarray) -> Iterator[np.ndarray]:
    """The video's seconds, with its phases in random orders."""
    pieces, random = np.split(np.arange(len(labels)), runs(labels)[0][1:]), np.random.default_rng(0)
    for _ in range(SHUFFLES):
        yield np.concatenate([pieces[index] for index in random.permutation(len(pieces))])


def features_of(predictor: Predictor, video: Video) -> np.ndarray:
    """Through the cache, which the fits that train on this video share."""
    if isinstance(video.inputs, np.ndarray):
        return video.inputs.astype(np.float32)
    assert predictor.encoder
    frames = CachedFrames(open_frames(video.inputs, first_number=None), predictor.shrink)
    fill_features([cache := CachedFeatures(frames, predictor.encoder)], predictor.encoder)
    return cache.read()


def score_video(predictor: Predictor, video: Video, work: Path) -> dict[str, Any]:
    features = features_of(predictor, video)
    np.save(file := work / "features.npy", features)
    probabilities = predictor.predict(file).probabilities
    losses = []
    for order in shuffled_phases(video.labels):
        np.save(file, features[order])
        inputs = torch.from_numpy(features[order]), torch.arange(len(order))
        undecoded = predictor.head(*(x[None].to(predictor.device) for x in inputs))["logits"][0]
        answers = (undecoded.cpu().numpy(), predictor.predict(file).probabilities)
        before, after = (100 * (a.argmax(1) == video.labels[order]).mean() for a in answers)
        losses.append(before - after)
    return {
        "accuracy": 100 * (probabilities.argmax(1) == video.labels).mean(),
        "edit": edit_score(video.labels, probabilities.argmax(1)),
        "shuffled": np.mean(losses),
        "probabilities": probabilities,
    }


def measure(name: str, causal: bool, data: Path, work: Path) -> dict[str, Any]:
    (folds, videos), results, fits = DATASETS[name](data), [], []
    for number, fold in enumerate(folds, 1):
        folder = work / f"{name}-{'causal' if causal else 'offline'}-{number}"
        training = [video for video in videos if video.name not in {v.name for v in fold}]
        classes = 1 + max(int(video.labels.max()) for video in videos)
        features, start = write_dataset(folder / "data", training, classes), time.monotonic()
        fitted = fit(folder / "data", folder / "fit", causal=causal, features=features)
        seconds, predictor = time.monotonic() - start, Predictor.from_checkpoint(fitted.checkpoint)
        results += (scores := [score_video(predictor, video, folder) for video in fold])
        fits.append(
            {
                "chosen": fitted.summary["chosen"],
                "held_out": fitted.summary["held_out"]["accuracy"],
                "promised": fitted.summary["expected"]["accuracy"],
                "accuracy": np.mean([video["accuracy"] for video in scores]),
                "seconds": seconds,
            }
        )
    probabilities = np.concatenate([video["probabilities"] for video in results])
    truth = np.concatenate([video.labels for fold in folds for video in fold])
    return {
        **{key: np.mean([r[key] for r in results]) for key in ("accuracy", "edit", "shuffled")},
        **{key: np.mean([each[key] for each in fits]) for key in ("held_out", "promised")},
        "calibration": calibration_error(probabilities, truth),
        "fits": fits,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=list(DATASETS))
    parser.add_argument("--modes", nargs="+", choices=("causal", "offline"))
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/fit_check"))
    args, rows = parser.parse_args(), []
    for name in args.datasets:
        for mode in args.modes or ("causal", "offline"):
            row = measure(name, mode == "causal", args.data, args.work_dir)
            write_json(args.work_dir / f"{name}-{mode}.json", row)
            figures = (f"{row[key]:.1f}" for key in COLUMNS)
            rows.append((f"{name}, {mode}", *figures, f"{row['calibration']:.3f}"))
    print(text_table(rows, ("", *COLUMNS.values(), "calibration error")))


if __name__ == "__main__":
    main()
