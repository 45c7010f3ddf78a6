"""Five-fold frame accuracy of the temporal models on per-frame scores of 50 Salads.

The file holds `split<K>_<N>_features` [steps, 18] and `split<K>_<N>_labels` [steps] for each video.
"""

import argparse
import statistics
from pathlib import Path

import numpy as np

from mmsurg.apis import evaluate, load_config, shipped_configs, train
from mmsurg.files import write_json, write_text

# The same for every fold. No video validates: the last epoch is scored.
SHARED = {
    "data.name": "custom",
    "train_cfg.max_epochs": 16,
    "optim_wrapper.dtype": "float32",
    "optim_wrapper.optimizer.lr": 3e-3,
    "param_scheduler": {"type": "WarmupCosineLR", "by_epoch": False, "warmup_share": 0.05},
    **dict.fromkeys(("val_dataloader", "val_cfg", "val_evaluator")),
}
SMALL: dict = {
    "model.cls_head.width": 32,
    "model.cls_head.state_size": 16,
    "model.cls_head.head_channels": 32,
    "model.cls_head.dropout": 0.2,
}
# The contextual model underfits at that width.
WIDER = SMALL | {
    "model.cls_head.width": 64,
    "train_cfg.max_epochs": 28,
    "optim_wrapper.optimizer.type": "AdamW",
    "optim_wrapper.optimizer.weight_decay": 1.0,
    "optim_wrapper.optimizer.lr": 2e-3,
}
MODELS: dict[str, tuple[str, dict]] = {
    "HID-SSM, causal": ("causal_custom", SMALL),
    "HID-SSM, contextual": ("contextual_custom", WIDER),
    "Mamba-2": ("mamba2_cholec80", SMALL),
    "TeCNO": ("tecno_cholec80", {}),
}


def write_dataset(file: Path, root: Path) -> dict[str, float]:
    """A custom dataset with its own features. Returns each video's accuracy by argmax."""
    for name in ("labels", "features"):
        (root / name).mkdir(parents=True, exist_ok=True)
    arrays, accuracies = np.load(file), {}
    for video in (key.removesuffix("_labels") for key in arrays if key.endswith("_labels")):
        labels, features = arrays[f"{video}_labels"], arrays[f"{video}_features"]
        np.save(root / "features" / f"{video}.npy", features)
        rows = "".join(f"{step},{label}\n" for step, label in enumerate(labels))
        write_text(root / "labels" / f"{video}.csv", f"second,label\n{rows}")
        accuracies[video] = 100 * float((features.argmax(1) == labels).mean())
    return accuracies


def five_fold(model: str, seed: int, folder: Path, videos: list[str]) -> float:
    """The mean over videos, each scored by the model that did not train on it."""
    config, own = MODELS[model]
    total = 0.0
    for fold in sorted({video.partition("_")[0] for video in videos}):
        test = [video for video in videos if video.startswith(f"{fold}_")]
        options = {
            "data.root": str(folder / "data"),
            "data.features": str(folder / "data" / "features"),
            "data.split": {"train": sorted({*videos} - {*test}), "val": [], "test": test},
            "randomness.seed": seed,
            "work_dir": str(folder / f"{config}-seed{seed}-{fold}"),
        }
        cfg = load_config(shipped_configs() / "hid_ssm" / f"{config}.py", SHARED | own | options)
        total += len(test) * evaluate(cfg, train(cfg, quiet=True), quiet=True)["phase/accuracy"]
    return total / len(videos)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", type=Path, help="the .npz file")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/salads50"))
    args = parser.parse_args()
    by_argmax = write_dataset(args.features, args.work_dir / "data")
    scores = {"Per-frame argmax": [statistics.mean(by_argmax.values())]}
    for model in args.models:
        seeds = range(args.seeds)
        scores[model] = [five_fold(model, seed, args.work_dir, list(by_argmax)) for seed in seeds]
        write_json(args.work_dir / "scores.json", scores)
    for model, values in scores.items():
        spread = f" +- {statistics.stdev(values):.1f}" if len(values) > 1 else ""
        print(f"{model:20} {statistics.mean(values):.1f}{spread}")


if __name__ == "__main__":
    main()
