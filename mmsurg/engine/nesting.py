"""Running one runner inside another's process."""

from collections.abc import Iterator
from contextlib import contextmanager

from mmengine import DefaultScope, MessageHub, MMLogger
from mmengine.visualization import Visualizer


@contextmanager
def nested_run() -> Iterator[None]:
    """Undo a runner's globals: mmengine's "current" logger and the like are the newest made."""
    managers = (MMLogger, MessageHub, DefaultScope, Visualizer)
    before = [dict(manager._instance_dict) for manager in managers]
    for manager in managers:
        manager._instance_dict.clear()
    try:
        yield
    finally:
        for logger in MMLogger._instance_dict.values():
            for handler in logger.handlers:
                handler.close()
        for manager, instances in zip(managers, before, strict=True):
            manager._instance_dict.clear()
            manager._instance_dict.update(instances)
