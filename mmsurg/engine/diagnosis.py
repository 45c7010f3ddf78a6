"""What a finished run says of itself if it has not learned."""

import sys

from mmengine.dist import is_main_process

from mmsurg.engine.hooks import SafeCheckpointHook
from mmsurg.engine.logs import is_quiet
from mmsurg.engine.runner import PreparedRunner
from mmsurg.models.interfaces import TrainingCallbacks
from mmsurg.tasks import Task

_LAST_STEPS = 20


def report_problems(runner: PreparedRunner, task: Task) -> None:
    """Warn of each problem that the task or a part of the model finds in the run's log."""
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
    problems += task.diagnose({k.rpartition("/")[2]: v for k, v in validation.items()})
    for problem in problems:
        runner.logger.warning(problem)
        if is_quiet.get() and is_main_process():
            print(f"{runner.work_dir}: {problem}", file=sys.stderr)
