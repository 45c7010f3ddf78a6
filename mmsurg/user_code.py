"""Finding the user's own source files, since results depend on them as they do on settings."""

import ast
import sys
from collections.abc import Iterable, Iterator
from importlib.util import resolve_name
from pathlib import Path

from mmsurg.files import file_digest

# These may be installed from a checkout, and are libraries all the same.
_LIBRARIES = {"mmsurg", "mmaction", "mmcv", "mmengine", *sys.stdlib_module_names}


def source_files(classes: Iterable[type], imports: Iterable[str] = ()) -> dict[str, Path]:
    """By module: the files of the `classes` and `imports`, and of all that those import.

    An installed package counts as the user's own only if `imports` names it.
    """
    pending, found = list(imports), dict[str, Path]()
    named = {name.partition(".")[0] for name in pending}
    pending += [base.__module__ for kind in classes for base in kind.__mro__]
    while pending:
        name = pending.pop()
        package, file = name.partition(".")[0], Path(_attribute(name, "__file__"))
        is_installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
        is_users = package not in _LIBRARIES and (package in named or not is_installed)
        if is_users and name not in found and file.suffix == ".py" and file.is_file():
            found[name] = file
            pending += _imported_by(file, _attribute(name, "__package__"))
    return dict(sorted(found.items()))


def source_digests(classes: Iterable[type], imports: Iterable[str] = ()) -> dict[str, str]:
    return {name: file_digest(file) for name, file in source_files(classes, imports).items()}


def _attribute(module: str, name: str) -> str:
    return getattr(sys.modules.get(module), name, None) or ""


def _imported_by(file: Path, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
