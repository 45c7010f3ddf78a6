"""Choosing a candidate and its decoding, and scoring that choice without flattering it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torch import Tensor

from mmsurg.fitting.candidates import Candidate
from mmsurg.fitting.folds import Answers
from mmsurg.models.decoding.decoder import Decoding, calibrated
from mmsurg.models.decoding.tuning import (
    best_decoding,
    calibrate,
    decoded_scores,
    first_good,
    score_grid,
)


class Choice(NamedTuple):
    candidate: Candidate
    decoding: Decoding


class Selection:
    """A fold is always decoded with what the other folds chose.

    Args:
        answers: Each candidate's held-out answers for all videos, the preferred candidate first.
        folds: The videos that each fold held out.
    """

    def __init__(
        self, answers: Mapping[Candidate, Answers], folds: Sequence[Sequence[str]]
    ) -> None:
        self.answers, self.folds = answers, folds
        self.ids = [video_id for fold in folds for video_id in fold]
        self._grids = {c: score_grid([own[v] for v in self.ids]) for c, own in answers.items()}
        self._scores: dict[Choice, list[Tensor]] = {}

    def choose(self, without: Sequence[str] = (), only: Candidate | None = None) -> Choice:
        """The best on all videos but those `without`, calibrated on the same videos."""
        rows = [row for row, video_id in enumerate(self.ids) if video_id not in without]
        best = {c: best_decoding(g[rows]) for c, g in self._grids.items() if only in (None, c)}
        candidate = first_good({c: scores for c, (_, scores) in best.items()})
        choice = Choice(candidate, best[candidate][0])
        videos = [self.answers[candidate][video_id] for video_id in self.ids]
        if choice not in self._scores:
            self._scores[choice] = decoded_scores(videos, choice.decoding)
        scores, labels = [self._scores[choice][r] for r in rows], [videos[r].labels for r in rows]
        return Choice(candidate, calibrate(choice.decoding, scores, labels))

    def held_out(
        self, only: Candidate | None = None, answers: Answers | None = None
    ) -> dict[str, Tensor]:
        """Each video's decoded probabilities (T, classes). `answers` replace the candidate's."""
        found = {}
        for fold in self.folds:
            candidate, decoding = self.choose(fold, only)
            videos = [(answers or self.answers[candidate])[video_id] for video_id in fold]
            for video_id, scores in zip(fold, decoded_scores(videos, decoding), strict=True):
                found[video_id] = calibrated(scores, decoding.temperature, decoding.smoothing)
        return found
