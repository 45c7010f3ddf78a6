from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from mmsurg.apis import train
from mmsurg.engine import hooks, save_budget
from tests.helpers import assert_same_weights, tiny_config


@pytest.mark.parametrize(
    ("epoch_seconds", "save_seconds", "fewest"), [(1, 0.2, 60), (1, 1, 12), (1, 4, 2), (99, 1, 300)]
)
def test_saving_takes_at_most_its_share_of_a_run(monkeypatch, epoch_seconds, save_seconds, fewest):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(save_budget, "time", clock)
    budget, saves = save_budget.SaveBudget(0.05, torch.nn.Linear(6000, 5000, device="meta")), 0
    for epoch in range(1, 301):
        clock.now += epoch_seconds
        if epoch == 300 or budget.allows_save():
            with budget.spending():
                clock.now += save_seconds
            saves += 1
    assert saves >= fewest and saves * save_seconds <= 0.05 * clock.now + 0.5


def test_epochs_that_are_not_saved_lose_neither_the_best_nor_the_run(phantom, monkeypatch):
    scores, last_epoch = {1: 10, 2: 30, 3: 20, 4: 5}, 3
    after_val_epoch = hooks.SafeCheckpointHook.after_val_epoch

    def score_as_planned(self, runner, metrics):
        after_val_epoch(self, runner, {self.save_best: scores[runner.epoch]})
        if runner.epoch == last_epoch:
            raise KeyboardInterrupt

    def run(work_dir, **options):
        return train(tiny_config(phantom, "baseline", {"work_dir": work_dir} | options, epochs=4))

    monkeypatch.setattr(hooks.SafeCheckpointHook, "after_val_epoch", score_as_planned)
    # Asked before each epoch: only the first epoch is saved.
    answers = iter([False, True])
    monkeypatch.setattr(save_budget.SaveBudget, "allows_save", lambda _: next(answers, False))
    with pytest.raises(KeyboardInterrupt):
        run("rare")
    assert sorted(file.name for file in Path("rare").glob("*.pth")) == ["best.pth", "epoch_1.pth"]
    assert torch.load("rare/best.pth")["meta"]["epoch"] == 2

    last_epoch = None
    run("rare", resume=True)
    answers = iter([True] * 4)
    run("all", **{"default_hooks.checkpoint.max_keep_ckpts": -1})
    assert_same_weights("all/best.pth", "all/epoch_2.pth")
    if not torch.cuda.is_available():
        assert_same_weights("rare/best.pth", "all/epoch_2.pth")
        assert_same_weights("rare/epoch_4.pth", "all/epoch_4.pth")
