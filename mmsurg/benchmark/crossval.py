"""K-fold cross-validation: each fold trains all its stages afresh."""

import copy
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mmengine import Config

from mmsurg.config import resolve
from mmsurg.config.data import loops_of
from mmsurg.config.resolving import work_dir_of
from mmsurg.distributed.ranks import join_ranks, on_main
from mmsurg.dotted import lookup
from mmsurg.errors import UserError
from mmsurg.files import digest_of, file_digest
from mmsurg.output_folder import OutputFolder
from mmsurg.reporting.tables import Table
from mmsurg.sources import open_source
from mmsurg.stages.scoring import score
from mmsurg.stages.training import Trainer

FORMAT_VERSION = 1


@dataclass(frozen=True)
class CrossValidation:
    """Each fold's checkpoint and test scores. `folder` holds them, and any `predictions/`."""

    folder: Path
    checkpoints: list[Path]
    scores: list[dict[str, float]]

    def table(self) -> str:
        names = [name for name in self.scores[0] if all(name in fold for fold in self.scores)]
        columns, rows = [*(f"fold {k + 1}" for k in range(len(self.scores))), "mean", "std"], {}
        for name in names:
            values = [fold[name] for fold in self.scores]
            values += [statistics.mean(values), statistics.stdev(values)]
            rows[name] = dict(zip(columns, values, strict=True))
        return Table.of_scores("", columns, rows).text()


def cross_validate(cfg: Config, folds: int = 5, *, force: bool = False) -> CrossValidation:
    """Train and test each fold. A finished one is reused, unless `force` is set."""
    join_ranks(cfg)
    work_dir, trainer = Path(work_dir_of(cfg)), Trainer(force)
    configs = [resolve(_fold_config(cfg, name)) for name in _fold_names(cfg, folds)]
    checkpoints = [
        trainer.ensure(f"Fold {number}", fold, work_dir / "folds")
        for number, fold in enumerate(configs, 1)
    ]
    # Named by its runs, so that the results of other settings are kept.
    folder = work_dir / f"crossval-{digest_of([path.parent.name for path in checkpoints])[:12]}"
    scores = []
    for number, (fold, checkpoint) in enumerate(zip(configs, checkpoints, strict=True), 1):
        fold.work_dir, fold.load_from = str(folder / f"fold{number}"), str(checkpoint)
        fold.test_evaluator.out_dir = f"{fold.work_dir}/predictions"
        scores.append({name: float(value) for name, value in score(fold, "test").items()})

    def gather() -> None:
        digests = [file_digest(checkpoint) for checkpoint in checkpoints]
        for number, digest in enumerate(digests, 1):
            out = OutputFolder(folder / "predictions", "crossval", checkpoint=digest, option=None)
            for file in folder.glob(f"fold{number}/predictions/*-phase.txt"):
                out.copy(file, file.name)
        about = {"format": FORMAT_VERSION, "folds": scores, "checkpoints": digests}
        OutputFolder(folder, "crossval", option=None).write_json("scores.json", about)

    on_main(gather)
    return CrossValidation(folder, checkpoints, scores)


def _fold_names(cfg: Config, folds: int) -> list[str]:
    if "data" not in cfg:
        raise UserError(f"{cfg.filename} has no data block. Name a whole config.")
    source = open_source(cfg.data["name"], cfg.data.get("root"))
    names = [f"fold{k}" if folds == 5 else f"fold{k}of{folds}" for k in range(1, folds + 1)]
    seed = lookup(cfg, "data.split.seed", 0)
    splits = [source.named_split(name, seed) for name in names]
    if folds < 2 or not all(splits):
        raise UserError(
            f"{source.name} has no {folds} folds. custom has 2 or more, and cholect50 has 5."
        )
    return names


def _fold_config(cfg: Config, name: str) -> Config:
    fold, split = copy.deepcopy(cfg), cfg.data.get("split")
    if loops := [loop for loop in loops_of(cfg) if lookup(cfg, f"{loop}_dataloader.dataset.split")]:
        raise UserError(f"The folds set the split. Leave out {loops[0]}_dataloader.dataset.split.")
    seed = {"seed": split["seed"]} if isinstance(split, Mapping) and "seed" in split else {}
    fold.data["split"] = {"name": name, **seed}
    if lookup(fold, "test_dataloader.dataset.with_val", False):
        fold.test_dataloader.dataset.with_val = False
    return fold
