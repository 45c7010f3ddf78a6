"""Which videos train, validate and test."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mmsurg.errors import UserError, listing
from mmsurg.files import read_json
from mmsurg.sources.formats.split_files import SUBSETS, read_split_file, subset_name
from mmsurg.sources.layout import phantom_series
from mmsurg.sources.pictures import recording_digests
from mmsurg.sources.source import Source
from mmsurg.sources.surgery import Surgery

DEFAULT = "default"


def resolve_split(
    source: Source, split: str | Mapping[str, Any] | None, protocol: str = "standard"
) -> dict[str, list[str]]:
    """The sorted ids of each subset.

    `split` is a shipped split's name, a file (looked for in the dataset's folder too), or a
    mapping of subsets to ids. In a mapping, `name` gives the split that supplies the other
    subsets, and `seed` shuffles a custom dataset's. On a phantom, a config's shipped split means
    the part of it that was drawn.
    """
    settings: dict[str, Any] = (
        dict(split) if isinstance(split, Mapping) else {"name": split or DEFAULT}
    )
    name, seed = settings.pop("name", None), settings.pop("seed", 0)
    subsets: dict[str, list[str]] = {subset: [] for subset in SUBSETS}
    file, typed = None, _parse(source, settings, "data.split")
    if name and len(typed) < len(SUBSETS):
        if name == DEFAULT:
            name = protocol if protocol in source.splits else next(iter(source.splits))
        listed: Any = source.named_split(str(name).lower(), seed)
        is_typed = isinstance(split, str) or source.name == "custom"
        if listed is not None and not is_typed and phantom_series(source.root):
            drawn = {v for ids in read_json(source.root / "split.json").values() for v in ids}
            listed = {subset: drawn.intersection(ids) for subset, ids in listed.items()}
        file = _split_file(source, str(name)) if listed is None else None
        subsets |= _parse(source, read_split_file(file) if file else listed, str(file))
        _require_apart(source, subsets, file)
    _require_apart(source, subsets | typed, None)
    return subsets | typed


def require_distinct(
    placed: Iterable[tuple[Surgery, str]], cache: str | Path | None = None
) -> None:
    """Refuse one recording that is in two subsets under two names."""
    seen: dict[str, tuple[str, str]] = {}
    for surgery, subset in placed:
        for digest in recording_digests(surgery, cache):
            other_subset, other = seen.setdefault(digest, (subset, surgery.id))
            if other_subset != subset:
                raise UserError(
                    f"{surgery.label_file}: {surgery.id} ({subset}) and {other} ({other_subset}) "
                    "are the same recording. Remove one of them."
                )


def _require_apart(source: Source, subsets: Mapping[str, list[str]], file: Path | None) -> None:
    seen: dict[str, tuple[str, str]] = {}
    for subset, ids in subsets.items():
        for video_id in ids:
            other_subset, other = seen.setdefault(source.patient_of(video_id), (subset, video_id))
            if other_subset == subset:
                continue
            origin = f"{file}{_lines_naming(source, video_id, file)}" if file else "data.split"
            who = video_id if other == video_id else f"the patient of {other} and {video_id}"
            raise UserError(
                f"{origin}: {who} is in both {other_subset} and {subset}. List train, val and test "
                "so that each is in one of them."
            )


def _lines_naming(source: Source, video_id: str, file: Path) -> str:
    lines = [
        number
        for number, line in enumerate(file.read_text(errors="ignore").splitlines(), 1)
        if video_id in map(source.normalise_id, re.findall(r'[^][{}",;:\t]+', line))
    ]
    return f", line {' and '.join(map(str, lines))}" if lines else ""


def _split_file(source: Source, split: str) -> Path:
    for file in (Path(split).expanduser(), source.root / split):
        if file.is_file():
            return file
    raise UserError(
        f"The split {split!r} is neither a file, here or in {source.root}, nor one of "
        f"{listing(source.splits)}. Correct data.split."
    )


def _parse(source: Source, listed: Any, origin: str) -> dict[str, list[str]]:
    form = 'Use {"train": ["VID01", ...], "val": [...], "test": [...]}.'
    if not isinstance(listed, Mapping):
        raise UserError(f"{origin}: not a split. {form}")
    subsets: dict[str, list[str]] = {}
    for key, ids in listed.items():
        subset = subset_name(key)
        if subset not in SUBSETS or subset in subsets:
            raise UserError(f"{origin}: unknown or repeated subset {key!r}. {form}")
        # --cfg-options gives one id bare, not in a list.
        typed = ids if isinstance(ids, list | tuple | set) else re.split("[,;]", str(ids or ""))
        texts = (str(text).strip() for text in typed if text is not None)
        unique = {source.normalise_id(text) for text in texts if text}
        subsets[subset] = sorted(unique, key=lambda video_id: (len(video_id), video_id))
    return subsets
