"""What `tools/train.py` and `tools/test.py` do, in this process."""

import copy
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path

from mmaction.registry import RUNNERS
from mmengine import Config

from mmsurg.engine.nesting import nested_run
from mmsurg.engine.run_folder import RunFolder
from mmsurg.errors import UserError


def train(cfg: Config, *, quiet: bool = False) -> Path:
    """Train, stages first, and return the checkpoint to use.

    With `quiet`, a progress bar replaces the log, which is still written to the run's folder.
    """
    cfg = copy.deepcopy(cfg)
    with quietly(cfg, quiet):
        runner = RUNNERS.build(cfg)
        runner.train()
    checkpoint = RunFolder(Path(runner.work_dir)).chosen()
    if checkpoint is None:
        raise UserError(f"{cfg.filename} saved nothing. Give it default_hooks.checkpoint.")
    return checkpoint


def evaluate(cfg: Config, checkpoint: str | Path, *, quiet: bool = False) -> dict[str, float]:
    """The checkpoint's scores on the config's test videos."""
    cfg = copy.deepcopy(cfg)
    cfg.load_from = str(checkpoint)
    with quietly(cfg, quiet):
        return RUNNERS.build(cfg).test()


@contextmanager
def quietly(cfg: Config, quiet: bool) -> Iterator[None]:
    """With `quiet`, hide the log and give the config a progress bar in its place."""
    with ExitStack() as stack:
        if quiet:
            cfg.default_hooks.progress = {"type": "ProgressBarHook"}
            stack.enter_context(redirect_stdout(stack.enter_context(open(os.devnull, "w"))))
        stack.enter_context(nested_run())
        yield
