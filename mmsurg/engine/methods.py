"""Putting a method's config together with a task's.

A task names its `method`, which brings the model and any pretraining stage. The method's
settings win over those in the task's file, and the user's options win over both.
"""

import copy
from pathlib import Path

from mmengine import Config

from mmsurg.engine.settings import MISSING, flatten, lookup, read_config
from mmsurg.errors import UserError, listing
from mmsurg.sources.layout import child

PRETRAINING = "pretraining"
# What a stage on the task's own dataset shares with it.
_SAME_DATA = ("data.root", "data.split", "data.videos", "data.prefer")


def method_file(name: str, folder: str | Path) -> Path:
    """`name` is a shipped method, or a config file."""
    for file in (Path(folder, f"{name.lower()}.py"), Path(name).expanduser()):
        if file.is_file():
            return file
    shipped = sorted(file.stem for file in Path(folder).glob("[!_]*.py"))
    raise UserError(f"The method {name!r} is neither a file nor one of {listing(shipped, 20)}.")


def with_method(cfg: Config) -> Config:
    """The config with its method filled in. One that has none, or has it already, is unchanged."""
    if not cfg.get("method") or cfg.get("method_name"):
        return cfg
    file = method_file(str(cfg.method), cfg.methods_dir)
    whole = read_config(file)
    if "model" not in whole:
        raise UserError(f"{file} has no model. See docs/sfpbench.md for what a method needs.")
    own, as_written = dict(flatten(whole.to_dict())), read_config(cfg.filename)
    kept = {k: v for k, v in own.items() if lookup(cfg, k) == lookup(as_written, k) is not MISSING}
    whole.merge_from_dict(copy.deepcopy(cfg.to_dict()), allow_list_keys=False)
    whole.merge_from_dict(kept, allow_list_keys=False)
    whole.merge_from_dict(lookup(cfg, "methods", {}).get(file.stem, {}), allow_list_keys=False)
    whole = Config(whole.to_dict() | {"method_name": file.stem}, filename=cfg.filename)
    if stage := lookup(whole, f"stages.{PRETRAINING}", None):
        if "config" not in stage:
            raise UserError(f"{file.stem} has no pretraining. Leave out stages.{PRETRAINING}.")
        _point_at_data(whole, stage, stage.get("dataset") or whole.pretrain_on)
    return whole


def _point_at_data(cfg: Config, stage: dict, dataset: str) -> None:
    stage.pop("dataset", None)
    stage["config"] = stage["config"].replace("{dataset}", dataset)
    if cfg.data["name"] == dataset:
        stage["hand_down"] = [*stage["hand_down"], *_SAME_DATA]
    elif cfg.data.get("root"):
        beside = child(Path(cfg.data["root"]).expanduser().absolute().parent, dataset)
        if beside.is_dir():
            stage.setdefault("options", {}).setdefault("data", {}).setdefault("root", str(beside))
