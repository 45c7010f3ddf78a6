"""A model's settings as a checkpoint stores them: plain data, from which no code can be run."""

from pathlib import Path
from typing import Any

from mmaction.registry import MODELS

from mmsurg.errors import UserError
from mmsurg.models.parts import plain_settings

# While they are built, these unpickle or download what their settings name.
_UNSAFE_PARTS = tuple(
    f"mmaction.models.{name}" for name in ("multimodal", "roi_heads", "similarity")
)


def safe_settings(settings: Any, path: Path) -> Any:
    """What the file at `path` says of its model, if that is safe to build."""
    _require_safe_types(plain := plain_settings(settings), path)
    return plain


def _require_safe_types(settings: Any, path: Path) -> None:
    if isinstance(settings, dict):
        if "_scope_" in settings or ("type" in settings and not _is_safe(settings["type"])):
            raise UserError(
                f"{path} names the part {settings.get('type')!r}, which is not a registered name "
                "that is safe to build. If it is your own, import the module that registers it in "
                "mmaction2's MODELS, as in mmsurg --import MODULE."
            )
        settings = list(settings.values())
    if isinstance(settings, list):
        for item in settings:
            _require_safe_types(item, path)


def _is_safe(name: object) -> bool:
    """Not `MODELS.get`, which imports any name that it does not know."""
    MODELS.import_from_location()
    part = (MODELS.parent.module_dict | MODELS.module_dict).get(str(name))
    is_class = isinstance(part, type) and isinstance(name, str)
    return is_class and not part.__module__.startswith(_UNSAFE_PARTS)
