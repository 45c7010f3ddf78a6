"""From the results of several seeds to a table's cells: means, intervals and paired differences."""

from collections.abc import Mapping, Sequence

import numpy as np

from mmsurg.evaluation.results import Results, on_common_rows
from mmsurg.reporting.tables import Cell
from mmsurg.scores.resampling import DRAWS, Draws, known_mean

Runs = Mapping[str, Sequence[Results]]
# For each score, [seeds, draws].
Drawn = dict[str, np.ndarray]


def align(runs: Runs) -> dict[str, list[Results]]:
    """Every seed of every run on the same rows."""
    cut = iter(on_common_rows([results for seeds in runs.values() for results in seeds]))
    return {name: [next(cut) for _ in seeds] for name, seeds in runs.items()}


def draw_scores(aligned: Runs) -> dict[str, Drawn]:
    """All runs get the same draws of videos, which is what pairs them."""
    draws = Draws.of(next(iter(aligned.values()))[0].video, DRAWS)
    scored = {name: [results.scores(draws) for results in seeds] for name, seeds in aligned.items()}
    return {
        name: {score: np.array([seed[score] for seed in seeds]) for score in seeds[0]}
        for name, seeds in scored.items()
    }


def summary(values: np.ndarray, videos: int) -> Cell:
    """The mean and std over seeds, and that mean's interval over draws of videos."""
    seeds = values[~np.isnan(values[:, 0]), 0]
    std = float(seeds.std(ddof=1)) if len(seeds) > 1 else None
    return _cell(known_mean(values), std, videos)


def difference(values: np.ndarray, base: np.ndarray, videos: int) -> Cell:
    """`values` minus `base`. Each draw takes the same videos for both, and new seeds for each."""
    rng = np.random.default_rng(0)

    def over_drawn_seeds(side: np.ndarray) -> np.ndarray:
        seeds = rng.integers(len(side), size=side.shape)
        seeds[:, 0] = np.arange(len(side))
        return known_mean(np.take_along_axis(side, seeds, 0))

    return _cell(over_drawn_seeds(values) - over_drawn_seeds(base), None, videos)


def _cell(by_draw: np.ndarray, std: float | None, videos: int) -> Cell:
    if np.isnan(by_draw[0]):
        return Cell()
    # One video, drawn again, would claim an interval of no width.
    if videos < 2:
        return Cell(float(by_draw[0]), std)
    low, high = np.nanpercentile(by_draw[1:], [2.5, 97.5]).tolist()
    return Cell(float(by_draw[0]), std, low, high)
