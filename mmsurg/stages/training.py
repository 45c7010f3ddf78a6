"""Training: the checks, then the missing stages, and then the config's own runner."""

import copy
import gc
from dataclasses import dataclass, field
from pathlib import Path

from mmengine import Config
from mmengine.logging import print_log
from mmengine.visualization import BaseVisBackend

from mmsurg.checkpoints import Checkpoint, RunFolder, read_on_main
from mmsurg.checkpoints.record import make_record
from mmsurg.config import resolve, run_identity
from mmsurg.config.data import loops_with_videos
from mmsurg.config.identity import DataDigests
from mmsurg.config.resolving import work_dir_of
from mmsurg.distributed.ranks import holding, join_ranks, on_main
from mmsurg.engine import resuming, setup
from mmsurg.engine.diagnosis import find_problems, report_problems
from mmsurg.engine.logs import RunLog, nested_run
from mmsurg.engine.runner import PreparedRunner
from mmsurg.engine.summary import summarise
from mmsurg.errors import UserError
from mmsurg.evaluation.metrics import SavingMetric
from mmsurg.files import copy_file
from mmsurg.models.backbones.token_cache import keeping_tokens
from mmsurg.sources.splits import require_distinct
from mmsurg.testing import check_unless_shipped


@dataclass
class Trainer:
    """Trains configs, each after its stages. Use one for the runs of one command.

    Args:
        force: Train every stage again, once, even if it has a result. The old one is kept in a
            subfolder.
    """

    force: bool = False
    inputs: DataDigests = field(default_factory=DataDigests)
    _trained: set[str] = field(default_factory=set)

    def train(self, cfg: Config, also_to: BaseVisBackend | None = None) -> PreparedRunner:
        """Train in the config's `work_dir`. `also_to` is another backend for the log."""
        join_ranks(cfg)
        folder = RunFolder(Path(work_dir_of(cfg)).absolute())
        with holding(folder.path / "run.lock"), nested_run(), keeping_tokens():
            resumed = resuming.find_resumed(cfg, folder)
            cfg = resolve(resuming.as_resumed(cfg, resumed) if resumed else cfg)
            runner, key = self._prepare(cfg, folder, RunLog(cfg, also_to), resumed)
            runner.train()
            # A finished run that is resumed takes no step, and keeps what it found before.
            if "train/loss" in runner.message_hub.log_scalars:
                problems = find_problems(runner, runner.train_dataloader.dataset.task)
                on_main(lambda: folder.set_problems(problems))
            if result := on_main(folder.chosen):
                on_main(lambda: folder.mark_finished(key, result))
                runner.logger.info(f"Training finished. The checkpoint to use is {result}")
            report_problems(folder)
        return runner

    def _prepare(
        self, cfg: Config, folder: RunFolder, log: RunLog, resumed: Checkpoint | None
    ) -> tuple[PreparedRunner, str]:
        # All that can be checked is checked before the stages, which may take days.
        start = resumed or (read_on_main(cfg.load_from) if cfg.get("load_from") else None)
        data = {loop: setup.open_for_model(cfg, loop, resumed) for loop in loops_with_videos(cfg)}
        placed = ((s, d.subset_of[v]) for d in data.values() for v, s in d.surgeries.items())
        require_distinct(placed, data["train"].cache)
        identity = on_main(lambda: run_identity(cfg, self.inputs))
        if resumed:
            resumed.require_model(cfg.model)
            identity = resuming.continued_identity(resumed, identity, data)
        elif cfg.get("resume"):
            log.logger.info("There is no checkpoint to resume from, so training starts afresh.")
        with log.file_only():
            model = setup.build_model(cfg)
            ancestors = setup.set_first_weights(cfg, model, start, data)
        check_unless_shipped(model)
        log.logger.info(
            f"Run {identity.key}, logged in {log.file}\n  {summarise(cfg, model, data)}"
        )

        def set_earlier_run_aside() -> None:
            continues_here = resumed is not None and resumed.path.parent.samefile(folder.path)
            if not continues_here and (earlier := folder.set_aside()):
                log.logger.info(f"Moved the checkpoints of an earlier run to {earlier}")

        if not all(stage.get("checkpoint") for stage in cfg.stages.values()):
            # Killed during a stage, this run must not be resumed from an earlier run's files.
            on_main(set_earlier_run_aside)
        stages = {name: self.stage(cfg, name, log.backend_for_stage(name)) for name in cfg.stages}
        for name, stage in stages.items():
            setup.load_stage(cfg, model, name, stage, data)

        data.pop("test", None)
        record = make_record(cfg.model, data, stages, ancestors)
        record |= {"identity": identity.parts, "recipe": identity.recipe}
        for dataset in data.values():
            setup.fill_caches(cfg, model, dataset)
        runner = PreparedRunner(cfg, log, model, data, resumed, record)
        if "val" in data:
            for metric in runner.val_evaluator.metrics:
                if isinstance(metric, SavingMetric):
                    metric.about = {"blind": record["blind"]}
        on_main(set_earlier_run_aside)
        on_main(data["train"].source.save_split)
        on_main(lambda: folder.begin({name: stage.path for name, stage in stages.items()}))
        return runner, identity.key

    def stage(self, cfg: Config, name: str, also_to: BaseVisBackend | None = None) -> Checkpoint:
        """The result of one stage of a resolved config."""
        if given := cfg.stages[name].get("checkpoint"):
            print_log(f"Stage {name}: using the checkpoint {given}.", "current")
            return read_on_main(given)
        stage = Config(cfg.stages[name]["config"].to_dict())
        return read_on_main(self.ensure(f"Stage {name}", stage, cfg.stages_dir, also_to))

    def ensure(
        self, title: str, cfg: Config, root: str | Path, also_to: BaseVisBackend | None = None
    ) -> Path:
        """The result of a resolved config, trained in a folder of `root` unless it is there."""
        key, root = on_main(lambda: run_identity(cfg, self.inputs).key), Path(root).expanduser()
        # Another config file may have come to the same identity.
        named = root / f"{Path(cfg.work_dir).name}-{key}"
        folder = RunFolder(on_main(lambda: min(root.glob(f"*-{key}"), default=named)))
        is_forced = self.force and key not in self._trained
        self._trained.add(key)
        if is_forced or not (result := on_main(lambda: folder.result(key))):
            with holding(folder.path / "stage.lock"):
                if is_forced:
                    on_main(folder.set_aside)
                if is_forced or not (result := on_main(lambda: _finished(cfg, folder, key))):
                    return self._train_in(folder, title, cfg, key, also_to)
        print_log(f"{title}: reusing the finished {result}.", "current")
        report_problems(folder)
        return result

    def _train_in(
        self, folder: RunFolder, title: str, cfg: Config, key: str, also_to: BaseVisBackend | None
    ) -> Path:
        cfg, latest = copy.deepcopy(cfg), on_main(folder.latest)
        cfg.work_dir = str(folder.path)
        if latest:
            cfg.resume, cfg.load_from = True, str(latest)
        action = "resuming" if latest else "training"
        print_log(f"{title}: {action} it first, in {folder.path}.", "current")
        self.train(cfg, also_to)
        # A runner is full of reference cycles, and holds GPU memory.
        gc.collect()
        if not (result := on_main(lambda: folder.result(key))):
            raise UserError(f"{title} saved nothing. Give it default_hooks.checkpoint.")
        return result


def _finished(cfg: Config, folder: RunFolder, key: str) -> Path | None:
    """The folder's result, which is copied there if the user has trained the same by hand."""
    try:
        by_hand = RunFolder(Path(cfg.work_dir)).result(key)
    except UserError:
        by_hand = None
    if by_hand and not folder.result(key):
        copy_file(by_hand, folder.path / by_hand.name)
        folder.mark_finished(key, folder.path / by_hand.name)
    return folder.result(key)
