"""`train.py` ignores `--seed` when a config sets `randomness`, and names a run's folder by the
config's base name alone, so that two configs can share one.
"""

import sys
from argparse import Namespace
from pathlib import Path

from mmengine import Config


def stock_arguments() -> Namespace | None:
    """The command line, if this process is mmaction2's `train.py` or `test.py`."""
    main = sys.modules["__main__"]
    if not all(hasattr(main, name) for name in ("parse_args", "merge_args", "RUNNERS")):
        return None
    return main.parse_args()


def undo_stock_defaults(cfg: Config, arguments: Namespace) -> None:
    """Leave `work_dir` unset unless the user set it, and obey `--seed`."""
    is_default = cfg.get("work_dir") == f"./work_dirs/{Path(cfg.filename).stem}"
    if is_default and not arguments.work_dir and "work_dir" not in (arguments.cfg_options or {}):
        cfg.pop("work_dir")
    if (seed := vars(arguments).get("seed")) is not None:
        cfg.randomness = dict(cfg.get("randomness") or {}, seed=seed)
