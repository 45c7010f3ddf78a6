"""mmengine's logger raises IndexError, during imports, in a process that has no GPU of its own."""

from contextlib import suppress

from mmengine.logging import logger

_stock_device_id = logger._get_device_id


def _device_id() -> int | str:
    """It only names a log file. The launcher then explains that there are too few GPUs."""
    with suppress(IndexError):
        return _stock_device_id()
    return "none"


def apply() -> None:
    logger._get_device_id = _device_id
