"""The forecaster on MultiBypass140's real timelines, with simulated features.

A feature is the true step as a one-hot row, but a fifth of the seconds, in bursts, show another.
"""

import argparse
from pathlib import Path

import numpy as np

from mmsurg.apis import evaluate, load_config, shipped_configs, train
from mmsurg.evaluation import Results
from mmsurg.sources import read_dataset
from mmsurg.sources.public.multibypass140_classes import STEPS

WRONG_SHARE, MEAN_BURST_SECONDS = 0.2, 10
SETTINGS = {
    "model.cls_head.width": 96,
    "model.cls_head.state_size": 16,
    "model.cls_head.head_channels": 48,
    "model.cls_head.dropout": 0.0,
    "model.cls_head.proposal_layers": 1,
    "model.cls_head.global_layers": 3,
    "optim_wrapper.optimizer.lr": 3e-3,
    "train_cfg.max_epochs": 20,
    "train_cfg.val_interval": 2,
}
NO_HISTORY = {"model.cls_head.local_layers": 0, "model.cls_head.global_layers": 0}


def simulate(steps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    means = MEAN_BURST_SECONDS * np.array([(1 - WRONG_SHARE) / WRONG_SHARE, 1])
    lengths = rng.geometric(1 / means, (len(steps), 2))
    shifts = rng.integers(1, len(STEPS), lengths.shape) * [0, 1]
    shown = (steps + shifts.repeat(lengths.ravel())[: len(steps)]) % len(STEPS)
    return np.eye(len(STEPS), dtype=np.float32)[shown] * (steps >= 0)[:, None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="MultiBypass140's folder; only its labels are read")
    parser.add_argument("--subset", choices=("val", "test"), default="test")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/forecaster_check"))
    args = parser.parse_args()
    (features := args.work_dir / "features").mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for video_id, surgery in read_dataset("multibypass140", args.root).items():
        np.save(features / f"{video_id}.npy", simulate(surgery.labels["step"], rng))

    for name, changes in {"forecaster": {}, "no_history": NO_HISTORY}.items():
        options = {
            "data.root": args.root,
            "data.features": str(features),
            "work_dir": str(args.work_dir / name),
            "test_dataloader.dataset.subset": args.subset,
            "test_evaluator.out_dir": str(args.work_dir / name / args.subset),
        }
        file = shipped_configs() / "forecast" / "multibypass140.py"
        cfg = load_config(file, SETTINGS | changes | options)
        scores = evaluate(cfg, train(cfg, quiet=True), quiet=True)
        shown = ("rsd/MAE", "phase_transition/wMAE", "step_transition/wMAE", "coverage")
        print(name, *(f"{key} {scores[f'forecast/{key}']:.3f}" for key in shown), flush=True)
    clock = Results.read(args.work_dir / name / args.subset / "rsd/results.npz").blind()["Clock"]
    print(f"clock rsd/MAE {clock.plain_scores()['MAE']:.3f}")
    print("The timelines are real, and the features simulated.")


if __name__ == "__main__":
    main()
