"""The runner behind every mmsurg config."""

import copy
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import torch
from mmaction.registry import RUNNERS
from mmengine import Config
from mmengine.dist import broadcast, master_only
from mmengine.model import is_model_wrapper
from mmengine.runner import BaseLoop, Runner
from mmengine.utils import apply_to
from torch import nn

from mmsurg.engine.checkpoints import Checkpoint, make_record
from mmsurg.engine.hooks import AfterStepHook
from mmsurg.engine.ranks import holding, on_main
from mmsurg.engine.run_folder import RunFolder
from mmsurg.engine.run_key import run_key, weight_sources
from mmsurg.engine.settings import (
    loader_settings,
    lookup,
    loops_with_videos,
    model_settings,
    open_dataset,
)
from mmsurg.engine.stages import ensure_stages, stages_of_resumed_run
from mmsurg.errors import UserError
from mmsurg.files import atomic_path
from mmsurg.upstream.cpu_distributed import start_gloo_without_gpu
from mmsurg.upstream.random_state import StepSeedHook
from mmsurg.upstream.stock_arguments import chosen_seed, repair_work_dir, stock_arguments
from mmsurg.upstream.wiped_timm_weights import protect_timm_weights

# Fixed, so that the same command finds its finished stages again.
DEFAULT_SEED = 0


@RUNNERS.register_module()
class SurgRunner(Runner):
    """mmengine's runner, with checks before training, stages, and self-describing checkpoints."""

    # Names the run's result in its folder. A stage is told it; any other run works it out.
    _key: str | None = None
    _record: dict[str, Any] | None = None
    optim_wrapper: Any
    _resumed: Checkpoint | None = None
    _seed_was_chosen = False

    @classmethod
    def from_cfg(cls, cfg: Config) -> Self:
        cfg = copy.deepcopy(cfg) if isinstance(cfg, Config) else Config(cfg)
        if stock_arguments() is not None:
            sys.excepthook = _report_without_traceback
        repair_work_dir(cfg)
        # A stage's settings are final: its key was made from them.
        key = cfg.pop("stage_key", None)
        seed = lookup(cfg, "randomness.seed", None) if key else chosen_seed(cfg)
        cfg.randomness = dict(
            cfg.get("randomness") or {}, seed=DEFAULT_SEED if seed is None else seed
        )
        runner = super().from_cfg(cfg)
        runner._key, runner._seed_was_chosen = key, seed is not None
        runner.register_hook(StepSeedHook())
        runner.register_hook(AfterStepHook())
        return runner

    @property
    def bare_model(self) -> Any:
        return self.model.module if is_model_wrapper(self.model) else self.model

    def setup_env(self, env_cfg: dict) -> None:
        start_gloo_without_gpu(self.launcher, env_cfg.get("dist_cfg", {}))
        super().setup_env(env_cfg)

    def build_model(self, model: Any) -> nn.Module:
        return super().build_model(model_settings(self.cfg))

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
            model = super().train()
            on_main(lambda: self._mark_finished(folder))
        return model

    def _prepare_training(self, folder: RunFolder) -> None:
        """Check all that can be checked, then make the missing stages and fill the cache."""
        location = self._load_from or (on_main(folder.latest) if self._resume else None)
        start = self._read(location) if location else None
        resumed = start if self._resume else None
        datasets = {loop: self._open(loop, resumed) for loop in loops_with_videos(self.cfg)}
        if start:
            start.require_classes(datasets["train"])
        ancestors = self._set_first_weights(start, resumed)
        for checkpoint in ancestors:
            for dataset in datasets.values():
                checkpoint.require_unseen(dataset)
        self.optim_wrapper = self.build_optim_wrapper(self.optim_wrapper)

        stages = stages_of_resumed_run(self.cfg, resumed) if resumed else ensure_stages(self.cfg)
        for name, checkpoint in stages.items():
            self._use_stage(name, checkpoint, datasets)
        used = {loop: datasets[loop] for loop in ("train", "val") if loop in datasets}
        self._record = make_record(
            model_settings(self.cfg), used["train"], used.get("val"), stages, ancestors
        )
        # A resumed run may have had other settings, so only a stage can vouch for its key.
        if self._key is None and resumed is None:
            self._key = on_main(lambda: run_key(self.cfg, used.values(), stages))
        for loop, dataset in used.items():
            self._attach(loop, dataset)
        for module in self.bare_model.modules():
            if hasattr(module, "balance_classes"):
                module.balance_classes(used["train"].targets)

        on_main(lambda: self._claim_folder(folder, resumed, stages))
        self._resumed = resumed

    def val(self) -> dict:
        self._prepare_scoring("val")
        with self._stopping_workers():
            return super().val()

    def test(self) -> dict:
        self._prepare_scoring("test")
        with self._stopping_workers():
            return super().test()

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

    def _read(self, location: str | Path) -> Checkpoint:
        return on_main(lambda: Checkpoint.read(location))

    def _open(self, loop: str, trained: Checkpoint | None) -> Any:
        sampling = trained.record["sampling"] if trained and trained.record else None
        # A model goes on seeing frames spaced as in its training, though videos have turned up.
        from_images = sampling is not None and "video" not in sampling
        dataset = open_dataset(self.cfg, loop, **({"prefer": "images"} if from_images else {}))
        self.logger.info(dataset.describe())
        if sampling and "images" not in sampling and "images" in dataset.picture_kinds:
            self.logger.warning("The model was trained on video, but some frames are 1 fps images.")
        head, classes = getattr(self.bare_model, "cls_head", None), dataset.metainfo["classes"]
        if getattr(head, "num_classes", len(classes)) != len(classes):
            raise UserError(
                f"{self.cfg.filename}: the data has {len(classes)} classes. "
                f"Set model.cls_head.num_classes={len(classes)}."
            )
        return dataset

    def _attach(self, loop: str, dataset: Any) -> None:
        dataset.full_init()
        setattr(self, f"_{loop}_dataloader", loader_settings(self.cfg, loop, dataset))

    def _prepare_scoring(self, loop: str) -> None:
        checkpoint = self._read(self._load_from) if self._load_from and not self._record else None
        if checkpoint:
            checkpoint.require_model(model_settings(self.cfg))
            self.call_hook("after_load_checkpoint", checkpoint=checkpoint.contents)
            checkpoint.load_into(self.bare_model)
            self.logger.info(f"Loaded {checkpoint.path}")
        if isinstance(getattr(self, f"_{loop}_loop"), dict):
            dataset = self._open(loop, checkpoint)
            if checkpoint:
                checkpoint.require_classes(dataset)
                checkpoint.require_unseen(dataset)
            self._attach(loop, dataset)

    def _set_first_weights(
        self, start: Checkpoint | None, resumed: Checkpoint | None
    ) -> list[Checkpoint]:
        """Load or initialise the model, and return the checkpoints that its weights come from."""
        if resumed:
            self._require_resumable(resumed)
        if start:
            start.load_into(self.bare_model)
            return [start]
        protect_timm_weights(self.bare_model)
        on_main(self.bare_model.init_weights)
        for tensor in self.bare_model.state_dict().values():
            broadcast(tensor)
        return on_main(lambda: [Checkpoint.read(p) for p in weight_sources(self.cfg).values()])

    def _require_resumable(self, checkpoint: Checkpoint) -> None:
        if checkpoint.record is None or "optimizer" not in checkpoint.contents:
            raise UserError(
                f"{checkpoint.path} holds no run to resume. Resume from an epoch_N.pth, or start "
                "from these weights with --cfg-options load_from=FILE."
            )
        checkpoint.require_model(model_settings(self.cfg))
        seed = checkpoint.contents["meta"]["seed"]
        if self._seed_was_chosen and seed != self.cfg.randomness["seed"]:
            raise UserError(f"{checkpoint.path} was trained with --seed {seed}. Resume with that.")
        self.cfg.randomness["seed"] = seed
        self.set_randomness(**self.cfg.randomness)

    def _use_stage(self, name: str, checkpoint: Checkpoint, datasets: dict[str, Any]) -> None:
        checkpoint.require_classes(datasets["train"])
        checkpoint.require_model(model_settings(self.cfg), only=("num_frames", "size"))
        checkpoint.require_sampling(datasets["train"])
        for dataset in datasets.values():
            checkpoint.require_unseen(dataset)
        model = checkpoint.build_model()
        try:
            self.bare_model.use_stage(name, model)
        except UserError as error:
            raise UserError(
                f"{checkpoint.path} does not fit as the {name}: {error}. Give one trained with "
                f"this config's settings, or leave stages.{name}.checkpoint unset to train one."
            ) from error

    def _claim_folder(
        self, folder: RunFolder, resumed: Checkpoint | None, stages: dict[str, Checkpoint]
    ) -> None:
        continues_here = resumed is not None and resumed.path.parent.samefile(folder.path)
        if not continues_here and (earlier := folder.set_aside()):
            self.logger.info(f"Moved the checkpoints of an earlier run to {earlier}")
        folder.begin()
        folder.set_stage_paths({name: stage.path for name, stage in stages.items()})

    def _mark_finished(self, folder: RunFolder) -> None:
        if result := folder.chosen():
            folder.mark_finished(self._key or "", result)
            self.logger.info(f"Training finished. The checkpoint to use is {result}")

    def _init_model_weights(self) -> None:
        """Done already, so that a bad weight file stops the run before its stages."""

    def load_or_resume(self) -> None:
        """Restore the run's position. The weights were loaded with the checks."""
        if self._resumed is None:
            return
        saved, self._resumed = self._resumed.contents, None
        self.call_hook("after_load_checkpoint", checkpoint=saved)
        self.train_loop._epoch, self.train_loop._iter = (
            saved["meta"]["epoch"],
            saved["meta"]["iter"],
        )
        self.optim_wrapper.load_state_dict(saved["optimizer"])
        for scheduler, state in zip(
            self.param_schedulers or [], saved["param_schedulers"], strict=True
        ):
            scheduler.load_state_dict(state)
        self.logger.info(f"Resumed after epoch {self.epoch}, iteration {self.iter}.")

    @master_only
    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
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
        with atomic_path(Path(out_dir, filename)) as partial, partial.open("wb") as file:
            torch.save(apply_to(contents, torch.is_tensor, torch.Tensor.cpu), file)


def _report_without_traceback(
    kind: type[BaseException], error: BaseException, traceback: TracebackType | None
) -> None:
    if isinstance(error, UserError):
        print(f"Error: {error}", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, traceback)
