"""Running a benchmark's cells, and writing its tables."""

import copy
import gc
from dataclasses import dataclass, field
from pathlib import Path

from mmengine import Config
from mmengine.dist import is_distributed, is_main_process
from mmengine.logging import print_log

from mmsurg.benchmark.cells import Benchmark, BenchmarkCell
from mmsurg.benchmark.rows import RowEntry, table_rows
from mmsurg.benchmark.tables import task_tables
from mmsurg.config import resolve, run_identity
from mmsurg.config.data import loops_of
from mmsurg.config.identity import DataDigests, user_sources
from mmsurg.distributed.ranks import holding, join_ranks, on_main
from mmsurg.engine.logs import quietly
from mmsurg.errors import UserError
from mmsurg.evaluation.results import RESULTS_FILE
from mmsurg.output_folder import OutputFolder
from mmsurg.reporting.tables import Table
from mmsurg.stages.scoring import score
from mmsurg.stages.training import Trainer

DEFAULT_OUT = "work_dirs/sfpbench"


@dataclass
class BenchmarkReport:
    """The `tables` by name, which are also in `folder`. `problems` say what could not be done."""

    folder: Path
    tables: dict[str, Table] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def list_work(benchmark: Benchmark, out: str | Path = DEFAULT_OUT) -> tuple[list[dict], list[str]]:
    """Each cell with its `state`, and notes. Nothing is trained."""
    (cells, notes), inputs, work = benchmark.cells(), DataDigests(), []
    for cell in cells:
        try:
            state = "done" if _plan(cell, Path(out).expanduser(), inputs)[1].is_file() else "to do"
        except UserError as error:
            state = f"cannot run: {error}"
        work.append({"task": cell.task, "method": cell.method, "seed": cell.seed, "state": state})
    return work, notes


def run_benchmark(
    benchmark: Benchmark, out: str | Path = DEFAULT_OUT, *, quiet: bool = False, force: bool = False
) -> BenchmarkReport:
    """Train and test the cells that have no results or, with `force`, all. Then write the tables.

    Runs that share `out` take different cells. A cell that fails does not stop the others.
    """
    out, (cells, notes), trainer = Path(out).expanduser(), benchmark.cells(), Trainer(force)
    report = BenchmarkReport(out / f"tables-{benchmark.protocol}", notes=notes)
    join_ranks(cells[0].cfg)
    entries: dict[str, dict[str, RowEntry | None]] = {cell.task: {} for cell in cells}
    # A cell that another command is working on is tried again at the end, and then waited for.
    queue = [(cell, False) for cell in cells]
    for cell, wait in queue:
        name = f"{cell.method} on {cell.task}, seed {cell.seed}"
        entries[cell.task].setdefault(cell.method, None)
        try:
            cfg, file, entry = _plan(cell, out, trainer.inputs)
            with quietly(quiet):
                if _ensure_results(cell, cfg, name, file, trainer, wait):
                    entries[cell.task][cell.method] = entry
                else:
                    queue.append((cell, True))
        except Exception as error:
            # Another error may be this rank's alone, and the others would wait for it.
            if is_distributed() and not isinstance(error, UserError):
                raise
            kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
            report.problems.append(f"{name}: {kind}{error}")
            print_log(report.problems[-1], "current")
    for task, by_method in entries.items():
        if is_main_process() and (finished := list(filter(None, by_method.values()))):
            _write_tables(report, task, finished, out, benchmark.protocol)
    return report


def _plan(cell: BenchmarkCell, out: Path, inputs: DataDigests) -> tuple[Config, Path, RowEntry]:
    """The cell's resolved config, and its results file, which is named by its identity."""
    cfg = copy.deepcopy(cell.cfg)
    cfg.load_from = cell.checkpoint or cfg.get("load_from")
    cfg, saw = resolve(cfg, stages=not cell.checkpoint), cell.saw()

    def describe() -> RowEntry:
        recipe = run_identity(cfg, inputs, testing=True).recipe
        return RowEntry(
            folder=f"{cell.task}-{cell.protocol}/{cell.method}/{recipe}",
            title=cell.title,
            saw=None if saw is None else sorted(saw),
            data=[inputs.of(cfg, loop) for loop in loops_of(cfg)],
            code={str(file.path): file.digest for file in user_sources(cfg, True).values()},
        )

    entry = on_main(describe)
    return cfg, out / "results" / entry.folder / f"seed{cell.seed}" / RESULTS_FILE, entry


def _ensure_results(
    cell: BenchmarkCell, cfg: Config, name: str, file: Path, trainer: Trainer, wait: bool
) -> bool:
    """False if another command has the cell, and `wait` is off."""
    if not trainer.force and on_main(file.is_file):
        return True
    with holding(file.parent / "cell.lock", wait=wait) as is_held:
        if is_held and (trainer.force or not on_main(file.is_file)):
            cfg.load_from = str(cell.checkpoint or trainer.ensure(name, cfg, cfg.stages_dir))
            cfg.work_dir = cfg.test_evaluator.out_dir = str(file.parent)
            score(cfg, "test")
            gc.collect()
            if not on_main(file.is_file):
                raise UserError("its metric saved no results. Use one of mmsurg's metrics.")
    return is_held


def _write_tables(
    report: BenchmarkReport, task: str, entries: list[RowEntry], out: Path, protocol: str
) -> None:
    try:
        rows, notes = table_rows(entries, out, protocol)
        tables = task_tables(task, rows, beside_paper=protocol == "published", notes=notes)
    except UserError as error:
        report.problems.append(f"{task}: {error}")
        return
    report.tables |= tables
    folder = OutputFolder(report.folder, "sfpbench", option=None)
    for stale in report.folder.glob(f"{task}-unseen*"):
        folder.remove(stale.name)
    for name, table in tables.items():
        for suffix, write in {"md": table.markdown, "csv": table.csv, "tex": table.latex}.items():
            folder.write_text(f"{name}.{suffix}", write())
        if name.endswith("-classes"):
            from mmsurg.reporting.bars import save_bars  # Slow to import.

            with folder.writing(f"{name}.png") as file:
                save_bars(table, file)
