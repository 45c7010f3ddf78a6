"""What mmaction2's `train.py` and `test.py` build from a config's `runner_type`."""

import copy
from pathlib import Path
from typing import Self

from mmaction.registry import RUNNERS
from mmengine import Config
from torch import nn

from mmsurg.checkpoints import RunFolder
from mmsurg.config.files import apply_options, with_implied
from mmsurg.config.methods import with_method
from mmsurg.config.validation import require_types
from mmsurg.distributed.ranks import on_main, report_errors
from mmsurg.stages.scoring import score
from mmsurg.stages.training import Trainer
from mmsurg.upstream.stock_arguments import stock_arguments, undo_stock_defaults


@RUNNERS.register_module()
class SurgRunner:
    """Resolves a config, trains the stages that it needs, and only then builds its runner.

    Args:
        cfg: A config, resolved or not. Hooks of your own go in its `custom_hooks`.
    """

    def __init__(self, cfg: Config) -> None:
        cfg, options = copy.deepcopy(cfg) if isinstance(cfg, Config) else Config(cfg), None
        if arguments := stock_arguments():
            report_errors()
            undo_stock_defaults(cfg, arguments)
            options = with_implied(arguments.cfg_options or {})
            apply_options(cfg, {k: v for k, v in options.items() if v is None})
        self.cfg = with_method(cfg, options)
        require_types(self.cfg)

    @classmethod
    def from_cfg(cls, cfg: Config) -> Self:
        return cls(cfg)

    def train(self) -> nn.Module:
        """Afterwards, `val` and `test` score the last epoch."""
        runner = Trainer().train(self.cfg)
        latest = on_main(RunFolder(Path(runner.work_dir)).latest)
        self.cfg.load_from = str(latest) if latest else None
        return runner.model

    def val(self) -> dict[str, float]:
        return score(self.cfg, "val")

    def test(self) -> dict[str, float]:
        return score(self.cfg, "test")
