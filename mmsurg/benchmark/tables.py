"""One task's tables, from the results of its methods."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files

import numpy as np

from mmsurg.benchmark.summaries import align, draw_scores, summary
from mmsurg.errors import listing
from mmsurg.evaluation.results import Results
from mmsurg.reporting.tables import Cell, Table

_LEGEND = "Mean ± std over seeds, and [95% interval] from resampling videos."
_SEEDS = "A row's seeds share their settings and global batch, on any number of processes."


@dataclass(frozen=True)
class Row:
    """A method's results. `saw` is the videos that its weights saw unlabelled; None if unknown."""

    method: str
    title: str
    seeds: list[Results]
    saw: frozenset[str] | None = field(default_factory=frozenset)


def published_figures(task: str) -> dict[str, dict[str, float]]:
    """The papers' scores for a task, by method and column."""
    text = files(__package__).joinpath("published.json").read_text(encoding="utf-8")
    table = json.loads(text).get(task, {"columns": [], "rows": {}})
    return {m: dict(zip(table["columns"], row, strict=True)) for m, row in table["rows"].items()}


def task_tables(
    task: str, rows: Sequence[Row], *, beside_paper: bool, notes: Sequence[str] = ()
) -> dict[str, Table]:
    """By file name: the table, its repeat on videos that no row saw, and AP by class."""
    paper = published_figures(task) if beside_paper else {}
    tables = _tables(task, task, rows, paper)
    scored = {*align({row.title: row.seeds for row in rows})[rows[0].title][0].video}
    unseen = scored.difference(*(row.saw or () for row in rows))
    if unseen and unseen != scored:
        cut = [replace(row, seeds=[r.of_videos(unseen) for r in row.seeds]) for row in rows]
        tables |= _tables(
            f"{task}-unseen", f"{task}, on videos that no row is known to have seen", cut, {}
        )
    elif not unseen:
        notes = [*notes, "Some row has seen each of these videos, so the table is not repeated."]
    return {name: replace(table, notes=[*table.notes, *notes]) for name, table in tables.items()}


def _tables(
    name: str, title: str, rows: Sequence[Row], paper: Mapping[str, Mapping[str, float]]
) -> dict[str, Table]:
    aligned = align({row.title: row.seeds for row in rows})
    # The blind rows are a clip model's, which were fitted on the task's own training clips.
    first = min((seeds[0] for seeds in aligned.values()), key=lambda r: "is_per_second" in r.about)
    videos = {*np.unique(first.video).tolist()}
    drawn = draw_scores({f"{n} (blind)": [blind] for n, blind in first.blind().items()} | aligned)
    marks, notes = _marks(rows, videos)
    published = {row.title: paper.get(row.method, {}) for row in rows}

    def table(columns: Sequence[str], heading: str) -> Table:
        cells = {
            label + marks.get(label, ""): {
                column: replace(
                    summary(scores[column], len(videos)) if column in scores else Cell(),
                    paper=published.get(label, {}).get(column),
                )
                for column in columns
            }
            for label, scores in drawn.items()
        }
        return Table(f"{heading} ({first.describe()})", columns, cells, notes)

    tables = {name: table(first.task.score_columns(), title)}
    if by_class := sorted(score for score in drawn[rows[0].title] if score.startswith("AP/")):
        wide = table(by_class, f"{title}: AP by class and horizon")
        turned = {c[3:]: {label: row[c] for label, row in wide.rows.items()} for c in by_class}
        tables[f"{name}-classes"] = replace(wide, columns=list(wide.rows), rows=turned)
    return tables


def _marks(rows: Sequence[Row], videos: set[str]) -> tuple[dict[str, str], list[str]]:
    seeds = sorted({len(row.seeds) for row in rows})
    marks, notes = {}, [f"{_LEGEND} Seeds: {' or '.join(map(str, seeds))}.", _SEEDS]
    for row in rows:
        if row.saw is None:
            marks[row.title] = " ‡"
        elif seen := sorted(row.saw & videos):
            marks[row.title] = " †"
            notes.append(f"† {row.title} saw {listing(seen, 99)} without labels.")
    if " ‡" in marks.values():
        notes.append("‡ It is not known which videos these weights saw without labels.")
    for row in rows:
        if left_out := sorted({v for results in row.seeds for v in results.about["left_out"]}):
            notes.append(f"{row.title} learned from {listing(left_out, 99)}: no row counts them.")
    if any(results.about.get("is_phantom") for row in rows for results in row.seeds):
        notes.append("These are synthetic videos, and say nothing about real surgery.")
    return marks, notes
