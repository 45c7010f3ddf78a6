"""A custom dataset's split: patients in a saved random order, dealt out to folds.

New patients join the end of the order, so that nobody else changes subset.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mmsurg.errors import UserError
from mmsurg.files import digest_of, read_json, write_json
from mmsurg.sources.source import Split

FORMAT_VERSION = 1
ORDER_FILE = "split_order.json"
# Of the patients who are not tested, one in this many validates.
_VALIDATES_EVERY = 5


def saved_order(base: Path, patients: Mapping[str, str], seed: int) -> list[list[str]]:
    """Each place's videos. A place whose videos are gone stays, empty."""
    # With the user's runs, if the dataset's folder is read-only.
    apart = Path("work_dirs", "splits", f"{digest_of(str(base.resolve()))[:12]}.json")
    file = apart if apart.is_file() else base / ORDER_FILE
    saved = read_json(file) if file.is_file() else {"format": FORMAT_VERSION, "seeds": {}}
    if not isinstance(saved, dict) or saved.get("format") != FORMAT_VERSION:
        raise UserError(f"{file}: not a split that this mmsurg can read. Restore it, or upgrade.")
    before: list[list[str]] = saved["seeds"].get(str(seed), [])

    place_of: dict[str, int] = {}
    for place, videos in enumerate(before):
        for video_id in patients.keys() & videos:
            place_of.setdefault(patients[video_id], place)
    new = sorted({*patients.values()} - place_of.keys(), key=lambda name: digest_of([seed, name]))
    place_of |= {patient: place for place, patient in enumerate(new, len(before))}
    # A video that is away for now keeps its place for when it is back.
    order = [[v for v in videos if v not in patients] for videos in before] + [[] for _ in new]
    for video_id, patient in patients.items():
        order[place_of[patient]].append(video_id)

    if (order := [sorted(videos) for videos in order]) != before:
        saved["seeds"][str(seed)] = order
        try:
            write_json(file, saved)
        except OSError:
            apart.parent.mkdir(parents=True, exist_ok=True)
            write_json(apart, saved)
    return [[video_id for video_id in videos if video_id in patients] for videos in order]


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
