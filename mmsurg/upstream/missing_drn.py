"""mmaction2's wheel lacks `localizers/drn`, so `import mmaction.models` fails."""

import sys
from pathlib import Path
from types import ModuleType

PACKAGE = "mmaction.models.localizers.drn"


class DRN:
    def __init__(self, *args: object, **kwargs: object) -> None:
        raise ImportError("mmaction2's wheel lacks DRN. Install mmaction2 from source to use it.")


def apply() -> None:
    import mmaction

    if Path(mmaction.__file__).with_name("models").joinpath("localizers", "drn").is_dir():
        return
    for name in (PACKAGE, f"{PACKAGE}.drn"):
        stand_in = sys.modules.setdefault(name, ModuleType(name))
        vars(stand_in).update(DRN=DRN, __path__=[])
