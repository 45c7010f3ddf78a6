"""What `tools/train.py` and `tools/test.py` do, in this process."""

import copy
from pathlib import Path

from mmaction.registry import RUNNERS
from mmengine import Config

from mmsurg.checkpoints import RunFolder
from mmsurg.config.resolving import work_dir_of
from mmsurg.engine.logs import quietly
from mmsurg.errors import UserError


def train(cfg: Config, *, quiet: bool = False) -> Path:
    """Train, stages first, and return the checkpoint to use.

    With `quiet`, a progress bar replaces the log, which is still written to the run's folder.
    """
    with quietly(quiet):
        RUNNERS.build(cfg).train()
    if checkpoint := RunFolder(Path(work_dir_of(cfg)).absolute()).chosen():
        return checkpoint
    raise UserError(f"{cfg.filename} saved nothing. Give it default_hooks.checkpoint.")


def evaluate(cfg: Config, checkpoint: str | Path, *, quiet: bool = False) -> dict[str, float]:
    """The checkpoint's scores on the config's test videos."""
    cfg = copy.deepcopy(cfg)
    cfg.load_from = str(checkpoint)
    with quietly(quiet):
        return RUNNERS.build(cfg).test()
