"""The runner behind every mmsurg config."""

import copy
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from mmaction.registry import RUNNERS
from mmengine import Config
from mmengine.dist import master_only
from mmengine.model import is_model_wrapper
from mmengine.runner import BaseLoop, Runner
from mmengine.utils import apply_to
from torch import nn
from typing_extensions import Self

from mmsurg.engine.checkpoints import Checkpoint, make_record, read_on_main
from mmsurg.engine.encoding import FrameEncoder
from mmsurg.engine.hooks import ModelHook, SafeCheckpointHook
from mmsurg.engine.interruption import noting_sigterm, samples_in_step, skip_steps
from mmsurg.engine.methods import with_method
from mmsurg.engine.ranks import holding, join_ranks, on_main, report_errors, wait_for_all
from mmsurg.engine.run_folder import RunFolder
from mmsurg.engine.run_key import recipe, run_key
from mmsurg.engine.schedule import WarmupCosineLR
from mmsurg.engine.settings import (
    data_task,
    loader_settings,
    lookup,
    loops_with_videos,
    model_settings,
    with_seed,
)
from mmsurg.engine.stages import ensure_stages, stages_of, stages_of_resumed_run
from mmsurg.engine.startup import (
    hand_over_stage,
    open_for_model,
    require_resumable,
    set_first_weights,
)
from mmsurg.errors import UserError
from mmsurg.evaluation.metrics import SavingMetric
from mmsurg.files import digest_of
from mmsurg.models.weights import write_weight_file
from mmsurg.ops.heap import keep_free_memory
from mmsurg.sources.layout import phantom_series
from mmsurg.sources.splits import require_distinct
from mmsurg.upstream.mixed_precision import for_any_device
from mmsurg.upstream.racing_scores_file import save_scores_on_main_only
from mmsurg.upstream.random_state import StepSeedHook
from mmsurg.upstream.stock_arguments import chosen_seed, repair_work_dir, stock_arguments


@RUNNERS.register_module()
class SurgRunner(Runner):
    """mmengine's runner, with checks before training, stages, and self-describing checkpoints."""

    # Names the run's result in its folder. A stage is told it; any other run works it out.
    _key: str | None = None
    _record: dict[str, Any] | None = None
    optim_wrapper: Any
    _to_restore: Checkpoint | None = None
    _seed_was_chosen = False

    @classmethod
    def from_cfg(cls, cfg: Config) -> Self:
        if stock_arguments() is not None:
            report_errors()
        cfg = with_method(copy.deepcopy(cfg) if isinstance(cfg, Config) else Config(cfg))
        repair_work_dir(cfg)
        # A stage's settings are final: its key was made from them.
        key = cfg.pop("stage_key", None)
        seed = lookup(cfg, "randomness.seed", None) if key else chosen_seed(cfg)
        runner = super().from_cfg(with_seed(cfg, seed))
        runner._key, runner._seed_was_chosen = key, seed is not None
        runner.register_hook(StepSeedHook())
        runner.register_hook(ModelHook())
        save_scores_on_main_only(runner.hooks)
        return runner

    @property
    def bare_model(self) -> Any:
        return self.model.module if is_model_wrapper(self.model) else self.model

    def setup_env(self, env_cfg: dict) -> None:
        join_ranks(self.cfg)
        super().setup_env(env_cfg)
        keep_free_memory()

    def build_model(self, model: Any) -> nn.Module:
        try:
            return super().build_model(model_settings(self.cfg))
        except TypeError as error:
            if "unexpected keyword argument" not in str(error):
                raise
            raise UserError(f"{self.cfg.filename}: {error}. Correct that model option.") from error

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        default = {
            "type": "mmaction.AnyDeviceDataParallel",
            "find_unused_parameters": self.cfg.get("find_unused_parameters", False),
        }
        return super().wrap_model(model_wrapper_cfg or default, model)

    def train(self) -> nn.Module:
        folder = RunFolder(Path(self.work_dir))
        with holding(folder.path / "run.lock"), self._stopping_workers():
            self._prepare_training(folder)
            can_stop = any(isinstance(hook, SafeCheckpointHook) for hook in self.hooks)
            with noting_sigterm() if can_stop else nullcontext():
                model = super().train()
            on_main(lambda: self._mark_finished(folder))
        return model

    def val(self) -> dict:
        self._prepare_scoring("val")
        with self._stopping_workers():
            return super().val()

    def test(self) -> dict:
        self._prepare_scoring("test")
        with self._stopping_workers():
            return super().test()

    def _prepare_training(self, folder: RunFolder) -> None:
        """Check all that can be checked, then make the missing stages and fill the cache."""
        cfg, model = self.cfg, self.bare_model
        # Slurm starts a job that it has stopped with the same command.
        is_requeued = int(os.environ.get("SLURM_RESTART_COUNT", 0)) > 0
        if is_requeued and (latest := on_main(folder.latest)):
            self._resume, self._load_from = True, str(latest)
        location = self._load_from or (on_main(folder.latest) if self._resume else None)
        start = read_on_main(location) if location else None
        resumed = self._to_restore = start if self._resume else None
        if self._resume and not resumed:
            self.logger.info("There is no checkpoint to resume from, so training starts afresh.")
        datasets = {n: open_for_model(cfg, n, model, resumed) for n in loops_with_videos(cfg)}
        require_distinct(
            (s, d.subset_of[v]) for d in datasets.values() for v, s in d.surgeries.items()
        )
        if resumed:
            require_resumable(cfg, resumed, datasets["train"])
            self._keep_seed(resumed)
        ancestors = set_first_weights(cfg, model, start, datasets)
        self.optim_wrapper = self.build_optim_wrapper(for_any_device(self.optim_wrapper))

        if not all(stage.get("checkpoint") for stage in stages_of(cfg).values()):
            # Killed during a stage, this run must not be resumed from an earlier run's files.
            on_main(lambda: self._clear_folder(folder, resumed))
        stages = stages_of_resumed_run(cfg, resumed) if resumed else ensure_stages(cfg)
        for name, checkpoint in stages.items():
            hand_over_stage(cfg, model, name, checkpoint, datasets)

        used = {loop: datasets[loop] for loop in ("train", "val") if loop in datasets}
        self._record = make_record(
            model_settings(cfg), used["train"], used.get("val"), stages, ancestors
        )
        self._record["recipe"] = on_main(lambda: recipe(cfg))
        # A resumed run may have had other settings, so only a stage can vouch for its key.
        if self._key is None and resumed is None:
            self._key = on_main(lambda: run_key(cfg, used.values(), stages))
        for loop, dataset in used.items():
            self._attach(loop, dataset)
        for module in getattr(model, "cls_head", model).modules():
            if hasattr(module, "balance_classes"):
                module.balance_classes(used["train"].targets)
            if hasattr(module, "fit_to"):
                module.fit_to(used["train"])
        on_main(lambda: self._clear_folder(folder, resumed))
        on_main(lambda: folder.begin({name: stage.path for name, stage in stages.items()}))

    def _prepare_scoring(self, loop: str) -> None:
        if not isinstance(getattr(self, f"_{loop}_loop"), dict):
            return
        # A runner that has just trained scores its own weights.
        checkpoint = read_on_main(self._load_from) if self._load_from and not self._record else None
        if checkpoint:
            checkpoint.require_task(data_task(self.cfg))
            checkpoint.require_model(model_settings(self.cfg))
        dataset = open_for_model(self.cfg, loop, self.bare_model, checkpoint)
        if checkpoint:
            checkpoint.leave_out_seen(dataset)
        if checkpoint and getattr(dataset, "needs_encoder", False):
            checkpoint.load_into(self.bare_model)
        self._to_restore = checkpoint
        self._attach(loop, dataset)
        if loop == "test":
            self._tell_metrics(dataset, checkpoint)

    def _tell_metrics(self, dataset: Any, checkpoint: Checkpoint | None) -> None:
        record = (checkpoint.record if checkpoint else self._record) or {}
        saved = checkpoint.contents.get("meta", {}) if checkpoint else {}
        about = {
            "seed": saved.get("seed", self.seed),
            "model": record.get("recipe") or digest_of(record.get("model"))[:12],
            "blind": record.get("blind", {}),
            "left_out": dataset.left_out,
            "is_phantom": phantom_series(dataset.source.root) is not None,
        }
        for metric in self.test_loop.evaluator.metrics:
            if isinstance(metric, SavingMetric):
                metric.about = about
                metric.out_dir = metric.out_dir or str(Path(self.log_dir, "predictions"))

    def _attach(self, loop: str, dataset: Any) -> None:
        if getattr(dataset, "needs_encoder", False):
            encoder = FrameEncoder(self.bare_model, lookup(self.cfg, "optim_wrapper.dtype", None))
            count = dataset.use_encoder(encoder)
            self.logger.info(
                f"{loop}: extracted {count} features in {encoder.dtype}; any others were cached."
            )
        dataset.full_init()
        wait_for_all()
        setattr(self, f"_{loop}_dataloader", loader_settings(self.cfg, loop, dataset))

    def _keep_seed(self, resumed: Checkpoint) -> None:
        seed = resumed.contents["meta"]["seed"]
        if self._seed_was_chosen and seed != self.cfg.randomness["seed"]:
            raise UserError(f"{resumed.path} was trained with --seed {seed}. Resume with that.")
        self.cfg.randomness["seed"] = seed
        self.set_randomness(**self.cfg.randomness)

    def _clear_folder(self, folder: RunFolder, resumed: Checkpoint | None) -> None:
        continues_here = resumed is not None and resumed.path.parent.samefile(folder.path)
        if not continues_here and (earlier := folder.set_aside()):
            self.logger.info(f"Moved the checkpoints of an earlier run to {earlier}")

    def _mark_finished(self, folder: RunFolder) -> None:
        if result := folder.chosen():
            folder.mark_finished(self._key or "", result)
            self.logger.info(f"Training finished. The checkpoint to use is {result}")

    @contextmanager
    def _stopping_workers(self) -> Iterator[None]:
        """Left to the garbage collector, each persistent loader worker takes 5 s to stop."""
        try:
            yield
        finally:
            for loop in (self._train_loop, self._val_loop, self._test_loop):
                if isinstance(loop, BaseLoop) and loop.dataloader._iterator is not None:
                    loop.dataloader._iterator._shutdown_workers()
                    loop.dataloader._iterator = None

    def _init_model_weights(self) -> None:
        """Done already, so that a bad weight file stops the run before its stages."""

    def load_or_resume(self) -> None:
        if self._to_restore is None:
            return
        checkpoint, self._to_restore = self._to_restore, None
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint.contents)
        checkpoint.load_into(self.bare_model)
        self.logger.info(f"Loaded {checkpoint.path}")
        if isinstance(self._train_loop, BaseLoop):
            self._restore_position(checkpoint.contents)

    def _restore_position(self, saved: dict[str, Any]) -> None:
        loop, epoch = self.train_loop, saved["meta"]["epoch"]
        # Counted afresh, since the batch size or the number of processes may have changed.
        steps = saved["meta"].get("samples_into_epoch", 0)
        steps = steps and steps // samples_in_step(self)
        loop._epoch, loop._iter = epoch, epoch * len(loop.dataloader) + steps
        if steps:
            skip_steps(self, steps)
        # Whether steps are fused suits this machine and this torch, not those that saved.
        for own, group in zip(
            self.optim_wrapper.optimizer.param_groups,
            saved["optimizer"]["param_groups"],
            strict=False,
        ):
            group["fused"] = own.get("fused")
        self.optim_wrapper.load_state_dict(saved["optimizer"])
        schedulers = self.param_schedulers or []
        for scheduler, state in zip(schedulers, saved["param_schedulers"], strict=True):
            is_ours = isinstance(scheduler, WarmupCosineLR)
            scheduler.load_state_dict({"step": self.iter} if is_ours else state)
        self.logger.info(f"Resumed after epoch {self.epoch}, iteration {self.iter}.")

    @master_only
    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        *_storage: Any,
        save_optimizer: bool = True,
        meta: dict | None = None,
        **_: Any,
    ) -> None:
        """Write atomically, and without mmengine's config text and log, which hold paths."""
        position = {"epoch": self.epoch, "iter": self.iter, "seed": self.cfg.randomness["seed"]}
        contents: dict[str, Any] = {
            "meta": {**position, **(meta or {}), "mmsurg": json.dumps(self._record)},
            "state_dict": dict(self.bare_model.state_dict()),
        }
        if save_optimizer:
            contents["optimizer"] = self.optim_wrapper.state_dict()
            contents["param_schedulers"] = [s.state_dict() for s in self.param_schedulers or []]
        self.call_hook("before_save_checkpoint", checkpoint=contents)
        write_weight_file(
            Path(out_dir, filename), apply_to(contents, torch.is_tensor, torch.Tensor.cpu)
        )
