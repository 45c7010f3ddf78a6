"""Scores as functions of how often each video is drawn, so that one pass gives a bootstrap."""

from dataclasses import dataclass

import numpy as np

DRAWS = 1000
# Each score by name, with one value for each draw.
Scores = dict[str, np.ndarray]


@dataclass(frozen=True)
class Draws:
    """Row i is in video `video[i]`. `counts` [draws, videos] says how often each draw has each."""

    video: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, video_ids: np.ndarray, resamples: int = 0, seed: int = 0) -> Draws:
        """The first draw is the videos as they are. The others take as many, with replacement."""
        names, video = np.unique(video_ids, return_inverse=True)
        share = np.full(len(names), 1 / len(names))
        drawn = np.random.default_rng(seed).multinomial(len(names), share, resamples)
        return cls(video, np.vstack([np.ones(len(names)), drawn]))

    def only(self, rows: np.ndarray) -> Draws:
        return Draws(self.video[rows], self.counts)

    def total(self, values: np.ndarray) -> np.ndarray:
        """[rows, ...] to [draws, ...]."""
        columns = values.reshape(len(values), int(np.prod(values.shape[1:]))).T
        by_video = [np.bincount(self.video, column, self.counts.shape[1]) for column in columns]
        return (self.counts @ np.transpose(by_video)).reshape(-1, *values.shape[1:])

    def mean(self, values: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        """NaN where a draw has no row `among` the chosen."""
        chosen = np.broadcast_to(among, values.shape)
        return ratio(self.total(np.where(chosen, values, 0)), self.total(chosen))

    def average_precision(self, is_positive: np.ndarray, confidence: np.ndarray) -> np.ndarray:
        """[draws], NaN where there is no positive row."""
        thresholds = np.unique(-confidence[is_positive])
        width = len(thresholds) + 1
        cell = self.video * width + np.searchsorted(thresholds, -confidence)
        positives, everything = (
            self.counts @ np.bincount(c, minlength=self.counts.shape[1] * width).reshape(-1, width)
            for c in (cell[is_positive], cell)
        )
        precision = positives.cumsum(1) / np.maximum(everything.cumsum(1), 1)
        return ratio((precision * positives).sum(1), positives.sum(1))


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.full(np.shape(part), np.nan), where=whole != 0)


def known_mean(values: np.ndarray | list[np.ndarray], axis: int = 0) -> np.ndarray:
    """The mean of the values that are not NaN, or NaN if all are."""
    values = np.asarray(values)
    return ratio(np.nansum(values, axis), (~np.isnan(values)).sum(axis))
