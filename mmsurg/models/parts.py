"""Building parts from their settings, and reading what their constructors take."""

import inspect
from collections.abc import Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from mmaction.registry import MODELS
from mmengine.registry import Registry

from mmsurg.errors import UserError

# Where weights came from says nothing about the model, and would be a path.
_WEIGHT_SOURCES = {"pretrained", "init_cfg"}


def class_of(settings: Mapping[str, Any] | None, registry: Registry = MODELS) -> type:
    """The class that a config's `type` stands for, or `object` if there is none."""
    kind = (settings or {}).get("type")
    kind = registry.get(kind) if isinstance(kind, str) else kind
    return kind if isinstance(kind, type) else object


def parameters_of(kind: type) -> dict[str, inspect.Parameter]:
    """The constructor's parameters, with those that its ** passes on to a base class's."""
    found: dict[str, inspect.Parameter] = {}
    for constructor in (
        vars(base)["__init__"] for base in kind.__mro__ if "__init__" in vars(base)
    ):
        _, *parameters = inspect.signature(constructor).parameters.values()
        found = {p.name: p for p in parameters if p.kind is not p.VAR_KEYWORD} | found
        if all(p.kind is not p.VAR_KEYWORD for p in parameters):
            break
    return found


def build_part[Part](settings: Mapping[str, Any], kind: type[Part], **offered: object) -> Part:
    """Build a part that must be a `kind`, giving it the `offered` arguments that it takes."""
    taken = offered.keys() & parameters_of(class_of(settings))
    part = MODELS.build(dict(settings), default_args={name: offered[name] for name in taken})
    if not isinstance(part, kind):
        raise UserError(
            f"{type(part).__name__} does not fit here: this part of the model must be a subclass "
            f"of {kind.__name__}. See docs/extending.md."
        )
    return part


def plain_settings(value: Any) -> Any:
    """Model settings as JSON data, without anything that points at a file."""
    if isinstance(value, Mapping):
        return {k: plain_settings(v) for k, v in value.items() if k not in _WEIGHT_SOURCES}
    if isinstance(value, list | tuple):
        return [plain_settings(item) for item in value]
    if isinstance(value, str | Path):
        is_path = any(kind(value).is_absolute() for kind in (PurePosixPath, PureWindowsPath))
        return None if is_path else str(value)
    return getattr(value, "__name__", value)


def with_defaults(settings: Any) -> Any:
    """The settings with every option that they leave to one of our parts' defaults written out."""
    if not isinstance(settings, Mapping):
        return settings
    kind = class_of(settings)
    parameters = parameters_of(kind).values() if kind.__module__.startswith("mmsurg.") else ()
    defaults = {p.name: p.default for p in parameters if p.default not in (p.empty, None)}
    return defaults | {name: with_defaults(value) for name, value in settings.items()}
