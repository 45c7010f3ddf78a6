"""mmengine's runner, for a model and datasets that are ready."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from mmengine import Config, MMLogger
from mmengine.dist import master_only
from mmengine.optim import OptimWrapper
from mmengine.runner import BaseLoop, Runner
from torch import nn

from mmsurg.checkpoints import Checkpoint
from mmsurg.config.validation import naming_unknown_settings
from mmsurg.distributed.batches import GlobalBatchSampler
from mmsurg.engine import hooks
from mmsurg.engine.decoder_tuning import DecoderHook
from mmsurg.engine.interruption import noting_sigterm, samples_in_step, skip_steps
from mmsurg.engine.loaders import divides_batches, learns_batch_statistics, loader_settings
from mmsurg.engine.logs import RunLog, is_quiet
from mmsurg.engine.schedule import WarmupCosineLR
from mmsurg.engine.setup import Datasets
from mmsurg.models.backbones.token_cache import keeping_tokens
from mmsurg.models.parts import parameters_of
from mmsurg.models.weights import write_weight_file
from mmsurg.ops.heap import keep_free_memory
from mmsurg.output_folder import OutputFolder
from mmsurg.upstream.gpu_waits import OneCopyRuntimeInfoHook, upload_without_waiting
from mmsurg.upstream.mixed_precision import DTYPES, for_any_device, training_dtype
from mmsurg.upstream.racing_scores_file import save_scores_on_main_only

_FOR_TRAINING = ("train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler")


class PreparedRunner(Runner):
    """Runs the loops, and saves checkpoints that describe themselves.

    Args:
        cfg: A resolved config.
        log: The run's log and visualizer.
        model: With its first weights and its stages loaded.
        datasets: By loop, with their caches filled. Training needs "train" among them.
        restore: A checkpoint to resume from, or to test.
        record: What each saved checkpoint says of the run.
    """

    optim_wrapper: Any
    _train_loop: Any

    def __init__(
        self,
        cfg: Config,
        log: RunLog,
        model: nn.Module,
        datasets: Datasets,
        restore: Checkpoint | None,
        record: dict[str, Any] | None = None,
    ) -> None:
        self.bare_model, self._log, self._to_restore, self._record = model, log, restore, record
        self.tested_digest = restore.digest if restore and "train" not in datasets else ""
        options = {name: cfg[name] for name in parameters_of(Runner) if name in cfg}
        if "train" not in datasets:
            # To log a validation, mmengine would otherwise open the training data.
            options = {name: value for name, value in options.items() if name not in _FOR_TRAINING}
        # mmengine prints the config four times. yapf would take seconds to add a few spaces.
        options["cfg"] = Config(cfg.to_dict(), filename=cfg.filename, format_python_code=False)
        divide = divides_batches(model)
        for loop, dataset in datasets.items():
            options[f"{loop}_dataloader"] = loader_settings(cfg, loop, dataset, divide)
        keep_free_memory()
        upload_without_waiting(model)
        with log.file_only(), naming_unknown_settings():
            super().__init__(**options | {"model": model, "visualizer": log.visualizer})
            if "train" in datasets:
                self.optim_wrapper = self.build_optim_wrapper(for_any_device(self.optim_wrapper))
                self._train_loop = self.build_train_loop(self._train_loop)
        bar = [hooks.ProgressBarHook()] if is_quiet.get() else []
        tuning = DecoderHook.for_model(model) if "train" in datasets else []
        always = (hooks.StepSeedHook(), hooks.ModelHook(model), hooks.DivergenceHook())
        for hook in (*always, *tuning, *bar):
            self.register_hook(hook)
        save_scores_on_main_only(self.hooks)

    def setup_env(self, env_cfg: dict) -> None:
        super().setup_env(env_cfg)
        self._timestamp = self._log.timestamp

    def build_logger(self, *_: Any, **__: Any) -> MMLogger:
        return self._log.logger

    def register_default_hooks(self, hooks: dict | None = None) -> None:
        super().register_default_hooks({"runtime_info": OneCopyRuntimeInfoHook(), **(hooks or {})})

    @master_only
    def dump_config(self) -> None:
        """Testing or resuming must not replace the config from which the run can be repeated."""
        given = Path(self.cfg.filename or f"{self.timestamp}.py")
        # The work dir may be the folder of the user's own config.
        is_in_place = given.resolve() == Path(self.work_dir, given.name).resolve()
        if self._to_restore is None and not is_in_place:
            with OutputFolder(self.work_dir, "train", option=None).writing(given.name) as file:
                self.cfg.dump(str(file))

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        if self.world_size > 1 and divides_batches(model) and learns_batch_statistics(model):
            from timm.layers import convert_sync_batchnorm  # torch's would drop timm's activations.

            convert_sync_batchnorm(model)
        default = {
            "type": "mmaction.AnyDeviceDataParallel",
            "broadcast_buffers": False,
            "find_unused_parameters": self.cfg.get("find_unused_parameters", False),
        }
        return super().wrap_model(model_wrapper_cfg or default, model)

    def scale_lr(self, optim_wrapper: OptimWrapper, auto_scale_lr: dict | None = None) -> None:
        if auto_scale_lr and isinstance(self.train_dataloader.batch_sampler, GlobalBatchSampler):
            # mmengine takes the loader's batch size for that of one process.
            base = auto_scale_lr["base_batch_size"] * self.world_size
            auto_scale_lr = auto_scale_lr | {"base_batch_size": base}
        super().scale_lr(optim_wrapper, auto_scale_lr)

    def train(self) -> nn.Module:
        savers = [hook for hook in self.hooks if isinstance(hook, hooks.SafeCheckpointHook)]
        with self._looping(), noting_sigterm() if savers else nullcontext():
            try:
                return super().train()
            finally:
                # An error or Ctrl-C does not lose the best epoch.
                for saver in savers:
                    saver.write_best(self)

    def score(self, loop: str) -> dict[str, float]:
        """Run the "val" or the "test" loop."""
        with self._looping():
            return self.val() if loop == "val" else self.test()

    @contextmanager
    def _looping(self) -> Iterator[None]:
        try:
            with keeping_tokens(DTYPES[training_dtype(self.cfg.get("optim_wrapper") or {})]):
                yield
        finally:
            # Left to the garbage collector, each persistent loader worker takes 5 s to stop.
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
        for current, group in zip(
            self.optim_wrapper.optimizer.param_groups,
            saved["optimizer"]["param_groups"],
            strict=False,
        ):
            group["fused"] = current.get("fused")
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
        write_weight_file(Path(out_dir, filename), self.checkpoint_contents(save_optimizer, meta))

    def checkpoint_contents(self, save_optimizer: bool, meta: dict | None = None) -> dict[str, Any]:
        """Without mmengine's config text and log, which hold paths. The tensors are not copies."""
        position = {"epoch": self.epoch, "iter": self.iter, "seed": self.cfg.randomness["seed"]}
        contents: dict[str, Any] = {
            "meta": {**position, **(meta or {}), "mmsurg": json.dumps(self._record)},
            "state_dict": dict(self.bare_model.state_dict()),
        }
        if save_optimizer:
            contents["optimizer"] = self.optim_wrapper.state_dict()
            contents["param_schedulers"] = [s.state_dict() for s in self.param_schedulers or []]
        self.call_hook("before_save_checkpoint", checkpoint=contents)
        return contents
