"""Finding the checkpoint that a run resumes from, and holding the run to it."""

import copy
import os
from functools import partial
from pathlib import Path

from mmengine import Config

from mmsurg.checkpoints import Checkpoint, RunFolder, read_on_main
from mmsurg.config import RunIdentity
from mmsurg.config.identity import SEED
from mmsurg.distributed.ranks import on_main
from mmsurg.dotted import is_under, lookup
from mmsurg.engine.setup import Datasets
from mmsurg.errors import UserError, listing
from mmsurg.files import digest_of, file_digest
from mmsurg.models.weights import local_copy

_INSTEAD = "start from these weights with --cfg-options load_from=FILE."
# How the run began. The checkpoint settles these, whatever the config says now.
_SETTLED = (SEED, "stages", "load_from", "*.pretrained", "*.init_cfg", "resumed")
_MAY_CHANGE = ("train_cfg", "*.batch_size", "the number of processes", "optim_wrapper.dtype")


def find_resumed(cfg: Config, folder: RunFolder) -> Checkpoint | None:
    # Slurm starts a job that it has stopped with the same command.
    is_requeued, latest = int(os.environ.get("SLURM_RESTART_COUNT", 0)) > 0, on_main(folder.latest)
    location = (cfg.get("load_from") or latest) if cfg.get("resume") else None
    if not (location := latest if is_requeued and latest else location):
        return None
    resumed = read_on_main(location)
    if resumed.record is None or "optimizer" not in resumed.contents:
        raise UserError(
            f"{resumed.path} holds no run to resume. Resume from an epoch_N.pth, or {_INSTEAD}"
        )
    return resumed


def as_resumed(cfg: Config, resumed: Checkpoint) -> Config:
    """The config with the seed and the stages that the run started with."""
    cfg, seed = copy.deepcopy(cfg), resumed.contents["meta"]["seed"]
    if lookup(cfg, SEED) not in (None, seed):
        raise UserError(f"{resumed.path} was trained with --seed {seed}. Resume with that.")
    remembered, stages = on_main(RunFolder(resumed.path.parent).stage_paths), {}
    for name, digest in resumed.require_record()["stages"].items():
        given = lookup(cfg, f"stages.{name}.checkpoint")
        path = on_main(partial(local_copy, given)) if given else remembered.get(name)
        if not (found := path and on_main(partial(_find_stage, path, digest))):
            raise UserError(
                f"{resumed.path} was trained with another {name} than {path or 'any found'}, or "
                f"that file is gone. Give the original as stages.{name}.checkpoint=FILE, or "
                "start again without --resume."
            )
        stages[name] = {"checkpoint": str(found)}
    cfg.stages, cfg.resume, cfg.load_from = stages, True, str(resumed.path)
    cfg.randomness = dict(cfg.get("randomness") or {}, seed=seed)
    return cfg


def _find_stage(path: Path, digest: str) -> Path | None:
    """`--force` may have set the file aside."""
    places = (path, *path.parent.glob(f"earlier_*/{path.name}"))
    return next((file for file in places if file.is_file() and file_digest(file) == digest), None)


def continued_identity(resumed: Checkpoint, now: RunIdentity, datasets: Datasets) -> RunIdentity:
    """The identity of the run that `resumed` begins. A change that it cannot take is refused."""
    record = resumed.require_record()
    if "identity" not in record:
        return _continued_from_format_1(resumed, now, datasets)
    saved = RunIdentity(record["identity"])
    parts = {name: part for name, part in saved.parts.items() if is_under(name, _SETTLED)}
    parts |= {name: part for name, part in now.parts.items() if not is_under(name, _SETTLED)}
    changed = sorted({name for name, _ in parts.items() ^ saved.parts.items()})
    if refused := [name for name in changed if not is_under(name, _MAY_CHANGE)]:
        raise UserError(
            f"{resumed.path} cannot be resumed after a change to {listing(refused)}. Restore what "
            f"it was trained with, or {_INSTEAD}"
        )
    if changed:
        # It must not pass for a run that had these settings from its first step.
        parts["resumed"] = digest_of([saved.recipe, resumed.contents["meta"]["iter"]])[:12]
    return RunIdentity(parts)


def _continued_from_format_1(resumed: Checkpoint, now: RunIdentity, data: Datasets) -> RunIdentity:
    """Format 1 records no identity, but only its training samples and validation videos."""
    record, validating = resumed.require_record(), data["val"].surgeries if "val" in data else {}
    is_chosen_alike = all(s.digest in record["chosen_on"] for s in validating.values())
    if record["data"] != data["train"].samples_digest or not is_chosen_alike:
        raise UserError(
            f"{resumed.path} was trained on other clips, labels or pictures, or validated on other "
            f"videos. Resume with its own data options, or {_INSTEAD}"
        )
    return RunIdentity(now.parts | {"resumed": resumed.digest[:12]})
