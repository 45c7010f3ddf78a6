"""A key that two training runs share only if they would give the same weights."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.dist import get_world_size

from mmsurg.engine.checkpoints import Checkpoint
from mmsurg.engine.settings import flatten
from mmsurg.files import digest_of, file_digest
from mmsurg.models.weights import is_url

# Every other setting counts. Data counts by its contents, and stages by their weights.
_WITHOUT_EFFECT = (
    *("work_dir", "launcher", "resume", "env_cfg.*", "stages*", "log_*", "visualizer.*", "test_*"),
    *("method*", "title", "saw_unlabelled*", "pretrain_on", "given_checkpoint"),
    *(
        "default_hooks.logger.*",
        "default_hooks.progress.*",
        "default_hooks.visualization.*",
        "optim_wrapper.loss_scale",
    ),
    *("default_hooks.checkpoint.interval", "default_hooks.checkpoint.max_keep_ckpts"),
    "default_hooks.checkpoint.minutes",
    *("*.num_workers", "*.persistent_workers", "*.pin_memory", "*.prefetch_factor"),
    *(
        f"{block}.{name}"
        for block in ("data", "*.dataset")
        for name in ("root", "videos", "cache", "features", "split", "split.*")
    ),
)
_NOT_OF_RECIPE = ("randomness.seed", "load_from")


def weight_sources(cfg: Config) -> dict[str, str]:
    """The files and URLs that initial weights come from, by the name of their setting."""
    return {
        name: value
        for name, value in flatten({"model": cfg.model, "load_from": cfg.get("load_from")})
        # A model that starts from a stage names weights only to hand them down.
        if (name == "load_from" or not cfg.model.get("from_stage"))
        and name.endswith(("pretrained", "init_cfg.checkpoint", "load_from"))
        and isinstance(value, str)
        and (is_url(value) or Path(value).expanduser().is_file())
    }


def run_key(cfg: Config, datasets: Iterable[Any], stages: Mapping[str, Checkpoint]) -> str:
    parents = {name: stage.digest for name, stage in stages.items()}
    return digest_of([effective_settings(cfg), [data.digest for data in datasets], parents])[:12]


def recipe(cfg: Config) -> str:
    """Equal for runs that differ only in their seed."""
    own = {k: v for k, v in effective_settings(cfg).items() if k not in _NOT_OF_RECIPE}
    stages = {name: stage.get("options") for name, stage in (cfg.get("stages") or {}).items()}
    return digest_of([own, stages])[:12]


def effective_settings(cfg: Config) -> dict[str, Any]:
    settings = {
        name: value
        for name, value in flatten(cfg.to_dict())
        # An unset option equals one that is set to its default of nothing.
        if value is not None
        and not (value is False and name.startswith("randomness."))
        and not any(fnmatch(name, pattern) for pattern in _WITHOUT_EFFECT)
    }
    for name, source in weight_sources(cfg).items():
        if not is_url(source):
            settings[name] = file_digest(Path(source).expanduser())
    if settings.get("auto_scale_lr.enable"):
        settings["processes"] = get_world_size()
    return settings
