"""From a head's probabilities to calibrated ones that follow the course of an operation."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.models.decoding.phase_hmm import PhaseHMM
from mmsurg.ops import in_float32

_LEAST_PROBABILITY = 1e-30


class Decoding(NamedTuple):
    """The settings of an `HMMDecoder` that held-out predictions choose.

    Args:
        weight: The power to which each second's evidence is raised. Neighbouring seconds look
            alike, so each counts for less than 1.
        prior_weight: The power of the classes' shares by which the evidence is divided, since the
            HMM has a prior of its own. A probe needs 1, and a head that knows the past often 0.
        present_weight: The power at which the head's own answer is multiplied in again. It lets a
            causal decoder follow a change of phase sooner.
        margin: The lead in log probability that another phase needs, to replace the one that a
            causal decoder has just given.
        temperature: Divides the log probabilities. Like `smoothing`, it changes no decoded class.
        smoothing: The share of probability that is spread evenly over the classes.
    """

    weight: float = 0.25
    prior_weight: float = 1.0
    present_weight: float = 0.0
    margin: float = 0.0
    temperature: float = 1.0
    smoothing: float = 0.0


@MODELS.register_module()
class HMMDecoder(nn.Module):
    """Decodes with a `PhaseHMM` of the training labels. Any phase model takes it as `decoder`.

    The decoded class is the most probable one. Seconds without a frame are skipped.

    Args:
        num_classes: The number of phases.
        causal: Whether a second's answer uses only the past. It follows the head.
        states_per_phase: As in `PhaseHMM`.
        settings: Those of `Decoding`. If none is given, the validation videos choose them all.

    Shape:
        Input and output: probabilities (T, num_classes).
    """

    log_prior: Tensor
    values: Tensor
    is_tuned: Tensor

    def __init__(
        self, *, num_classes: int, causal: bool, states_per_phase: int = 3, **settings: float
    ) -> None:
        super().__init__()
        if unknown := settings.keys() - Decoding._fields:
            raise UserError(f"model.decoder has no {min(unknown)}. Use one of {Decoding._fields}.")
        given = Decoding(**settings)
        if min(*given, states_per_phase - 1) < 0 or given.smoothing >= 1 or not given.temperature:
            raise UserError(
                "model.decoder needs states_per_phase and temperature above 0, smoothing below 1, "
                "and no negative setting."
            )
        self.causal, self.tunes_on_validation = causal, not settings
        self.hmm = PhaseHMM(num_classes, states_per_phase)
        self.register_buffer("log_prior", torch.zeros(num_classes))
        self.register_buffer("values", torch.tensor(given, dtype=torch.float32))
        self.register_buffer("is_tuned", torch.tensor(bool(settings)))

    @property
    def settings(self) -> Decoding:
        return Decoding(*self.values.tolist())

    def use(self, settings: Decoding) -> None:
        self.values.copy_(torch.tensor(settings))
        self.is_tuned.fill_(True)

    def learn(self, videos: Sequence[np.ndarray]) -> None:
        """From each training video's class ids [T], with -1 where it is unlabelled."""
        self.hmm.learn(videos)
        labels = np.concatenate(videos)
        counts = torch.from_numpy(np.bincount(labels[labels >= 0], minlength=len(self.log_prior)))
        # Dividing by the prior must not promote a class of which the head has seen no example.
        self.log_prior.copy_(torch.where(counts > 0, counts / counts.sum(), 1).log())

    def notes(self) -> list[str]:
        note = "The probabilities were not calibrated, since training had no validation videos."
        return [] if self.is_tuned else [note]

    @in_float32
    def forward(self, probabilities: Tensor) -> Tensor:
        # A loop of tiny steps is quicker on a CPU.
        decoder = self if probabilities.is_cpu else copy.deepcopy(self).cpu()
        *decoding, temperature, smoothing = decoder.values
        lengths = torch.tensor([len(probabilities)])
        scores = decoder.scores(probabilities.detach().cpu(), lengths, *decoding)
        return calibrated(scores, temperature, smoothing).to(probabilities.device)

    def scores(self, probabilities: Tensor, lengths: Tensor, *decoding: Tensor) -> Tensor:
        """The decoded log probabilities, up to a constant and before calibration.

        `probabilities` is (T, ..., classes). `lengths`, as `PhaseHMM.posterior` takes them, and the
        first four settings of `Decoding` broadcast with it, so one pass can try many.
        """
        (weight, prior_weight, present_weight, margin), evidence = decoding, _log(probabilities)
        likelihoods = self._likelihood(evidence, weight, prior_weight)
        posterior = self.hmm.posterior(likelihoods, lengths, causal=self.causal)
        scores = _log(posterior) + present_weight * evidence + torch.zeros_like(margin)
        if self.causal and margin.any():
            bonus = margin.expand(*scores.shape[1:-1], 1)
            for before, now in pairwise(scores):
                now.scatter_add_(-1, before.argmax(-1, keepdim=True), bonus)
        return scores

    def initial_state(self) -> list[Tensor]:
        """The HMM's belief, and the last class as a one-hot vector."""
        return [torch.zeros_like(self.hmm.start)[None], torch.zeros_like(self.log_prior)[None]]

    def step(self, probabilities: Tensor, state: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """What `forward` gives for one more second (1, num_classes), and the next state."""
        weight, prior_weight, present_weight, margin, temperature, smoothing = self.values.unbind()
        evidence, (belief, last) = _log(probabilities), state
        belief = self.hmm.step(belief, self._likelihood(evidence, weight, prior_weight))
        scores = _log(self.hmm.phases(belief)) + present_weight * evidence + margin * last
        chosen = F.one_hot(scores.argmax(-1), scores.shape[-1]).float()
        return calibrated(scores, temperature, smoothing), [belief, chosen]

    def _likelihood(self, evidence: Tensor, weight: Tensor, prior_weight: Tensor) -> Tensor:
        return (weight * (evidence - prior_weight * self.log_prior)).softmax(-1)


def calibrated(scores: Tensor, temperature: Tensor | float, smoothing: Tensor | float) -> Tensor:
    return (1 - smoothing) * (scores / temperature).softmax(-1) + smoothing / scores.shape[-1]


def _log(probabilities: Tensor) -> Tensor:
    return probabilities.clamp(min=_LEAST_PROBABILITY).log()
