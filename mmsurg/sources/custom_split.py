"""A custom dataset's split: patients in a saved random order, dealt out to folds.

New patients join the end of the order, so that nobody else changes subset.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from mmsurg.errors import UserError, listing
from mmsurg.files import digest_of, read_json, write_json
from mmsurg.sources.label_rows import label_key
from mmsurg.sources.layout import child
from mmsurg.sources.source import Split
from mmsurg.sources.tables import TABLE_SUFFIXES, read_table, words

FORMAT_VERSION = 1
ORDER_FILE = "split_order.json"
# Of the patients who are not tested, one in this many validates.
_VALIDATES_EVERY = 5
# What the two columns may be called, the likeliest first, and words that may go with that.
_TITLES = (("video", "file", "filename", "recording", "case"), ("patient", "subject"))
_FILLERS = {"id", "name", "number", "no", "code", "file", "path"}


def read_patients(
    base: Path,
    noted: Mapping[str, str | None],
    ids: Sequence[str],
    normalise_id: Callable[[str], str],
) -> dict[str, str]:
    """Each video's patient: the table's, or the one `noted` with its labels, or else its own."""
    files = (child(base, f"patients{suffix}") for suffix in TABLE_SUFFIXES)
    if (file := next(filter(Path.is_file, files), None)) is None:
        return {v: f"patient {noted[v]}" if noted.get(v) else v for v in ids}

    def fit(title: str, names: Sequence[str]) -> int:
        """The place in `names` of a title such as "Patient ID", or their number if it has none."""
        rest = [word for word in words(title) if word not in _FILLERS] or words(title)[:1]
        return names.index(rest[0]) if len(rest) == 1 and rest[0] in names else len(names)

    def is_header(row: list[str]) -> bool:
        return all(any(fit(title, names) < len(names) for title in row) for names in _TITLES)

    table = read_table(file, is_header)
    if not table.header:
        raise table.fault(0, "the table has no header. Start it with the line video,patient.")
    columns = []
    for titles in _TITLES:
        fits = [fit(title, titles) for title in table.header]
        if fits.count(min(fits)) > 1:
            raise table.fault(0, f"several columns could be the {titles[0]}. Keep one.")
        columns.append(table.columns[fits.index(min(fits))])
    videos, names = columns
    patients: dict[str, str] = {}
    for row, (video, name) in enumerate(zip(videos, map(label_key, names), strict=True)):
        if name and patients.setdefault(normalise_id(video), name) != name:
            raise table.fault(row, f"{video.strip()} has another patient above. Keep one row.")
    if missing := [video_id for video_id in ids if video_id not in patients]:
        raise UserError(f"{file}: no patient for {listing(missing)}. Add a row for each.")
    return {video_id: patients[video_id] for video_id in ids}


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
