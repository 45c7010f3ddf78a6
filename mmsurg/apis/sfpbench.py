"""Running a benchmark's cells, and writing its tables."""

import copy
import gc
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mmengine.dist import is_distributed, is_main_process
from mmengine.logging import print_log

from mmsurg.apis.benchmark_cells import Benchmark, BenchmarkCell
from mmsurg.apis.runs import evaluate, quietly
from mmsurg.engine.ranks import holding, join_ranks, on_main
from mmsurg.engine.stages import ensure_run, stages_dir
from mmsurg.errors import UserError
from mmsurg.evaluation.benchmark_tables import Row, task_tables
from mmsurg.evaluation.results import Results
from mmsurg.evaluation.tables import Table
from mmsurg.files import write_text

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
    cells, notes = benchmark.cells()
    work = []
    for cell in cells:
        try:
            state = "done" if cell.results_file(Path(out).expanduser()).is_file() else "to do"
        except UserError as error:
            state = f"cannot run: {error}"
        work.append({"task": cell.task, "method": cell.method, "seed": cell.seed, "state": state})
    return work, notes


def run_benchmark(
    benchmark: Benchmark, out: str | Path = DEFAULT_OUT, *, quiet: bool = False
) -> BenchmarkReport:
    """Train and test the cells that have no results, then write the tables.

    Runs that share `out` take different cells. A cell that fails does not stop the others.
    """
    out, (cells, notes) = Path(out).expanduser(), benchmark.cells()
    report = BenchmarkReport(out / f"tables-{benchmark.protocol}", notes=notes)
    join_ranks(cells[0].cfg)
    files: dict[int, Path] = {}
    for wait in (False, True):
        for index, cell in enumerate(cells):
            name = f"{cell.method} on {cell.task}, seed {cell.seed}"
            if index in files or any(text.startswith(f"{name}:") for text in report.problems):
                continue
            try:
                if file := _ensure_results(cell, name, out, wait=wait, quiet=quiet):
                    files[index] = file
            except Exception as error:
                # Another error may be this rank's alone, and the others would wait for it.
                if is_distributed() and not isinstance(error, UserError):
                    raise
                kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
                report.problems.append(f"{name}: {kind}{error}")
                print_log(report.problems[-1], "current")
    if is_main_process():
        _write_tables(report, [(cells[index], files[index]) for index in sorted(files)], benchmark)
    return report


def _ensure_results(
    cell: BenchmarkCell, name: str, out: Path, *, wait: bool, quiet: bool
) -> Path | None:
    file = on_main(lambda: cell.results_file(out))
    if on_main(file.is_file):
        return file
    with holding(file.parent / "cell.lock", wait=wait) as is_held:
        if is_held and not on_main(file.is_file):
            cfg = copy.deepcopy(cell.cfg)
            with quietly(cfg, quiet):
                checkpoint = cfg.get("given_checkpoint") or ensure_run(name, cfg, stages_dir(cfg))
                cfg.work_dir = cfg.test_evaluator.out_dir = str(file.parent)
                evaluate(cfg, checkpoint)
            gc.collect()
            if not on_main(file.is_file):
                raise UserError("its metric saved no results. Use one of mmsurg's metrics.")
    return file if is_held else None


def _write_tables(
    report: BenchmarkReport, done: Sequence[tuple[BenchmarkCell, Path]], benchmark: Benchmark
) -> None:
    tasks: dict[str, dict[str, Row]] = {}
    for cell, file in done:
        rows = tasks.setdefault(cell.task, {})
        if cell.method not in rows:
            rows[cell.method] = Row(cell.method, cell.title, [], cell.saw())
        rows[cell.method].seeds.append(Results.read(file).as_scored(benchmark.protocol))
    for task, rows in tasks.items():
        try:
            beside_paper = benchmark.protocol == "published"
            report.tables |= task_tables(task, list(rows.values()), beside_paper=beside_paper)
        except UserError as error:
            report.problems.append(f"{task}: {error}")

    report.folder.mkdir(parents=True, exist_ok=True)
    for task in tasks:
        for stale in report.folder.glob(f"{task}-unseen*"):
            stale.unlink(missing_ok=True)
    for name, table in report.tables.items():
        for suffix, text in {
            "md": table.markdown(),
            "csv": table.csv(),
            "tex": table.latex(),
        }.items():
            write_text(report.folder / f"{name}.{suffix}", text)
        if name.endswith("-classes"):
            from mmsurg.visualization.bars import save_bars  # Slow to import.

            save_bars(table, report.folder / f"{name}.png")
