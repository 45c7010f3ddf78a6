"""Choosing a decoder's settings, and calibrating it, on held-out predictions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched, groupby

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mmsurg.models.decoding.decoder import Decoding, HMMDecoder, calibrated
from mmsurg.scores.segments import edit_score

# The values to try, in the order of `Decoding`. Only a causal decoder gains from the last two.
GRID = (
    (0.025, 0.05, 0.1, 0.17, 0.28, 0.45, 0.75, 1.5),
    (0.0, 0.5, 1.0),
    (0.0, 0.4, 1.0),
    (0.0, 0.4, 1.1),
)
# Of the edit score, beside the accuracy.
EDIT_WEIGHT = 0.075
_TEMPERATURES, _SMOOTHINGS = torch.logspace(-0.5, 1.3, 19), (0.002, 0.01, 0.03, 0.1, 0.2, 0.4)
_CALIBRATION_STEPS = 20_000
# Videos are decoded together, up to this many numbers.
_BATCH_NUMBERS = 30_000_000


@dataclass(frozen=True)
class HeldOut:
    """A head's answers for a video that neither it nor the decoder has learned from.

    Args:
        decoder: It has learned from the head's training labels.
        probabilities: Before decoding, (T, classes), on the CPU.
        labels: Class ids [T], with -1 where the video is unlabelled.
    """

    decoder: HMMDecoder
    probabilities: Tensor
    labels: np.ndarray


def tune(videos: Sequence[HeldOut]) -> Decoding:
    settings, _ = best_decoding(score_grid(videos))
    return calibrate(settings, decoded_scores(videos, settings), [v.labels for v in videos])


def score_grid(videos: Sequence[HeldOut]) -> np.ndarray:
    """Accuracy plus the weighted edit score: [videos, ...], with the axes of `GRID`."""
    axes = GRID if videos[0].decoder.causal else (*GRID[:2], (0.0,), (0.0,))
    grid = np.empty((len(videos), *map(len, axes)))
    for merit, video, scores in zip(grid, videos, _scores(videos, *axes), strict=True):
        labels = video.labels[video.labels >= 0]
        decoded = scores.argmax(-1).numpy()[video.labels >= 0].reshape(len(labels), -1).T
        merit.flat = [
            100 * (d == labels).mean() + EDIT_WEIGHT * edit_score(labels, d) for d in decoded
        ]
    return grid


def best_decoding(grid: np.ndarray) -> tuple[Decoding, np.ndarray]:
    """The good settings that are nearest the defaults, for some rows of `score_grid`.

    They are not yet calibrated. Each row's score comes with them.
    """
    # A few videos give a ragged curve, so each weight is judged with its neighbours.
    padded = np.pad(grid, [(0, 0), (1, 1), *[(0, 0)] * 3], "edge")
    merit = (padded[:, :-2] + 2 * padded[:, 1:-1] + padded[:, 2:]) / 4
    merit, cells = merit.reshape(len(grid), -1), list(np.ndindex(grid.shape[1:]))
    options = [Decoding(*(axis[i] for axis, i in zip(GRID, c, strict=True))) for c in cells]
    order = sorted(range(len(cells)), key=lambda i: (_oddness(options[i]), -merit[:, i].mean()))
    chosen = first_good({i: merit[:, i] for i in order})
    return options[chosen], merit[:, chosen]


def first_good[Option](scores: Mapping[Option, np.ndarray]) -> Option:
    """The first that is within one standard error of the best, from each one's score by video.

    Among a few videos, the best is often merely the luckiest.
    """
    best = max(scores.values(), key=np.mean)

    def is_close(gaps: np.ndarray) -> bool:
        return len(gaps) < 2 or gaps.mean() <= gaps.std(ddof=1) / np.sqrt(len(gaps))

    return next(option for option, own in scores.items() if is_close(best - own))


def _oddness(settings: Decoding) -> tuple[float, float]:
    usual = Decoding()
    return abs(settings.prior_weight - usual.prior_weight), abs(
        math.log(settings.weight / usual.weight)
    )


def decoded_scores(videos: Sequence[HeldOut], settings: Decoding) -> list[Tensor]:
    """Each video's (T, classes), as `calibrated` takes them."""
    axes = ([value] for value in settings[: len(GRID)])
    return [scores.flatten(1) for scores in _scores(videos, *axes)]


def calibrate(
    settings: Decoding, scores: Sequence[Tensor], labels: Sequence[np.ndarray]
) -> Decoding:
    """With the temperature and smoothing that give the least cross-entropy, averaged by video."""
    truth = torch.from_numpy(np.concatenate(labels)).long()
    rows = (truth >= 0).nonzero()[:, 0]
    rows = rows[:: 1 + len(rows) // _CALIBRATION_STEPS]
    shares = torch.cat([torch.full([len(ids)], 1 / (ids >= 0).sum()) for ids in labels])[rows]
    joined, truth = torch.cat(list(scores))[rows], truth[rows, None]

    def error(pair: tuple[float, float]) -> float:
        return -float(calibrated(joined, *pair).gather(1, truth)[:, 0].log() @ shares)

    pairs = ((round(t, 3), s) for t in _TEMPERATURES.tolist() for s in _SMOOTHINGS)
    temperature, smoothing = min(pairs, key=error)
    return settings._replace(temperature=temperature, smoothing=smoothing)


def _scores(videos: Sequence[HeldOut], *axes: Sequence[float]) -> Iterator[Tensor]:
    """For each video, (T, ..., classes), with the `axes` of settings between."""
    settings = [
        torch.tensor(values).view(-1, *[1] * (len(axes) - i)) for i, values in enumerate(axes)
    ]
    cells, ones = math.prod(map(len, axes)), [1] * len(axes)
    for decoder, group in groupby(videos, lambda video: video.decoder):
        answers = [video.probabilities for video in group]
        size = max(_BATCH_NUMBERS // (cells * max(a.numel() for a in answers)), 1)
        for batch in batched(answers, size, strict=False):
            lengths, padded = torch.tensor([*map(len, batch)]), pad_sequence([*batch], False, 1)
            padded = padded.unflatten(1, (-1, *ones))
            scores = decoder.scores(padded, lengths.view(-1, *ones, 1), *settings)
            yield from (scores[:length, index] for index, length in enumerate(lengths))
