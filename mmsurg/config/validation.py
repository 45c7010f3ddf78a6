"""Holding each setting to the type that the constructor which takes it declares."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from inspect import Parameter, formatannotation
from pathlib import Path
from typing import Any

import mmaction.registry
from mmengine import Config, Registry
from mmengine.runner import EpochBasedTrainLoop, Runner
from torch.utils.data import DataLoader
from typeguard import TypeCheckError, check_type

from mmsurg.config.data import loops_of
from mmsurg.dotted import lookup, matches
from mmsurg.errors import UserError
from mmsurg.models.parts import parameters_of

# Resolving fills these in where they are None.
_MAY_BE_UNSET = ("*.size", "*.cls_head.num_*", "*.in_channels", "*.horizons", "randomness*")
# For settings that no constructor declares closely enough.
_TYPES = {
    Mapping: ("data", "train_cfg", "optim_wrapper.optimizer", "*_dataloader.dataset"),
    Mapping | None: ("stages", "methods", "optim_wrapper.clip_grad"),
    int | None: ("randomness.seed", "*batch_size"),
    str | None: ("stages_dir",),
    bool | None: ("train_dataloader.augment",),
}
_LEAST = {
    1: (
        "*batch_size",
        "train_cfg.max_*",
        "*.val_interval",
        "*.size",
        "*.logger.interval",
        "*_counts",
        "*.chunk_frames",
    ),
    0: ("*.lr", "*.seed", "*.num_workers"),
}


def registered_classes() -> dict[str, type]:
    """By name, from all of mmaction2's registries and their parents in mmengine."""
    registries = [r for r in vars(mmaction.registry).values() if isinstance(r, Registry)]
    tables = (r.module_dict for child in registries for r in (child.parent, child) if r is not None)
    return {name: c for table in tables for name, c in table.items() if isinstance(c, type)}


def require_types(cfg: Config) -> None:
    """A stage's settings are checked when it is resolved."""
    classes = registered_classes()
    takers: dict[str, type | None] = {"": Runner, "train_cfg": EpochBasedTrainLoop}
    for loop in loops_of(cfg):
        takers[f"{loop}_dataloader"] = DataLoader
        takers["data"] = classes.get(lookup(cfg, f"{loop}_dataloader.dataset.type"))

    def check(block: Any, prefix: str) -> None:
        items = dict(enumerate(block)) if isinstance(block, list | tuple) else block
        if not isinstance(items, Mapping) or prefix.startswith(("stages", "methods")):
            return
        taker = classes.get(str(items.get("type"))) or takers.get(prefix)
        parameters = parameters_of(taker) if taker else {}
        for key, value in items.items():
            name = f"{prefix}.{key}".lstrip(".")
            if not (value is None and matches(name, _MAY_BE_UNSET)):
                declared = _declared_type(taker, parameters.get(str(key)))
                listed = (kind for kind, names in _TYPES.items() if matches(name, names))
                require_type(name, value, next(listed, declared))
            check(value, name)

    check(cfg.to_dict(), "")
    # mmengine looks an optimiser up without saying when there is none.
    optimizer = lookup(cfg, "optim_wrapper.optimizer.type")
    if isinstance(optimizer, str) and mmaction.registry.OPTIMIZERS.get(optimizer) is None:
        raise UserError(f"{optimizer} is not a registered optimiser. Correct that setting.")


def require_type(name: str, value: Any, expected: Any) -> None:
    # Configs write tuples for lists, paths for text, and 0 or 1 for a switch.
    forms = [value]
    if isinstance(value, tuple | Path):
        forms.append(list(value) if isinstance(value, tuple) else str(value))
    elif isinstance(value, int) and value in (0, 1):
        forms.append(bool(value))
    for form in forms:
        with suppress(TypeCheckError):
            check_type(form, expected)
            break
    else:
        kind = formatannotation(expected).replace("collections.abc.Mapping", "dict")
        raise UserError(f"{name} must be {kind}, not {value!r}. Correct that setting.")
    for least, names in _LEAST.items():
        if (
            isinstance(value, int | float)
            and matches(name, names)
            and (value < least or value is True)
        ):
            raise UserError(f"{name} must be at least {least}, not {value}. Correct that setting.")


def _declared_type(taker: type | None, parameter: Parameter | None) -> Any:
    if taker is None or parameter is None or parameter.annotation is parameter.empty:
        return Any
    if taker is Runner or taker.__module__.startswith("mmsurg."):
        return parameter.annotation
    # Other libraries' annotations are too often narrower than what works, except for numbers.
    kind = formatannotation(parameter.annotation)
    if taker in (DataLoader, EpochBasedTrainLoop) and kind == "int":
        return int
    is_number = "str" not in kind and (kind == "int" or type(parameter.default) in (int, float))
    return float | list | Mapping | None if is_number else Any


@contextmanager
def naming_unknown_settings() -> Iterator[None]:
    """While parts are built: an option or a `type` that does not exist gets no traceback."""
    try:
        yield
    except (TypeError, KeyError) as error:
        if not any(text in str(error) for text in ("unexpected keyword argument", " registry")):
            raise
        raise UserError(f"{error.args[0].split('. Please')[0]}. Correct that setting.") from error
