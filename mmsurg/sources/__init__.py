"""One reader a dataset. Each gives `Surgery` records."""

from mmsurg.sources.catalog import (
    SOURCES,
    open_source,
    read_dataset,
    read_surgeries,
    register_source,
    source_class,
)
from mmsurg.sources.formats.split_files import SUBSETS
from mmsurg.sources.pictures import open_pictures
from mmsurg.sources.source import Source
from mmsurg.sources.splits import resolve_split
from mmsurg.sources.surgery import Surgery
