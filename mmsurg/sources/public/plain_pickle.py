"""Reading a pickle without running anything that it names."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

from mmsurg.errors import UserError

_NUMPY_NAMES = {"scalar", "dtype", "_reconstruct", "_frombuffer", "ndarray"}


class _Unread:
    """Stands in for a numpy value, which is plain data that no caller needs."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if module.partition(".")[0] == "numpy" and name in _NUMPY_NAMES:
            return _Unread
        raise pickle.UnpicklingError(f"it names {module}.{name}, which could run code")


def read_plain_pickle(file: Path) -> Any:
    try:
        with file.open("rb") as stream:
            return _PlainUnpickler(stream).load()
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}. Check the path.") from error
    except Exception as error:  # A damaged pickle can raise anything.
        raise UserError(f"{file}: not a pickle of plain data ({error}). Restore it.") from error
