"""Sharing each batch among the processes, so that their number changes only the speed."""

import math
from collections.abc import Iterator

from mmaction.registry import DATA_SAMPLERS
from mmengine.dataset import DefaultSampler
from mmengine.dist import get_dist_info
from torch.utils.data import BatchSampler


@DATA_SAMPLERS.register_module()
class GlobalBatchSampler(BatchSampler):
    """Forms the batches of one process, and gives each process an equal share of every batch.

    A batch of n is cut into gcd(n, processes) shares, and several processes may work on the same
    one. Then no share is padded, and the mean of their gradients is that of the whole batch.

    Args:
        sampler: Gives the order of the samples. It is told not to share them out itself.
        batch_size: The samples of all processes together.
        divide: If False, every process takes the whole batch.
    """

    rank: int
    processes: int

    def __init__(self, sampler: DefaultSampler, batch_size: int, divide: bool = True) -> None:
        super().__init__(sampler, batch_size, drop_last=False)
        self.rank, self.processes = get_dist_info() if divide else (0, 1)
        sampler.rank, sampler.world_size = 0, 1
        sampler.num_samples = sampler.total_size = len(sampler.dataset)

    @property
    def share(self) -> int:
        """Which share of a full batch this process takes."""
        return self.rank % math.gcd(self.batch_size, self.processes)

    def __iter__(self) -> Iterator[list[int]]:
        for batch in super().__iter__():
            shares = math.gcd(len(batch), self.processes)
            yield batch[self.rank % shares :: shares]
