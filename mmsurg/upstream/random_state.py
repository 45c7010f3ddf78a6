"""mmengine saves no random state, so a resumed run drifts from an unbroken one.

Nothing needs saving if every draw is seeded by its place in the run: each training step by its
number and share of the batch, and each sample by its epoch and index.
"""

import random
from collections.abc import Iterator

import numpy as np
import torch
from mmaction.registry import DATA_SAMPLERS
from mmengine.dataset import DefaultSampler

_STEP, _SAMPLE = range(2)


def seed_from(*place: int) -> int:
    return int(np.random.SeedSequence(place).generate_state(1)[0])


def seed_cpu_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)


def seed_step(run_seed: int, step: int, share: int) -> None:
    seed_cpu_generators(seed := seed_from(_STEP, run_seed, step, share))
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)


@DATA_SAMPLERS.register_module()
class SeededSampler(DefaultSampler):
    """Yields (index, seed), so augmentation is the same with any number of workers or ranks."""

    def __iter__(self) -> Iterator[tuple[int, int]]:
        for index in super().__iter__():
            yield index, seed_from(_SAMPLE, self.seed, self.epoch, index)
