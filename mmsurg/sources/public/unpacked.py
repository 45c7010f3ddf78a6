"""Folders of a dataset that came as several archives, some with a wrapper folder and some not."""

from collections.abc import Iterable
from pathlib import Path

from mmsurg.sources.layout import child, phantom_series, visible


def unpacked_folders(root: Path, base: Path, *names: str) -> list[Path]:
    """Each folder of these names in `base` (which holds the labels), in `root`, or in a wrapper.

    The usual place, `base / names[0]`, comes first whether or not it exists.
    """
    wrappers = [entry for folder in (base, root) for entry in visible(folder) if entry.is_dir()]
    # Windows unpacks an archive into a folder of its name, which repeats the wrapper's.
    wrappers += [inner for folder in wrappers if (inner := folder / folder.name).is_dir()]
    places = [base, root, *(folder for folder in wrappers if not phantom_series(folder))]
    folders = (child(place, name) for place in dict.fromkeys(places) for name in names)
    return list(dict.fromkeys([child(base, names[0]), *filter(Path.is_dir, folders)]))


def first_existing(folders: Iterable[Path], name: str) -> Path:
    """`name` in the first folder that has it, or else where it belongs."""
    paths = [child(folder, name) for folder in folders]
    return next(filter(Path.exists, paths), paths[0])
