"""Nested settings by their dotted names, as --cfg-options spells them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import translate
from functools import lru_cache
from typing import Any

from mmengine import Config

MISSING: Any = object()


def flatten(settings: Any, prefix: str = "", *, lists: bool = False) -> Iterator[tuple[str, Any]]:
    """Each value with its name. With `lists`, their items are named by index."""
    if lists and isinstance(settings, list | tuple) and settings:
        settings = dict(enumerate(settings))
    if not isinstance(settings, Mapping):
        yield prefix, settings
        return
    for key, value in settings.items():
        yield from flatten(value, f"{prefix}.{key}" if prefix else str(key), lists=lists)


def lookup(settings: Any, name: str, default: Any = None) -> Any:
    for key in name.split("."):
        if not isinstance(settings, Mapping | Config) or key not in settings:
            return default
        settings = settings[key]
    return settings


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether one of the shell-style patterns names the setting."""
    return bool(_any_of(tuple(patterns)).match(name))


def is_under(name: str, patterns: Iterable[str]) -> bool:
    """Whether one of the patterns names the setting, or a block that it is in."""
    return bool(_any_of(tuple(patterns), ".*").match(f"{name}."))


@lru_cache
def _any_of(patterns: tuple[str, ...], suffix: str = "") -> re.Pattern[str]:
    """Compiled once, since each setting of each run is held to the same few lists."""
    return re.compile("|".join(translate(pattern + suffix) for pattern in patterns) or "(?!)")
