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


def default_work_dir(cfg: Config) -> Path:
    """A task's config is run with many methods and two protocols, which keep apart."""
    path, method = Path(cfg.filename).absolute(), cfg.get("method_name")
    parts = [path.stem, method if method != cfg.get("method_by_default") else None]
    parts.append("published" if (cfg.get("data") or {}).get("protocol") == "published" else None)
    return Path("work_dirs", path.parent.name, "-".join(filter(None, parts)))


def repair_work_dir(cfg: Config) -> None:
    given = getattr(stock_arguments(), "work_dir", None)
    stock_default = f"./work_dirs/{Path(cfg.filename or '').stem}"
    if cfg.filename and not given and cfg.get("work_dir") in (None, stock_default):
        cfg.work_dir = str(default_work_dir(cfg))


def chosen_seed(cfg: Config) -> int | None:
    """`--seed` if it was given, else the config's."""
    given = getattr(stock_arguments(), "seed", None)
    return (cfg.get("randomness") or {}).get("seed") if given is None else given
