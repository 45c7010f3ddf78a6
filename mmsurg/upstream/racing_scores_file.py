"""After a test, every rank's LoggerHook writes the same JSON file, which can end up garbled."""

from collections.abc import Iterable

from mmengine.dist import master_only
from mmengine.hooks import Hook, LoggerHook


def save_scores_on_main_only(hooks: Iterable[Hook]) -> None:
    for hook in hooks:
        if isinstance(hook, LoggerHook):
            hook.after_test_epoch = master_only(hook.after_test_epoch)
