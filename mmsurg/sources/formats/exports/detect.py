"""Which tool wrote a file. Each reader knows its own signature, and answers None to the rest."""

from pathlib import Path

from mmsurg.sources.formats.exports.anvil import read_anvil
from mmsurg.sources.formats.exports.boris import read_boris
from mmsurg.sources.formats.exports.cataract101 import read_cataract101, read_cataract101_folder
from mmsurg.sources.formats.exports.elan import read_eaf
from mmsurg.sources.formats.exports.elan_text import read_elan_text
from mmsurg.sources.formats.exports.label_studio import read_label_studio
from mmsurg.sources.formats.exports.mstcn import read_mstcn, read_mstcn_folder
from mmsurg.sources.formats.exports.opened import OpenedFile
from mmsurg.sources.formats.exports.spans import Export
from mmsurg.sources.formats.exports.via import read_via

# Besides those of tables.
EXPORT_SUFFIXES = (".anvil", ".eaf", ".json", ".xml")
_READERS = (
    read_anvil,
    read_eaf,
    read_via,
    read_label_studio,
    read_boris,
    read_elan_text,
    read_cataract101,
    read_mstcn,
)


def read_export(path: Path, fps: float | None = None) -> Export | None:
    """The labels in an annotation tool's file or a known folder layout, or None for any other.

    Args:
        path: A file, or the folder of an MS-TCN or Cataract-101 dataset.
        fps: The rate at which the file counts frames. It replaces one that the file gives.
    """
    if path.is_dir():
        return read_cataract101_folder(path, fps) or read_mstcn_folder(path, fps)
    opened = OpenedFile(path, fps)
    return next(filter(None, (reader(opened) for reader in _READERS)), None)
