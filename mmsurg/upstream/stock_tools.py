"""mmaction2 installs its train and test scripts in a hidden folder, with no command for them."""

import gc
import runpy
from pathlib import Path

import mmaction


def stock_tool(name: str) -> Path:
    package = Path(mmaction.__file__).parent
    installed = package / ".mim" / "tools" / name
    # A source checkout keeps them beside the package.
    return installed if installed.is_file() else package.parent / "tools" / name


def run_stock_tool(name: str) -> None:
    # All that was imported lasts until the end, so the collector need never walk it.
    gc.freeze()
    runpy.run_path(str(stock_tool(name)), run_name="__main__")
