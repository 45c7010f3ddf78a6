"""Phase scores as text, and as the flat names of a log."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmsurg.reporting.tables import Cell, Table
from mmsurg.scores.phase import PHASE_SCORES

PROTOCOLS = ("strict", "relaxed", "relaxed_legacy")
_OVER_VIDEOS = " (+- is the std over videos)"
_COLUMNS = ("accuracy", *PHASE_SCORES)


def flat_scores(scores: Mapping[str, Any]) -> dict[str, float]:
    """The means. Strict scores go by their bare names."""
    flat = {
        f"{protocol}/{name}".removeprefix("strict/"): scores[protocol][name]["mean"]
        for protocol in PROTOCOLS
        if protocol in scores
        for name in _COLUMNS
    }
    flat |= {name: value["mean"] for name, value in scores["segments"].items() if "mean" in value}
    return {name: value for name, value in (flat | scores["pooled"]).items() if value is not None}


def score_tables(
    scores: Mapping[str, Any], *, per_phase: bool = False, per_video: bool = False
) -> str:
    protocols = {name: scores[name] for name in PROTOCOLS if name in scores}
    segments = {name: cell for name, cell in scores["segments"].items() if name != "per_video"}
    count = len(scores["strict"]["per_video"])
    title = f"{count} video{'s' * (count != 1)}, in %"
    spread = "+- is the std over videos for accuracy, and over phases for the other scores."
    parts = [f"{_table(title, protocols, _COLUMNS)}\n{spread}"]
    for name, protocol in protocols.items():
        if per_phase:
            parts.append(
                _table(f"{name}, by phase{_OVER_VIDEOS}", protocol["per_phase"], PHASE_SCORES)
            )
        if per_video:
            parts.append(_table(f"{name}, by video", protocol["per_video"], _COLUMNS))
    parts.append(_table(f"Segment scores{_OVER_VIDEOS}", {"segments": segments}, list(segments)))
    parts.append(
        f"F1 over all frames: {scores['pooled']['micro_f1']:.2f} micro (the pooled accuracy), "
        f"{scores['pooled']['macro_f1']:.2f} from macro precision and recall"
    )
    return "\n\n".join(parts) + "".join(f"\nNote: {note}" for note in scores.get("notes", ()))


def _table(title: str, rows: Mapping[str, Mapping[str, Any]], columns: Sequence[str]) -> str:
    cells = {
        name: {c: Cell(**row[c]) if isinstance(row[c], Mapping) else Cell(row[c]) for c in columns}
        for name, row in rows.items()
    }
    return Table(title, columns, cells).text()
