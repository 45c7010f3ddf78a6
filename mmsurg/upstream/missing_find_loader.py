"""mmengine and mmcv look for mmcv's extension with `pkgutil.find_loader`, gone in Python 3.14."""

import pkgutil
from importlib.abc import Loader
from importlib.util import find_spec


def _find_loader(name: str) -> Loader | None:
    spec = find_spec(name)
    return spec.loader if spec else None


def apply() -> None:
    vars(pkgutil).setdefault("find_loader", _find_loader)
