"""Which videos train, validate and test."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmsurg.errors import UserError, listing
from mmsurg.files import read_json
from mmsurg.sources.surgery import Source

SUBSETS = ("train", "val", "test")
_SUBSET_NAMES = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}


def resolve_split(
    source: Source, split: str | Mapping[str, Any] | None, root: Path
) -> dict[str, list[str]]:
    """The sorted ids of each subset.

    `split` is a shipped split's name, a JSON file (looked for in `root` too), or a mapping of
    subsets to ids. In a mapping, `name` gives the split that supplies the other subsets.
    """
    origin = "data.split"
    if split is None:
        split = next(iter(source.splits))
    if isinstance(split, Mapping):
        listed = {key: ids for key, ids in split.items() if key != "name"}
        base = resolve_split(source, split["name"], root) if split.get("name") else {}
    elif str(split).lower() in source.splits:
        listed, base = dict(source.splits[str(split).lower()]), {}
    else:
        file = _split_file(source, str(split), root)
        listed, base, origin = read_json(file), {}, str(file)

    empty: dict[str, list[str]] = {subset: [] for subset in SUBSETS}
    subsets = empty | base | _parse(source, listed, origin)
    seen: dict[str, str] = {}
    for subset, ids in subsets.items():
        for video_id in ids:
            if seen.setdefault(video_id, subset) != subset:
                raise UserError(
                    f"{origin}: {video_id} is in both {seen[video_id]} and {subset}. List train, "
                    "val and test so that each video is in one of them."
                )
    return subsets


def _split_file(source: Source, split: str, root: Path) -> Path:
    for file in (Path(split).expanduser(), root / split):
        if file.is_file():
            return file
    raise UserError(
        f"The split {split!r} is neither a file, here or in {root}, nor one of "
        f"{listing(source.splits)}. Correct data.split."
    )


def _parse(source: Source, listed: Any, origin: str) -> dict[str, list[str]]:
    form = 'Use {"train": ["VID01", ...], "val": [...], "test": [...]}.'
    if not isinstance(listed, Mapping):
        raise UserError(f"{origin}: not a split. {form}")
    subsets: dict[str, list[str]] = {}
    for key, ids in listed.items():
        subset = _SUBSET_NAMES.get(name := key.strip().lower(), name)
        if subset not in SUBSETS or subset in subsets:
            raise UserError(f"{origin}: unknown or repeated subset {key!r}. {form}")
        # --cfg-options gives one id bare, not in a list.
        typed = ids if isinstance(ids, list | tuple) else re.split("[,;]", str(ids or ""))
        texts = (str(text).strip() for text in typed if text is not None)
        unique = {source.normalise_id(text) for text in texts if text}
        subsets[subset] = sorted(unique, key=lambda video_id: (len(video_id), video_id))
    return subsets
