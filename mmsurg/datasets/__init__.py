"""mmengine datasets and transforms."""

from mmsurg.datasets.clip_dataset import SurgicalClipDataset
from mmsurg.datasets.rand_augment import ClipRandAugment
from mmsurg.datasets.sequence_augment import SequenceAugment
from mmsurg.datasets.sequence_dataset import SurgicalSequenceDataset
from mmsurg.datasets.sequence_transforms import LoadSequenceFeatures, PackSequence
from mmsurg.datasets.splicing import SplicePhases
from mmsurg.datasets.surgery_dataset import SurgeryDataset
from mmsurg.datasets.transforms import LoadClipFrames, PackClips
