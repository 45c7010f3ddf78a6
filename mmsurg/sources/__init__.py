"""One reader a dataset. Each gives `Surgery` records."""

from mmsurg.sources.catalog import SOURCES, dataset_root, get_source, read_dataset
from mmsurg.sources.pictures import open_pictures
from mmsurg.sources.splits import SUBSETS, resolve_split
from mmsurg.sources.surgery import Source, Surgery

__all__ = [
    "SOURCES",
    "SUBSETS",
    "Source",
    "Surgery",
    "dataset_root",
    "get_source",
    "open_pictures",
    "read_dataset",
    "resolve_split",
]
