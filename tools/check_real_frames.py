"""Trains SurgFUTR's recipe for a few videos on six Cholec80 operations, and prints its table.

The task is the state change of each tool. Three folds each test on two videos, choose their
checkpoint on one, and train on three. Finished runs are reused. docs/surgfutr.md has the result.
"""

import argparse
import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config, DictAction

from mmsurg.benchmark.summaries import difference, draw_scores, summary
from mmsurg.benchmark.transitions import transition_distances
from mmsurg.checkpoints import RunFolder
from mmsurg.config import load_config, open_dataset, resolve, shipped_configs
from mmsurg.config.stages import stage_config
from mmsurg.distributed.ranks import report_errors
from mmsurg.engine.logs import quietly
from mmsurg.evaluation import Results, label_table_probabilities
from mmsurg.evaluation.results import RESULTS_FILE
from mmsurg.models.backbones.token_cache import keeping_tokens
from mmsurg.reporting.tables import Cell, Table
from mmsurg.stages.scoring import score
from mmsurg.stages.training import Trainer
from mmsurg.tasks.state_change import PRIORS
from mmsurg.upstream.mixed_precision import DTYPES, training_dtype
from real_frames.probes import DINOV2, OWN, Probes

FOLDS = (
    {"train": [3, 5, 41], "val": [4], "test": [1, 2]},
    {"train": [1, 2, 41], "val": [5], "test": [3, 4]},
    {"train": [2, 3, 4], "val": [1], "test": [5, 41]},
)
METHODS = {"baseline": "Baseline", "lite": "Lite", "s": "S", "teacher": "Teacher", "ts": "TS"}
TABLE = "Table, told the current tools"
# So that the log has the state's statistics for every step.
EACH_STEP = ("default_hooks.logger.interval", "log_processor.window_size")
REQUIRED_GAIN, MOST_COSINE, NEIGHBOURS = 8, 0.9, (2, 16)


class Study:
    """Runs the folds, and holds for each row or figure what each fold gave."""

    def __init__(self, root: Path, folder: Path, loop: str, options: dict[str, Any]) -> None:
        self.folder, self.loop, self.trainer = folder, loop, Trainer()
        data = {"data.name": "cholec80", "data.root": str(root), "data.track": "tool"}
        self.options: dict[str, Any] = {**data, "stages_dir": str(folder / "runs"), **options}
        self.results: dict[str, list[Results]] = defaultdict(list)
        self.logged: dict[tuple[str, str], list[float]] = defaultdict(list)
        self.distances: dict[tuple[str, str], list[float]] = defaultdict(list)

    def config(self, method: str, fold: int) -> Config:
        if method == "teacher":
            return stage_config(self.config("ts", fold), "teacher")
        options = self.options | {"data.split": FOLDS[fold]}
        for prefix in ("", "stages.teacher.options."):
            options |= {prefix + name: 1 for name in EACH_STEP}
        options = {
            k: v for k, v in options.items() if method == "ts" or not k.startswith("stages.")
        }
        return load_config(shipped_configs() / "surgfutr" / f"{method}_custom.py", options)

    def run(self, method: str, fold: int) -> None:
        cfg, title = resolve(self.config(method, fold)), METHODS[method]
        with quietly():
            checkpoint = self.trainer.ensure(title, cfg, cfg.stages_dir)
            cfg.load_from = str(checkpoint)
            cfg.work_dir = out = str(self.folder / self.loop / f"{method}-fold{fold + 1}")
            cfg[f"{self.loop}_evaluator"].out_dir = out
            scores = score(cfg, self.loop)
        print(f"Fold {fold + 1}, {title}: mAP {scores['state_change/mAP']:.2f}", flush=True)
        self.results[title].append(Results.read(Path(out, RESULTS_FILE)))
        for log in checkpoint.parent.glob("*/vis_data/scalars.json"):
            for step in map(json.loads, log.read_text().splitlines()):
                for name in step.keys() & {"centroid_cosine", "graph_neighbours"}:
                    self.logged[title, name].append(step[name])
        if teacher := RunFolder(checkpoint.parent).stage_paths().get("teacher"):
            with keeping_tokens(DTYPES[training_dtype(cfg.optim_wrapper)]):
                found = transition_distances(cfg, checkpoint, teacher, self.loop)
            for measure, guesses in found.items():
                for guess, values in guesses.items():
                    self.distances[guess, measure] += values.tolist()

    def add_floors(self) -> None:
        probes, models = Probes(self.config("baseline", 0)), next(iter(self.results.values()))
        floors: dict[str, list[Results]] = defaultdict(list)
        for fold, like in enumerate(models):
            cfg = self.config("baseline", fold)
            sparse = {**cfg.data.clip_sampler, "train_stride": None, "train_repeats": 1}
            known = open_dataset(cfg, "train", clip_sampler=sparse).targets
            table = replace(like, prediction=label_table_probabilities(known, like.target))
            rows = {PRIORS: like.blind()[PRIORS], **probes.results(cfg, like, self.loop)}
            for name, results in (rows | {TABLE: table}).items():
                floors[name].append(results)
        self.results = floors | self.results

    def score_table(self) -> Table:
        drawn = draw_scores({name: [_pooled(folds)] for name, folds in self.results.items()})
        videos, rows = sum(len(fold[self.loop]) for fold in FOLDS), {}
        for name, scores in drawn.items():
            rows[name] = {"mAP": summary(scores["mAP"], videos)}
            if name != DINOV2:
                gain = difference(scores["mAP"], drawn[DINOV2]["mAP"], videos)
                rows[name]["Minus the DINOv2 probe"] = gain
            for fold, results in enumerate(self.results[name], 1):
                rows[name][f"Fold {fold}"] = Cell(results.plain_scores()["mAP"])
            rows[name] |= {key: Cell(float(scores[key][0, 0])) for key in ("class_mAP", "F1")}
        note = "The folds' clips are pooled. [95% interval] from resampling the videos."
        return Table(f"Tool state changes, {self.loop} videos", list(rows[PRIORS]), rows, [note])

    def checks(self, table: Table) -> dict[str, bool]:
        mean = {name: row["mAP"].mean or 0 for name, row in table.rows.items()}
        checks, floor = {}, max(mean[PRIORS] + REQUIRED_GAIN, mean[OWN], mean[DINOV2])
        for title in (title for title in METHODS.values() if title in mean):
            claim = f"{title} beats the priors by {REQUIRED_GAIN} and both probes"
            checks[claim] = mean[title] > floor
        if {"Teacher", "TS"} <= mean.keys():
            checks["The teacher is above TS"] = mean["Teacher"] > mean["TS"]
        for (title, name), values in self.logged.items():
            least, most = (-1, MOST_COSINE) if name == "centroid_cosine" else NEIGHBOURS
            claim = f"{title}: {name} stays from {min(values):.2f} to {max(values):.2f}"
            checks[claim] = least <= min(values) and max(values) < most
        for (guess, measure), values in self.distances.items():
            ours, theirs = np.mean(self.distances["ActDyn", measure]), np.mean(values)
            if guess != "ActDyn":
                claim = f"ActDyn beats {guess} in {measure}, {ours:.3f} against {theirs:.3f}"
                checks[claim] = bool(ours < theirs)
        return checks


def _pooled(folds: list[Results]) -> Results:
    columns = ("video", "time", "horizon", "target", "prediction")
    return Results(folds[0].about, *(np.concatenate([vars(f)[c] for f in folds]) for c in columns))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="a Cholec80 folder with videos 1 to 5 and 41")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/real_frames_check"))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument(
        "--subset", choices=("val", "test"), default="test", help="val, while you choose settings"
    )
    parser.add_argument("--cfg-options", nargs="+", action=DictAction, default={})
    args = parser.parse_args()
    report_errors()
    study = Study(args.root, args.work_dir, args.subset, args.cfg_options)
    with keeping_tokens():
        for fold in range(len(FOLDS)):
            for method in dict.fromkeys(args.methods):
                study.run(method, fold)
    study.add_floors()
    checks = study.checks(table := study.score_table())
    print(f"\n{table.markdown()}")
    for claim, holds in checks.items():
        print("pass" if holds else "FAIL", claim)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    raise SystemExit(main())
