"""A custom dataset's split: patients in a saved random order, dealt out to folds.

New patients join the end of the order, so that nobody else changes subset.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmsurg.errors import UserError
from mmsurg.files import digest_of, read_json, write_json
from mmsurg.sources.source import Split

FORMAT_VERSION = 1
ORDER_FILE = "split_order.json"
# Of the patients who are not tested, one in this many validates.
_VALIDATES_EVERY = 5


def saved_order(base: Path, patients: Mapping[str, str], seed: int) -> list[list[str]]:
    """Each place's videos. A place whose videos are gone stays, empty. Nothing is written."""
    order = _extended(_read(base)["seeds"].get(str(seed), []), patients, seed)
    return [[video_id for video_id in videos if video_id in patients] for videos in order]


def save_order(base: Path, patients: Mapping[str, str], seed: int) -> None:
    saved = _read(base)
    before = saved["seeds"].get(str(seed), [])
    if (order := _extended(before, patients, seed)) != before:
        saved["seeds"][str(seed)] = order
        try:
            write_json(_file(base), saved)
        except OSError:
            _apart(base).parent.mkdir(parents=True, exist_ok=True)
            write_json(_apart(base), saved)


def _apart(base: Path) -> Path:
    """With the user's runs, for a dataset whose folder is read-only."""
    return Path("work_dirs", "splits", f"{digest_of(str(base.resolve()))[:12]}.json")


def _file(base: Path) -> Path:
    return _apart(base) if _apart(base).is_file() else base / ORDER_FILE


def _read(base: Path) -> dict[str, Any]:
    file = _file(base)
    saved = read_json(file) if file.is_file() else {"format": FORMAT_VERSION, "seeds": {}}
    if not isinstance(saved, dict) or saved.get("format") != FORMAT_VERSION or "seeds" not in saved:
        raise UserError(f"{file}: not a split that this mmsurg can read. Restore it, or upgrade.")
    return saved


def _extended(before: list[list[str]], patients: Mapping[str, str], seed: int) -> list[list[str]]:
    place_of: dict[str, int] = {}
    for place, videos in enumerate(before):
        for video_id in filter(patients.__contains__, videos):
            place_of.setdefault(patients[video_id], place)
    new = sorted({*patients.values()} - place_of.keys(), key=lambda name: digest_of([seed, name]))
    place_of |= {patient: place for place, patient in enumerate(new, len(before))}
    # A video that is away for now keeps its place for when it is back.
    order = [[v for v in videos if v not in patients] for videos in before] + [[] for _ in new]
    for video_id, patient in patients.items():
        order[place_of[patient]].append(video_id)
    return [sorted(videos) for videos in order]


def fold_split(order: Sequence[Sequence[str]], fold: int, folds: int) -> Split:
    if not (max(fold, 2) <= folds <= len(order) or (fold, folds) == (1, 5)):
        raise UserError(
            f"There is no fold {fold} of {folds} for {len(order)} patients. Correct data.split."
        )
    others = [videos for place, videos in enumerate(order) if place % folds != fold - 1]
    validating = others[::_VALIDATES_EVERY]
    del others[::_VALIDATES_EVERY]
    places = {"train": others, "val": validating, "test": order[fold - 1 :: folds]}
    return {subset: [v for videos in found for v in videos] for subset, found in places.items()}
