"""Hooks for checkpoints, seeds, divergence, a progress bar, and models that act between steps."""

import signal
import sys
import time
from pathlib import Path
from typing import Any

import torch
from mmaction.registry import HOOKS
from mmengine.dist import all_reduce, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.utils import apply_to
from torch import nn
from tqdm import tqdm

from mmsurg.checkpoints.run_folder import RunFolder
from mmsurg.distributed.batches import GlobalBatchSampler
from mmsurg.distributed.ranks import wait_for_all
from mmsurg.engine.interruption import (
    is_told_to_stop,
    samples_in_step,
    shield_workers,
    updates_between_stop_checks,
)
from mmsurg.engine.logs import bar_title
from mmsurg.engine.save_budget import SaveBudget
from mmsurg.errors import UserError, listing
from mmsurg.models.interfaces import TrainingCallbacks
from mmsurg.models.weights import write_weight_file
from mmsurg.upstream.random_state import seed_step


@HOOKS.register_module()
class SafeCheckpointHook(Hook):
    """Saves `epoch_N.pth` to resume from, and `best.pth` by validation score.

    A kill at any moment leaves a run that resumes: an epoch is saved after its validation, and
    older ones are removed only then. mmengine's hook does both the other way round. Within an
    epoch it saves `unfinished.pth` every so many `minutes`, and on SIGTERM. The best weights wait
    in memory for the next of these saves, and are written first.

    Args:
        interval: Every so many epochs may be saved. The last always is.
        minutes: The longest time between saves, or 0 for no limit.
        time_share: Epochs are left out to keep saving within this share of the run's time, unless
            `max_keep_ckpts` asks for more than the last. With 1, none is left out.
        max_keep_ckpts: How many epochs are kept, or -1 for all.
        save_best: The score that chooses `best.pth`.
        rule: Whether a "greater" or a "less" score is better.
    """

    priority = "VERY_LOW"

    def __init__(
        self,
        *,
        interval: int = 1,
        minutes: float = 15,
        time_share: float = 0.05,
        max_keep_ckpts: int = 1,
        save_best: str | None = None,
        rule: str = "greater",
    ) -> None:
        if rule not in ("greater", "less"):
            raise UserError(f'The checkpoint rule must be "greater" or "less", not {rule!r}.')
        if not 0 <= time_share <= 1:
            raise UserError(f"The checkpoint time_share must be from 0 to 1, not {time_share}.")
        self.time_share = time_share if max_keep_ckpts == 1 else 1
        self.interval, self.max_keep_ckpts = interval, max_keep_ckpts
        self.save_best, self.sign = save_best, 1 if rule == "greater" else -1
        self.minutes, self._saved_at, self._updates = minutes, 0.0, 0
        self.best_score: float | None = None
        self._saved_epoch: int | None = None
        self._unsaved_best: dict[str, Any] | None = None

    def before_train(self, runner: Runner) -> None:
        self._saved_epoch, self._saved_at = runner.epoch, time.monotonic()
        self._budget = SaveBudget(self.time_share, runner.model)
        shield_workers(runner.train_dataloader)
        if runner.val_loop is not None:
            shield_workers(runner.val_dataloader)
        if not RunFolder(Path(runner.work_dir)).best.is_file():
            self.best_score = None

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint["meta"]["best_score"] = self.best_score

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        self.best_score = checkpoint.get("meta", {}).get("best_score")

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        is_training = self._saved_epoch is not None
        if not (self.save_best and metrics and is_training):
            return
        if self.save_best not in metrics:
            raise UserError(
                f"There is no score {self.save_best!r}. Set default_hooks.checkpoint.save_best to "
                f"one of {listing(metrics)}."
            )
        score = float(metrics[self.save_best])
        # A tie goes to the longer-trained weights.
        if self.best_score is None or self.sign * (score - self.best_score) >= 0:
            self.best_score = score
            runner.logger.info(f"Best {self.save_best} so far: {score:.2f}")
            if is_main_process():
                # Dropped first, so that two copies are never held.
                self._unsaved_best = None
                contents = runner.checkpoint_contents(save_optimizer=False)
                self._unsaved_best = apply_to(contents, torch.is_tensor, torch.clone)

    def before_train_epoch(self, runner: Runner) -> None:
        if not self._budget.allows_save():
            return
        if self.interval > 0 and runner.epoch % self.interval == 0:
            self._save_epoch(runner)
        elif self._unsaved_best is not None:
            with self._budget.spending():
                self.write_best(runner)

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        # Gradients that are being accumulated are in no checkpoint.
        if not runner.optim_wrapper.should_update():
            return
        self._updates += 1
        is_stopping = self._updates % updates_between_stop_checks() == 0 and is_told_to_stop()
        if is_stopping or 0 < 60 * self.minutes < time.monotonic() - self._saved_at:
            self._save_unfinished(runner)
        if is_stopping:
            _stop(runner)

    def after_train(self, runner: Runner) -> None:
        self._save_epoch(runner)
        self._saved_epoch = None
        if is_told_to_stop():
            _stop(runner)

    def write_best(self, runner: Runner) -> None:
        """Write the best weights, if they are waiting."""
        contents, self._unsaved_best = self._unsaved_best, None
        if contents is not None:
            write_weight_file(best := RunFolder(Path(runner.work_dir)).best, contents)
            runner.logger.info(f"Saved {best}")

    def _save_unfinished(self, runner: Runner) -> None:
        steps = runner.iter - runner.epoch * len(runner.train_dataloader)
        if (steps or runner.epoch != self._saved_epoch) and is_main_process():
            position = {"samples_into_epoch": steps * samples_in_step(runner)}
            self._save(runner, RunFolder(Path(runner.work_dir)).unfinished, position)

    def _save(self, runner: Runner, file: Path, meta: dict | None = None) -> None:
        with self._budget.spending():
            # First, since the other file records its score.
            self.write_best(runner)
            runner.save_checkpoint(runner.work_dir, file.name, meta=meta)
        RunFolder(file.parent).set_latest(file)
        self._saved_at = time.monotonic()
        runner.logger.info(f"Saved {file}")

    def _save_epoch(self, runner: Runner) -> None:
        if runner.epoch == self._saved_epoch or not is_main_process():
            return
        folder = RunFolder(Path(runner.work_dir))
        self._save(runner, folder.epoch(runner.epoch))
        self._saved_epoch = runner.epoch
        folder.unfinished.unlink(missing_ok=True)
        if self.max_keep_ckpts > 0:
            so_far = [number for number in folder.epochs() if number <= runner.epoch]
            for number in so_far[: -self.max_keep_ckpts]:
                folder.epoch(number).unlink()


def _stop(runner: Runner) -> None:
    wait_for_all()
    runner.logger.info("Stopped by SIGTERM. To continue, run it again (train.py: with --resume).")
    raise SystemExit(128 + signal.SIGTERM)


class StepSeedHook(Hook):
    """Seeds each step by its number and its share of the batch, so no random state is saved."""

    priority = "HIGHEST"

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        batches = runner.train_dataloader.batch_sampler
        share = batches.share if isinstance(batches, GlobalBatchSampler) else runner.rank
        seed_step(runner.seed, runner.iter, share)


class ModelHook(Hook):
    """Passes the training's events to the modules of `model` that have `TrainingCallbacks`."""

    def __init__(self, model: nn.Module) -> None:
        # A frozen part, such as a SurgFUTR student as the encoder, has done its learning.
        learning = (m for m in model.modules() if any(p.requires_grad for p in m.parameters()))
        self.modules = [module for module in learning if isinstance(module, TrainingCallbacks)]

    def before_train(self, runner: Runner) -> None:
        for module in self.modules:
            module.before_training(runner.train_dataloader.dataset)

    def after_train_iter(self, runner: Runner, batch_idx: int, **_: Any) -> None:
        for module in self.modules:
            module.after_step(runner.iter / runner.max_iters)

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        for module in self.modules:
            module.after_validation(metrics or {})


class DivergenceHook(Hook):
    """Stops training once a loss or a weight is not finite. Looking waits for a GPU, so is rare."""

    interval = 20

    def __init__(self) -> None:
        self.losses: list[torch.Tensor] = []

    def after_train_iter(
        self, runner: Runner, batch_idx: int, outputs: Any = None, **_: Any
    ) -> None:
        self.losses.append(outputs["loss"].detach().float())
        is_last = (
            batch_idx + 1 == len(runner.train_dataloader) or runner.iter + 1 == runner.max_iters
        )
        if len(self.losses) < self.interval and not is_last:
            return
        weights = [p.detach().sum().float() for p in runner.model.parameters()] if is_last else []
        all_reduce(total := torch.stack([*self.losses, *weights]).sum())
        self.losses.clear()
        if not total.isfinite():
            raise UserError(
                f"Training diverged: by step {runner.iter + 1}, the loss or a weight is NaN or "
                "infinite. Lower optim_wrapper.optimizer.lr, and train again."
            )


class ProgressBarHook(Hook):
    """One bar for the whole run, for those that hide the log."""

    def before_train(self, runner: Runner) -> None:
        name = type(runner.bare_model).__name__
        self.bar = tqdm(
            desc=bar_title.get() or f"Training {name}",
            total=runner.max_iters,
            initial=runner.iter,
            unit="step",
            delay=1,
            mininterval=0.1 if sys.stderr.isatty() else 15,
            disable=not is_main_process(),
        )

    def after_train_iter(self, runner: Runner, batch_idx: int, **_: Any) -> None:
        self.bar.update()

    def after_train(self, runner: Runner) -> None:
        self.bar.close()
