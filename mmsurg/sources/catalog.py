"""Datasets by name."""

import os
from collections.abc import Sequence
from pathlib import Path

from mmsurg.errors import UserError, listing
from mmsurg.sources.custom.dataset import Custom
from mmsurg.sources.layout import child
from mmsurg.sources.public.autolaparo import AutoLaparo
from mmsurg.sources.public.cholec80 import Cholec80
from mmsurg.sources.public.cholect50 import CholecT50
from mmsurg.sources.public.cholectrack20 import CholecTrack20
from mmsurg.sources.public.grasp import GraSP
from mmsurg.sources.public.heichole import HeiChole
from mmsurg.sources.public.m2cai16 import M2CAI16
from mmsurg.sources.public.multibypass140 import MultiBypass140
from mmsurg.sources.source import Source
from mmsurg.sources.surgery import Surgery

_READERS: tuple[type[Source], ...] = (
    CholecT50,
    Cholec80,
    M2CAI16,
    HeiChole,
    AutoLaparo,
    GraSP,
    CholecTrack20,
    MultiBypass140,
    Custom,
)
SOURCES = {reader.name: reader for reader in _READERS}


def register_source(reader: type[Source]) -> type[Source]:
    """A decorator for your own reader, whose `name` then works wherever a dataset is named."""
    if SOURCES.get(reader.name.lower(), reader) in _READERS:
        raise UserError(f"There is a dataset {reader.name} already. Give yours another name.")
    SOURCES[reader.name.lower()] = reader
    return reader


def source_class(name: str) -> type[Source]:
    if name.lower() not in SOURCES:
        raise UserError(
            f"Unknown dataset {name!r}. Use one of: {listing(SOURCES)}, or import the "
            "module that registers it."
        )
    return SOURCES[name.lower()]


def dataset_root(name: str, root: str | Path | None = None) -> Path:
    """`root`, or else `$MMSURG_DATA/name`. It must exist."""
    datasets = Path(os.environ.get("MMSURG_DATA") or "data").expanduser()
    folder = Path(root).expanduser() if root else child(datasets, name.lower())
    if not folder.is_dir():
        raise UserError(
            f"{folder}: no such dataset folder. Put {name} there, set MMSURG_DATA to the folder "
            f"that holds {name}/, or give the right path (data.root in a config)."
        )
    return folder


def open_source(name: str, root: str | Path | None = None) -> Source:
    return source_class(name)(dataset_root(name, root))


def read_dataset(
    name: str,
    root: str | Path | None = None,
    *,
    ids: Sequence[str] | None = None,
    videos: str | Path | None = None,
) -> dict[str, Surgery]:
    """Read the labels of `ids`, or of every surgery found. No picture is opened.

    `videos` names the folder of video files, for a dataset that ships without them.
    """
    return read_surgeries(open_source(name, root), ids, videos)


def read_surgeries(
    source: Source, ids: Sequence[str] | None, videos: str | Path | None
) -> dict[str, Surgery]:
    files = source.label_files
    wanted = list(files) if ids is None else [source.normalise_id(text) for text in ids]
    if missing := [video_id for video_id in wanted if video_id not in files]:
        raise UserError(
            f"{next(iter(files.values())).parent}: no label file for {listing(missing, 50)}. Add "
            f"the files, or choose a split (data.split) from those here: {listing(files)}."
        )
    folder = video_folder(videos)
    return {video_id: source.read(video_id, folder) for video_id in wanted}


def video_folder(videos: str | Path | None) -> Path | None:
    if videos is None:
        return None
    folder = Path(videos).expanduser()
    if not folder.is_dir():
        raise UserError(f"{folder}: no such video folder. Correct the path (data.videos).")
    return inner if (inner := child(folder, "videos")).is_dir() else folder
