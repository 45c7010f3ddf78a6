"""What the recognizers share."""

import inspect
from collections.abc import Mapping
from typing import Any

from mmaction.registry import MODELS
from mmengine.registry import Registry


def class_of(settings: Mapping[str, Any], registry: Registry = MODELS) -> Any:
    """The class that a config's `type` stands for, or None if there is none."""
    kind = settings["type"]
    return registry.get(kind) if isinstance(kind, str) else kind


def build_part(settings: Mapping[str, Any] | None, **offered: Any) -> Any:
    """Build a part, giving it those of the `offered` arguments that it takes."""
    if settings is None:
        return None
    kind = class_of(settings)
    taken = inspect.signature(kind).parameters if kind else {}
    return MODELS.build(dict(settings), default_args={k: offered[k] for k in offered if k in taken})


def with_defaults(settings: Any) -> Any:
    """The settings with every option that they leave to a part's default written out."""
    if not isinstance(settings, Mapping):
        return settings
    kind = class_of(settings) if "type" in settings else None
    defaults = {
        name: parameter.default
        for base in reversed(getattr(kind, "__mro__", ()))
        if base.__module__.startswith("mmsurg.")
        for name, parameter in inspect.signature(base.__init__).parameters.items()
        if parameter.default not in (parameter.empty, None)
    }
    return defaults | {name: with_defaults(value) for name, value in settings.items()}


def require_mode(mode: str) -> None:
    if mode not in ("tensor", "predict", "loss"):
        raise ValueError(f'mode must be "tensor", "predict" or "loss", not {mode!r}.')
