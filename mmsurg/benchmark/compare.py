"""Paired differences between runs on one task."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmsurg.benchmark.summaries import align, difference, draw_scores, summary
from mmsurg.errors import UserError, listing
from mmsurg.evaluation.results import RESULTS_FILE, Results
from mmsurg.reporting.tables import Table


def compare(runs: Sequence[str | Path]) -> Table:
    """Each run's scores, and its difference from the first, on the videos that all have.

    A run is a results file, a folder that holds those of its seeds, or a list of them with commas.
    """
    if len({*map(str, runs)}) < 2:
        raise UserError("Name at least two different runs to compare.")
    found = {str(run): _read_run(str(run)) for run in runs}
    (base, (first, *_)), *_ = found.items()
    for name, (results, *_) in found.items():
        if _question(results) != _question(first):
            raise UserError(
                f"{name} is {results.describe()}, and {base} is {first.describe()}. Compare runs "
                "on one task, dataset and protocol."
            )
    aligned = align(found)
    blind = {f"{name} (blind)": [row] for name, row in aligned[base][0].blind().items()}
    drawn, columns = draw_scores(blind | aligned), first.task.score_columns()
    videos = {*np.unique(aligned[base][0].video)}
    rows = {name: {c: summary(drawn[name][c], len(videos)) for c in columns} for name in drawn}
    for name in list(aligned)[1:]:
        rows[f"{name} minus {base}"] = {
            c: difference(drawn[name][c], drawn[base][c], len(videos)) for c in columns
        }
    notes = [
        "A run: mean ± std over seeds, and [95% interval] from resampling videos.",
        "A difference: [95% interval] from resampling the same videos for both, and their seeds.",
        f"Seeds: {', '.join(f'{len(seeds)} of {name}' for name, seeds in found.items())}.",
    ]
    tested = {v for seeds in found.values() for r in seeds for v in np.unique(r.video)}
    if others := tested - videos:
        notes.append(f"Left out, since some run lacks them: {listing(sorted(others), 99)}.")
    return Table(aligned[base][0].describe(), columns, rows, notes)


def _question(results: Results) -> list[object]:
    return [
        results.about["task"].get(key)
        for key in ("name", "dataset", "track", "classes", "protocol")
    ]


def _read_run(run: str) -> list[Results]:
    """The latest test of each seed."""
    files = []
    for part in [run] if Path(run).expanduser().exists() else run.split(","):
        path = Path(part).expanduser()
        if not (found := [path] if path.is_file() else list(path.rglob(RESULTS_FILE))):
            raise UserError(f"{path}: no {RESULTS_FILE} there. Run tools/test.py on it first.")
        files += found
    tests = [Results.read(file) for file in sorted(files, key=lambda file: file.stat().st_mtime)]
    if len({(test.about.get("model"), str(_question(test))) for test in tests}) > 1:
        folders = listing(sorted({file.parents[1] for file in files}), 6)
        raise UserError(
            f"{run} holds tests of several models, settings, data or tasks. Name the folder of "
            f"one, among {folders}."
        )
    latest = {test.about.get("seed"): test for test in tests}
    return [latest[seed].as_scored() for seed in sorted(latest, key=str)]
