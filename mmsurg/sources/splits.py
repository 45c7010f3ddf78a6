"""Which videos train, validate and test."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mmsurg.errors import UserError, listing
from mmsurg.files import read_json
from mmsurg.sources.formats.split_files import LEFT_OUT, SUBSETS, read_split_file, subset_name
from mmsurg.sources.layout import phantom_series
from mmsurg.sources.pictures import recording_digests
from mmsurg.sources.source import Source, SuppliedSplit
from mmsurg.sources.surgery import Surgery

DEFAULT = "default"


def resolve_split(
    source: Source, split: str | Mapping[str, Any] | None, protocol: str = "standard"
) -> dict[str, list[str]]:
    """The sorted ids of each subset.

    `split` is a shipped split's name, a file (looked for in the dataset's folder too), or a
    mapping of subsets to ids. In a mapping, `name` gives the split that supplies the other
    subsets, and `seed` shuffles a custom dataset's. The default is the split that the user has put
    in the dataset, if there is one. On a phantom, a config's shipped split means the part of it
    that was drawn. Nothing is written.
    """
    return _resolve(source, split, protocol)[0]


def describe_split(
    source: Source, split: str | Mapping[str, Any] | None, protocol: str = "standard"
) -> list[str]:
    """Sentences that say where the split comes from, and which videos it leaves out."""
    subsets, file = _resolve(source, split, protocol)
    sizes = listing(f"{len(ids)} {subset}" for subset, ids in subsets.items())
    notes = [f"The split{f' is that of {file}, and' if file else ''} has {sizes} videos."]
    if file and not subsets["val"]:
        notes.append("With no val videos, train with --no-validate, or move some to val.")
    placed = {video_id for ids in subsets.values() for video_id in ids}
    if unplaced := [video_id for video_id in source.label_files if video_id not in placed]:
        notes.append(f"The split leaves out {listing(unplaced)}, so they are not used.")
    if not file and (origins := {own.origin for own in source.supplied_splits().values()}):
        notes.append(f"The split in {listing(sorted(origins))} is not used: another was chosen.")
    return notes


def _resolve(
    source: Source, split: str | Mapping[str, Any] | None, protocol: str
) -> tuple[dict[str, list[str]], Path | None]:
    """The subsets, and the user's file that they come from, if there is one."""
    settings: dict[str, Any] = (
        dict(split) if isinstance(split, Mapping) else {"name": split or DEFAULT}
    )
    name, seed = settings.pop("name", None), settings.pop("seed", None)
    subsets: dict[str, list[str]] = {subset: [] for subset in SUBSETS}
    file, typed = None, _parse(source, settings, "data.split")
    if name and len(typed) < len(SUBSETS):
        # A seed asks for a random split.
        own = _supplied_split(source) if name == DEFAULT and seed is None else None
        if name == DEFAULT:
            name = protocol if protocol in source.splits else next(iter(source.splits))
        listed: Any = None if own else source.named_split(str(name).lower(), seed or 0)
        is_typed = isinstance(split, str) or source.name == "custom"
        if listed is None:
            file, listed = own or _split_called(source, str(name))
        elif not is_typed and phantom_series(source.root):
            drawn = {v for ids in read_json(source.root / "split.json").values() for v in ids}
            listed = {subset: drawn.intersection(ids) for subset, ids in listed.items()}
        subsets |= _parse(source, listed, str(file))
        _require_apart(source, subsets, file)
    _require_apart(source, subsets | typed, None)
    return subsets | typed, file


def _supplied_split(source: Source) -> SuppliedSplit | None:
    splits = source.supplied_splits()
    parsed = [_parse(source, own.listed, str(own.origin)) for own in splits.values()]
    filled = [{subset: ids for subset, ids in subsets.items() if ids} for subsets in parsed]
    if any(subsets != filled[0] for subsets in filled):
        raise UserError(
            f"{source.root} has several splits that differ: {listing(splits)}. Choose one, as in "
            f"data.split={next(iter(splits))} (or --split), or move the others to unused/."
        )
    return next(iter(splits.values()), None)


def require_distinct(
    placed: Iterable[tuple[Surgery, str]], cache: str | Path | None = None, *, store: bool = True
) -> None:
    """Refuse one recording that is in two subsets under two names. `store` caches the digests."""
    seen: dict[str, tuple[str, str]] = {}
    for surgery, subset in placed:
        for digest in recording_digests(surgery, cache, store=store):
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
    if not file.is_file() or file.suffix.lower() == ".xlsx":
        return ""
    lines = [
        number
        for number, line in enumerate(file.read_text(errors="ignore").splitlines(), 1)
        if video_id in map(source.normalise_id, re.findall(r'[^][{}",;:\t]+', line))
    ]
    return f", line {' and '.join(map(str, lines))}" if lines else ""


def _split_called(source: Source, name: str) -> SuppliedSplit:
    for file in (Path(name).expanduser(), source.root / name):
        if file.is_file():
            return SuppliedSplit(file, read_split_file(file))
    if name not in (supplied := source.supplied_splits()):
        raise UserError(
            f"The split {name!r} is neither a file, here or in {source.root}, nor one of "
            f"{listing([*source.splits, *supplied])}. Correct data.split."
        )
    return supplied[name]


def _parse(source: Source, listed: Any, origin: str) -> dict[str, list[str]]:
    form = 'Use {"train": ["VID01", ...], "val": [...], "test": [...]}.'
    if not isinstance(listed, Mapping):
        raise UserError(f"{origin}: not a split. {form}")
    subsets: dict[str, list[str]] = {}
    for key, ids in listed.items():
        if (subset := subset_name(key)) in LEFT_OUT:
            continue
        if subset not in SUBSETS or subset in subsets:
            raise UserError(f"{origin}: unknown or repeated subset {key!r}. {form}")
        # --cfg-options gives one id bare, not in a list.
        typed = ids if isinstance(ids, list | tuple | set) else re.split("[,;]", str(ids or ""))
        texts = (str(text).strip() for text in typed if text is not None)
        unique = {source.normalise_id(text) for text in texts if text}
        subsets[subset] = sorted(unique, key=lambda video_id: (len(video_id), video_id))
    return subsets
