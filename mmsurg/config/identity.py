"""The identity of a run: what stages, folds, benchmark cells, `compare` and `--resume` go by."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.dist import get_world_size

from mmsurg.config.data import dataset_settings, loops_of, open_dataset
from mmsurg.config.validation import registered_classes
from mmsurg.dotted import flatten, is_under, lookup
from mmsurg.files import cached_while_unchanged, digest_of, file_digest
from mmsurg.sources import SOURCES
from mmsurg.tasks import TASKS
from mmsurg.user_code import SourceFile, source_files

# Every setting counts but these. The data's places do not, since its contents do.
NO_EFFECT = (
    *("work_dir", "stages_dir", "launcher", "resume", "env_cfg", "log_*", "visualizer"),
    *(f"default_hooks.checkpoint.{key}" for key in ("interval", "minutes", "time_share")),
    "default_hooks.checkpoint.max_keep_ckpts",
    *(f"*.{key}" for key in ("num_workers", "persistent_workers", "pin_memory", "prefetch_factor")),
    *(f"*_dataloader.dataset.{key}" for key in ("root", "videos", "features", "split", "cache")),
    *("default_hooks.logger", "default_hooks.visualization"),
    *("optim_wrapper.loss_scale", "test_evaluator.out_dir"),
)
SEED = "randomness.seed"
_cached_digest = cached_while_unchanged(file_digest)


@dataclass(frozen=True)
class RunIdentity:
    """`parts` has a digest of each setting and input by name, so it holds no path and no label."""

    parts: dict[str, str]

    @property
    def key(self) -> str:
        """Equal only for runs that would give the same result."""
        return digest_of(self.parts)[:12]

    @property
    def recipe(self) -> str:
        """Equal for runs that differ only in their seed."""
        return digest_of(self.parts | {SEED: None})[:12]


class DataDigests(dict[str, str]):
    """Runs that are planned together share one, so that each dataset is read once."""

    def of(self, cfg: Config, loop: str) -> str:
        key = digest_of(dataset_settings(cfg, loop))
        if key not in self:
            self[key] = open_dataset(cfg, loop).contents_digest()
        return self[key]


def run_identity(
    cfg: Config, inputs: DataDigests | None = None, *, testing: bool = False
) -> RunIdentity:
    """Of a resolved config's training or, with `testing`, of its training and then its test.

    It covers the settings, the stages, and the contents of the data, of every file that a setting
    names and of the user's own modules.
    """
    inputs, settings = DataDigests() if inputs is None else inputs, _settings(cfg, testing)
    parts = {name: _contents(name, value) for name, value in settings.items()}
    for loop in loops_of(cfg):
        if testing or loop != "test":
            parts[f"the {loop} data"] = inputs.of(cfg, loop)
    for module, file in user_sources(cfg, testing).items():
        parts[f"the code of {module}"] = file.digest
    if lookup(cfg, "train_dataloader.batch_sampler.type") != "GlobalBatchSampler":
        parts["the number of processes"] = get_world_size()
    for name, stage in cfg.stages.items():
        if stage.get("checkpoint"):
            parts[f"stages.{name}"] = _contents("checkpoint", stage["checkpoint"])
        else:
            identity = run_identity(Config(stage["config"]), inputs)
            parts |= {f"stages.{name}": identity.recipe, SEED: [parts[SEED], identity.key]}
    return RunIdentity({name: digest_of(value)[:12] for name, value in parts.items()})


def user_sources(cfg: Config, testing: bool) -> dict[str, SourceFile]:
    """The user's own modules that the config imports, or whose registered parts it names."""
    known, settings = registered_classes() | SOURCES | TASKS, _settings(cfg, testing)
    named = (
        known.get(v.rpartition(".")[2]) if isinstance(v, str) else v for v in settings.values()
    )
    imports = (
        value for name, value in settings.items() if name.startswith("custom_imports.imports")
    )
    return source_files((kind for kind in named if isinstance(kind, type)), imports)


def _settings(cfg: Config, testing: bool) -> dict[str, Any]:
    skipped = (*NO_EFFECT, "stages", *([] if testing else ["test_*"]))
    return {k: v for k, v in flatten(cfg.to_dict(), lists=True) if not is_under(k, skipped)}


def _contents(name: str, value: Any) -> Any:
    """A file counts by its contents. A bare word, such as "train", is one only as weights."""
    is_weights = name.endswith(("pretrained", "checkpoint", "load_from", "weights"))
    is_path = isinstance(value, str | Path) and (is_weights or {".", os.sep} & {*str(value)})
    if is_path and os.path.isfile(file := os.path.expanduser(value)):
        return _cached_digest(Path(file))
    return value
