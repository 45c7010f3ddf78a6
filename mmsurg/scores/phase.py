"""Phase scores under the strict and the two relaxed protocols. docs/scores.md has the rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmsurg.errors import UserError
from mmsurg.scores.class_ids import paired_ids
from mmsurg.scores.resampling import Draws, known_mean, ratio
from mmsurg.scores.segments import runs, segment_scores

RELAXED_SECONDS = 10
PHASE_SCORES = ("precision", "recall", "jaccard", "f1")
# The errors (prediction - truth) that are forgiven at a run's start, and at its end.
_NEXT, _TWO_AHEAD, _TWO_EITHER_WAY = ((-1,), (1,)), ((-1,), (1, 2)), ((-1, -2), (1, 2))
_CHOLEC80 = (*[_NEXT] * 3, *[_TWO_AHEAD] * 2, *[_TWO_EITHER_WAY] * 2)
FORGIVEN = {"cholec80": _CHOLEC80, "m2cai16": (_NEXT, *_CHOLEC80)}

Forgiven = Sequence[tuple[Sequence[int], Sequence[int]]]


@dataclass(frozen=True)
class Timeline:
    """One video's true and predicted classes at its scored moments.

    `phase_scores` also takes lists and tensors, and the shapes [moments, 1] and [1, moments].

    Args:
        truth: The true class ids, int [moments], with -1 for none.
        prediction: The predicted ones, in the same form.
        rate: How many moments make a second.
    """

    truth: np.ndarray
    prediction: np.ndarray
    rate: float = 1


def phase_scores(
    videos: Mapping[str, Timeline],
    classes: Sequence[str],
    *,
    dataset: str | None = None,
    background: Sequence[int] = (),
) -> dict[str, Any]:
    """Every score, in percent, as JSON data. Moments with a -1 are left out.

    `dataset` decides whether there are relaxed scores. `background` classes form no segments.
    """
    scored = {}
    for name, video in videos.items():
        truth, prediction = paired_ids(video.truth, video.prediction, name, len(classes))
        if (kept := (truth >= 0) & (prediction >= 0)).any():
            scored[name] = Timeline(truth[kept], prediction[kept], video.rate)
    if not scored:
        raise UserError("No moment has both a label and a prediction.")

    forgiven = FORGIVEN.get(dataset or "", ())
    scores: dict[str, Any] = {}
    for protocol in ("strict", "relaxed", "relaxed_legacy") if forgiven else ("strict",):
        cells = {name: _score(v, len(classes), protocol, forgiven) for name, v in scored.items()}
        scores[protocol] = _summarise(cells, classes)
    pooled = _pooled_f1(list(scored.values()), len(classes), Draws.of(np.arange(len(scored))))
    scores["pooled"] = {name: float(value) for name, (value,) in pooled.items()}
    each = {name: segment_scores(v.truth, v.prediction, background) for name, v in scored.items()}
    scores["segments"] = {
        score: _mean_and_std([video[score] for video in each.values()])
        for score in next(iter(each.values()))
    } | {"per_video": each}
    return scores


def _counts_as_right(video: Timeline, protocol: str, forgiven: Forgiven) -> np.ndarray:
    errors = video.prediction - video.truth
    if protocol == "strict":
        return errors == 0
    for start, end in zip(*runs(video.truth), strict=True):
        at_start, at_end = forgiven[video.truth[start]]
        width = min(max(round(RELAXED_SECONDS * video.rate), 1), end - start)
        first, last = errors[start : start + width], errors[end - width : end]
        first[np.isin(first, at_start)] = 0
        # The MATLAB script finds errors at the run's end, but clears the places at its start.
        (first if protocol == "relaxed_legacy" else last)[np.isin(last, at_end)] = 0
    return errors == 0


def _score(
    video: Timeline, count: int, protocol: str, forgiven: Forgiven
) -> tuple[float, np.ndarray]:
    """The accuracy, and [PHASE_SCORES, classes] with NaN where a score is skipped."""
    is_right = _counts_as_right(video, protocol, forgiven)

    def totals(among: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        table = confusion_matrix(video.truth[among], video.prediction[among], count)
        predicted, true = table.sum(0), table.sum(1)
        return predicted, true, predicted + true - table.diagonal()

    sizes, hits = np.array(totals(slice(None))), np.array(totals(is_right))
    with np.errstate(divide="ignore", invalid="ignore"):
        # The MATLAB script counts the union's hits for all three scores.
        ratios = np.minimum((hits[2] if protocol == "relaxed_legacy" else hits) / sizes, 1)
        precision, recall = np.nan_to_num(ratios[:2])
        f1 = np.nan_to_num(2 * precision * recall / (precision + recall))
    return 100 * is_right.mean(), np.where(sizes[1] > 0, 100 * np.vstack([ratios, f1]), np.nan)


def _summarise(cells: Mapping[str, tuple[float, np.ndarray]], classes: Sequence[str]) -> dict:
    accuracies, tables = zip(*cells.values(), strict=True)
    by_phase = np.array(tables).transpose(1, 2, 0)
    means = [[_mean_and_std(videos)["mean"] for videos in phases] for phases in by_phase]
    summary: dict[str, Any] = {"accuracy": _mean_and_std(accuracies)}
    summary |= dict(zip(PHASE_SCORES, map(_mean_and_std, means), strict=True))
    summary["per_phase"] = {
        name: dict(zip(PHASE_SCORES, map(_mean_and_std, by_phase[:, index]), strict=True))
        for index, name in enumerate(classes)
    }
    summary["per_video"] = {
        name: {"accuracy": float(accuracy)}
        | {
            score: _mean_and_std(row)["mean"]
            for score, row in zip(PHASE_SCORES, table, strict=True)
        }
        for name, (accuracy, table) in cells.items()
    }
    return summary


def drawn_phase_scores(
    prediction: np.ndarray, truth: np.ndarray, count: int, dataset: str | None, draws: Draws
) -> dict[str, np.ndarray]:
    """The means for each draw, from one row a second: `relaxed_legacy` if `dataset` has it."""
    forgiven = FORGIVEN.get(dataset or "", ())
    rows = (draws.video == video for video in range(draws.counts.shape[1]))
    videos = [Timeline(truth[own], prediction[own]) for own in rows]
    protocol = "relaxed_legacy" if forgiven else "strict"
    accuracies, tables = map(
        np.array, zip(*(_score(video, count, protocol, forgiven) for video in videos), strict=True)
    )
    by_video = Draws(np.arange(len(videos)), draws.counts)
    means = known_mean(by_video.mean(tables, ~np.isnan(tables)), -1)
    scores = {
        "accuracy": by_video.mean(accuracies),
        **dict(zip(PHASE_SCORES, means.T, strict=True)),
    }
    return scores | _pooled_f1(videos, count, by_video)


def _pooled_f1(videos: Sequence[Timeline], count: int, draws: Draws) -> dict[str, np.ndarray]:
    """HeiChole's two F1s, over the frames of all videos together."""
    tables = draws.total(np.array([confusion_matrix(v.truth, v.prediction, count) for v in videos]))
    hits, true, predicted = tables.diagonal(0, 1, 2), tables.sum(2), tables.sum(1)
    precision, recall = (
        known_mean(ratio(hits, np.maximum(whole, 1) * (true > 0)), -1)
        for whole in (predicted, true)
    )
    harmonic = np.nan_to_num(ratio(2 * precision * recall, precision + recall))
    return {"micro_f1": 100 * hits.sum(1) / true.sum(1), "macro_f1": 100 * harmonic}


def confusion_matrix(truth: np.ndarray, prediction: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(truth * count + prediction, minlength=count**2).reshape(count, count)


def _mean_and_std(values: Any) -> dict[str, float | None]:
    """Without the values that are None or NaN. What too few remain for is None."""
    numbers = np.array(values, float)
    numbers = numbers[~np.isnan(numbers)]
    return {
        "mean": float(numbers.mean()) if numbers.size else None,
        "std": float(numbers.std(ddof=1)) if numbers.size > 1 else None,
    }
