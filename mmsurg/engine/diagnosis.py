"""What a finished run says of itself if it has not learned."""

import logging
import sys

from mmengine.dist import is_main_process
from mmengine.logging import print_log

from mmsurg.checkpoints import RunFolder
from mmsurg.engine.hooks import SafeCheckpointHook
from mmsurg.engine.logs import is_quiet
from mmsurg.engine.runner import PreparedRunner
from mmsurg.models.interfaces import TrainingCallbacks
from mmsurg.tasks import Task

_LAST_STEPS = 20


def find_problems(runner: PreparedRunner, task: Task) -> list[str]:
    """What the task, and each part of the model, find wrong in the run's log."""
    scalars = runner.message_hub.log_scalars
    training = {
        name.removeprefix("train/"): float(values.mean(_LAST_STEPS))
        for name, values in scalars.items()
        if name.startswith("train/")
    }
    validation = {
        name.removeprefix("val/"): float(values.current())
        for name, values in scalars.items()
        if name.startswith("val/")
    }
    for hook in runner.hooks:
        if isinstance(hook, SafeCheckpointHook) and hook.save_best and hook.best_score is not None:
            validation[hook.save_best] = hook.best_score

    parts = (part for part in runner.bare_model.modules() if isinstance(part, TrainingCallbacks))
    problems = [problem for part in parts for problem in part.diagnose(training)]
    return problems + task.diagnose({k.rpartition("/")[2]: v for k, v in validation.items()})


def report_problems(folder: RunFolder) -> None:
    """Warn of those of a finished run and of its stages, even where the log is hidden."""
    if not is_main_process():
        return
    problems = [
        f"Stage {name}: {problem}"
        for name, checkpoint in folder.stage_paths().items()
        for problem in RunFolder(checkpoint.parent).problems()
    ]
    for problem in problems + folder.problems():
        print_log(problem, "current", logging.WARNING)
        if is_quiet.get():
            print(f"{folder.path}: {problem}", file=sys.stderr)
