"""Testing a checkpoint. It needs no stage."""

from functools import partial
from pathlib import Path

from mmengine import Config

from mmsurg.checkpoints import read_on_main
from mmsurg.checkpoints.leaks import leave_out_seen
from mmsurg.config import resolve
from mmsurg.config.data import task_of
from mmsurg.distributed.ranks import join_ranks, on_main
from mmsurg.engine import setup
from mmsurg.engine.logs import RunLog, nested_run
from mmsurg.engine.runner import PreparedRunner
from mmsurg.errors import UserError
from mmsurg.evaluation.metrics import SavingMetric
from mmsurg.sources.layout import phantom_series
from mmsurg.testing import check_unless_shipped


def score(cfg: Config, loop: str) -> dict[str, float]:
    """The scores of the config's `load_from` on its "val" or "test" videos."""
    if not cfg.get("load_from"):
        raise UserError("There are no weights to score. Set load_from to a checkpoint.")
    join_ranks(cfg)
    cfg, checkpoint = resolve(cfg, stages=False), read_on_main(cfg.load_from)
    record = checkpoint.record or {}
    with nested_run():
        log = RunLog(cfg)
        checkpoint.require_task(task_of(cfg).settings)
        checkpoint.require_model(cfg.model)
        dataset, model = setup.open_for_model(cfg, loop, checkpoint), setup.build_model(cfg)
        log.logger.info(dataset.describe())
        if record:
            leave_out_seen(record, checkpoint.path.name, [dataset])
        checkpoint.load_into(model)
        check_unless_shipped(model)
        setup.fill_caches(cfg, model, dataset)
        runner = PreparedRunner(cfg, log, model, {loop: dataset}, checkpoint)
        meta = checkpoint.contents.get("meta", {})
        # A run's best weights and those of one of its epochs are no seeds of one model.
        step = f"-step{meta.get('iter')}" if "optimizer" in checkpoint.contents else ""
        about = {
            "seed": meta.get("seed", runner.seed),
            "model": record.get("recipe", checkpoint.digest[:12]) + step,
            "checkpoint": checkpoint.digest,
            "blind": record.get("blind", {}),
            "left_out": dataset.left_out,
            "is_phantom": phantom_series(dataset.source.root) is not None,
        }
        for metric in (runner.test_loop if loop == "test" else runner.val_loop).evaluator.metrics:
            if isinstance(metric, SavingMetric):
                metric.about = about
                metric.out_dir = metric.out_dir or str(Path(runner.log_dir, "predictions"))
                if folder := metric.folder:
                    on_main(partial(folder.require_free, metric.file_names(dataset.surgeries)))
        return runner.score(loop)
