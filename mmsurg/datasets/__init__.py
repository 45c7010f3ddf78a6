"""mmengine datasets, clip samplers and transforms."""

from mmsurg.datasets.clip_dataset import SurgicalClipDataset
from mmsurg.datasets.clip_samplers import StateChangeSampler
from mmsurg.datasets.rand_augment import ClipRandAugment
from mmsurg.datasets.transforms import LoadClipFrames, PackClips

__all__ = [
    "ClipRandAugment",
    "LoadClipFrames",
    "PackClips",
    "StateChangeSampler",
    "SurgicalClipDataset",
]
