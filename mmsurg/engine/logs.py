"""A run's log file and visualizer. They exist before its runner, for its stages to use."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
from mmaction.registry import VISUALIZERS
from mmengine import Config, DefaultScope, MessageHub, MMLogger
from mmengine.visualization import BaseVisBackend, LocalVisBackend, Visualizer

from mmsurg.distributed.ranks import on_main

is_quiet = ContextVar("is_quiet", default=False)
bar_title = ContextVar("bar_title", default="")


@contextmanager
def nested_run() -> Iterator[None]:
    """Undo a run's globals: mmengine's "current" logger and the like are the newest made."""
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


@contextmanager
def quietly(quiet: bool = True, *, title: str = "") -> Iterator[None]:
    """Inside, a progress bar replaces the log, which is still written to each run's folder."""
    with ExitStack() as stack:
        if quiet:
            stack.enter_context(redirect_stdout(stack.enter_context(open(os.devnull, "w"))))
            stack.enter_context(is_quiet.set(True))
            stack.enter_context(bar_title.set(title))
        stack.enter_context(nested_run())
        yield


class RunLog:
    """Opens `<work_dir>/<time>/`, as mmengine's runner would.

    Args:
        cfg: A resolved config.
        also_to: Another backend for the run's scalars and images. See `backend_for_stage`.
    """

    def __init__(self, cfg: Config, also_to: BaseVisBackend | None = None) -> None:
        self.timestamp = on_main(lambda: time.strftime("%Y%m%d_%H%M%S"))
        self.file = Path(cfg.work_dir, self.timestamp, f"{self.timestamp}.log").absolute()
        self.file.parent.mkdir(parents=True, exist_ok=True)
        DefaultScope.get_instance("run", scope_name=cfg.get("default_scope", "mmaction"))
        self.logger = MMLogger.get_instance(
            "run", log_file=str(self.file), log_level=cfg.get("log_level", "INFO"), file_mode="a"
        )
        plain = {"type": "Visualizer", "vis_backends": [{"type": "LocalVisBackend"}]}
        place = {"name": "run", "save_dir": str(self.file.parent)}
        self.visualizer: Visualizer = VISUALIZERS.build(place | (cfg.get("visualizer") or plain))
        if also_to is not None:
            self.visualizer._vis_backends["parent"] = also_to

    @contextmanager
    def file_only(self) -> Iterator[None]:
        """Inside, the console shows only warnings and errors."""
        console = self.logger.handlers[0]
        level = console.level
        console.setLevel(max(level, logging.WARNING))
        try:
            yield
        finally:
            console.setLevel(level)

    def backend_for_stage(self, name: str) -> BaseVisBackend:
        """Writes to this run's TensorBoard, W&B and the like, under `name/`."""
        backends = self.visualizer._vis_backends.values()
        return _Prefixed(name, [b for b in backends if not isinstance(b, LocalVisBackend)])


class _Prefixed(BaseVisBackend):
    experiment = None

    def __init__(self, prefix: str, backends: list[BaseVisBackend]) -> None:
        super().__init__("")
        self.prefix, self.backends = prefix, backends

    def _init_env(self) -> None:
        """The backends are their own run's to open and close."""

    def add_scalars(self, scalars: dict, step: int = 0, *_: Any, **__: Any) -> None:
        for backend in self.backends:
            backend.add_scalars({f"{self.prefix}/{k}": v for k, v in scalars.items()}, step)

    def add_image(self, name: str, image: np.ndarray, step: int = 0, **_: Any) -> None:
        for backend in self.backends:
            backend.add_image(f"{self.prefix}/{name}", image, step)
