"""Finding the user's own source files, since results depend on them as they do on settings."""

import ast
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec, module_from_spec, resolve_name
from pathlib import Path
from typing import Any, NamedTuple

from mmsurg.files import file_digest

# These may be installed from a checkout, and are libraries all the same.
_LIBRARIES = {"mmsurg", "mmaction", "mmcv", "mmengine", *sys.stdlib_module_names}
# With each module's spec, which a reload replaces.
_first_seen: dict[Path, tuple[object, SourceFile]] = {}


class SourceFile(NamedTuple):
    path: Path
    digest: str
    imports: list[str]


def source_files(classes: Iterable[type], imports: Iterable[str] = ()) -> dict[str, SourceFile]:
    """By module: the files of the `classes` and `imports`, and of all that those import.

    An installed package counts as the user's own only if `imports` names it.
    """
    pending, found = list(imports), dict[str, SourceFile]()
    named = {name.partition(".")[0] for name in pending}
    pending += [base.__module__ for kind in classes for base in kind.__mro__]
    while pending:
        package = (name := pending.pop()).partition(".")[0]
        if (
            name in found
            or package in _LIBRARIES
            or (package not in named and _is_installed(package))
        ):
            continue
        file = Path((module := _globals_of(name)).get("__file__") or "")
        if file.suffix == ".py" and file.is_file():
            found[name] = _as_imported(file, module)
            pending += found[name].imports
    return dict(sorted(found.items()))


def _globals_of(name: str) -> dict[str, Any]:
    """A module that only a function imports may not have been run yet, and is not run here."""
    if name in sys.modules:
        return vars(sys.modules[name] or sys)
    with suppress(ImportError, AttributeError, ValueError):
        if (spec := find_spec(name)) and str(spec.origin or ".py").endswith(".py"):
            return vars(module_from_spec(spec))
    return {}


def _is_installed(package: str) -> bool:
    module = _globals_of(package)
    places = [module.get("__file__") or "", *module.get("__path__", ())]
    return any("site-packages" in place or "dist-packages" in place for place in places)


def _as_imported(file: Path, module: dict[str, Any]) -> SourceFile:
    """A process runs the code that it imported, whatever has become of the file since."""
    spec, source = _first_seen.get(file, (None, None))
    if source is None or spec is not module["__spec__"]:
        imports = list(_imported_by(file, module["__package__"]))
        source = SourceFile(file, file_digest(file), imports)
        _first_seen[file] = module["__spec__"], source
    elif source.digest != file_digest(file):
        warnings.warn(f"{file} was edited after its import. Restart to use it.", stacklevel=1)
    return source


def _imported_by(file: Path, package: str | None) -> Iterator[str]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
