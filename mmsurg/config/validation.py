"""Holding each setting to the type that the constructor which takes it declares."""

from collections.abc import Mapping
from inspect import Parameter, formatannotation
from pathlib import Path
from typing import Any

import mmaction.registry
from mmengine import Config, Registry
from mmengine.runner import EpochBasedTrainLoop, Runner
from torch.utils.data import DataLoader
from typeguard import TypeCheckError, check_type

from mmsurg.config.data import loops_of
from mmsurg.dotted import lookup
from mmsurg.errors import UserError
from mmsurg.models.parts import parameters_of

# Resolving fills these in where they are None.
_MAY_BE_UNSET = {"size", "num_classes", "num_steps", "in_channels", "horizons", "randomness"}
# Settings that no constructor declares.
_TYPES = {
    **dict.fromkeys(("data", "stages", "methods"), Mapping | None),
    **dict.fromkeys(("optim_wrapper.optimizer", "train_dataloader.dataset"), Mapping),
    "randomness.seed": int | None,
}


def registered_classes() -> dict[str, type]:
    """By name, from all of mmaction2's registries and their parents in mmengine."""
    registries = [r for r in vars(mmaction.registry).values() if isinstance(r, Registry)]
    tables = (r.module_dict for child in registries for r in (child.parent, child) if r is not None)
    return {name: c for table in tables for name, c in table.items() if isinstance(c, type)}


def require_types(cfg: Config) -> None:
    classes = registered_classes()
    takers: dict[str, type | None] = {"": Runner, "train_cfg": EpochBasedTrainLoop}
    for loop in loops_of(cfg):
        takers[f"{loop}_dataloader"] = DataLoader
        takers["data"] = classes.get(lookup(cfg, f"{loop}_dataloader.dataset.type"))

    def check(block: Any, prefix: str) -> None:
        items = dict(enumerate(block)) if isinstance(block, list | tuple) else block
        if not isinstance(items, Mapping) or prefix.startswith(("stages.", "methods")):
            return
        taker = classes.get(str(items.get("type"))) or takers.get(prefix)
        parameters = parameters_of(taker) if taker else {}
        for key, value in items.items():
            name = f"{prefix}.{key}".lstrip(".")
            expected = _TYPES.get(name) or _expected_type(taker, parameters.get(str(key)))
            if not (value is None and key in _MAY_BE_UNSET) and not _fits(value, expected):
                kind = formatannotation(expected).replace("collections.abc.", "")
                raise UserError(
                    f"{cfg.filename}: {name} must be {kind}, not {value!r}. Correct it."
                )
            check(value, name)

    check(cfg.to_dict(), "")


def _expected_type(taker: type | None, parameter: Parameter | None) -> Any:
    if parameter is None or parameter.annotation is parameter.empty:
        return Any
    if taker is Runner or str(getattr(taker, "__module__", "")).startswith("mmsurg."):
        return parameter.annotation
    # Other libraries' annotations are too often narrower than what works, except for numbers.
    kind = formatannotation(parameter.annotation)
    if "str" in kind or not (kind == "int" or type(parameter.default) in (int, float)):
        return Any
    is_single = kind in ("int", "float")
    return float if is_single else float | list | Mapping | None


def _fits(value: Any, expected: Any) -> bool:
    # Configs write tuples for lists, paths for text, and 0 or 1 for a switch.
    forms = [value, list(value) if isinstance(value, tuple) else value]
    forms += [str(value)] if isinstance(value, Path) else [bool(value)] if value in (0, 1) else []
    for form in forms:
        try:
            check_type(form, expected)
        except TypeCheckError:
            continue
        return True
    return False
