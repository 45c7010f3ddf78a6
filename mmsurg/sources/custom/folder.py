"""What each file in a custom dataset's folder is. None is passed over without a word."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mmsurg.errors import UserError, listing
from mmsurg.files import read_json
from mmsurg.media.video import VIDEO_SUFFIXES
from mmsurg.sources.custom.split import ORDER_FILE
from mmsurg.sources.formats.exports import EXPORT_SUFFIXES, read_export
from mmsurg.sources.formats.label_files import read_sheet
from mmsurg.sources.formats.patient_tables import is_patient_table
from mmsurg.sources.formats.split_files import SUBSETS, is_split_file, subset_list_name, subset_name
from mmsurg.sources.formats.tables import TABLE_SUFFIXES
from mmsurg.sources.layout import child, find_folder, visible

_LABEL_FOLDERS = ("labels", "groundTruth")
_PICTURE_FOLDERS = ("videos", "frames")
_SKIPPED_FOLDERS = ("unused", "features", "predictions", "results", "work_dirs")
# Documents, pictures, code, arrays, and what ELAN and file managers leave, but not patients.docx.
_NO_LABELS = re.compile(
    r"(?!(patients?|splits?)\.(?!py|sh))"
    r"((read[ _-]?me|licen[cs]e|copying|notice|citation|changelog)\b.*|makefile|requirements\.txt"
    r"|.*\.(md|rst|pdf|docx?|pptx?|html|png|jpe?g|gif|svg|wav|py|pyc|sh|ipynb|toml|log|zip|npy|npz"
    r"|pth?|onnx|pfsx|eaf\.\d+|bak)|thumbs\.db|desktop\.ini)"
)
_OWN_FILES = (ORDER_FILE, "phantom.json")
_CLASSES = re.compile(r"class(es|_?names|_?list)|mapping")
_PATIENTS = re.compile(r"patients?")
_MAYBE_PATIENTS = re.compile(r"\D*(patient|paciente|pazient)\D*")
_SPLIT = re.compile(r"(.*[ _-])?splits?\d*([ _-].*)?")


@dataclass
class Folder:
    """A dataset's files by kind.

    Args:
        base: The folder that holds labels/ and videos/.
        labels: The label files in labels/TRACK/ by track, and all others under None.
        skipped: Files and folders of a kind that holds no labels.
        unknown: Those of no known kind. They may hold labels, patients or a split.
    """

    base: Path
    labels: dict[str | None, list[Path]] = field(default_factory=dict)
    patients: list[Path] = field(default_factory=list)
    splits: list[Path] = field(default_factory=list)
    classes: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    unknown: list[Path] = field(default_factory=list)

    def names(self, paths: list[Path], most: int = 12) -> str:
        return listing((path.absolute().relative_to(self.base.absolute()) for path in paths), most)

    def require_known(self) -> None:
        if self.unknown:
            raise UserError(
                f"{self.base}: {self.names(self.unknown)} would not be read. Labels go in labels/, "
                "patients in patients.csv (video,patient), a split in split.csv (video,split), and "
                "videos in videos/. Save tables as .csv or .xlsx. Move all else to a folder "
                "called unused/."
            )


def is_read(folder: Path, root: Path) -> bool:
    """Whether a folder, which need not exist, would count as a part of the dataset at `root`."""
    folder, root = folder.resolve(), root.resolve()
    return folder.is_relative_to(root) and not any(
        folder.is_relative_to(root / name) for name in _SKIPPED_FOLDERS
    )


def base_of(root: Path) -> Path:
    """The folder that holds labels/, even if the root is labels/ itself or a zip's wrapper."""
    if _is_label_folder(root.absolute()):
        return root.absolute().parent
    found = (find_folder(root, name) for name in _LABEL_FOLDERS)
    if labels := next((folder for folder in found if folder.is_dir()), None):
        return labels.parent
    inner = [entry for entry in visible(root) if not _holds_no_labels(entry)]
    return inner[0] if len(inner) == 1 and child(inner[0], "videos").is_dir() else root


def sort_files(root: Path, base: Path, is_video: Callable[[str], bool]) -> Folder:
    """`root` is the dataset's folder, its labels/, or one label file, which is then the only one.

    `is_video` says whether there are pictures of that name, whose file then holds labels.
    """
    folder, inner = Folder(base), [entry for entry in visible(base) if _is_label_folder(entry)]
    for path, track, is_among_labels in _entries(base, inner):
        kind = "skipped" if track == "unused" else _kind(path, is_among_labels, is_video)
        # Above the folder that the user named, other files are none of the dataset's.
        is_named = path.absolute().is_relative_to(root.absolute())
        if kind == "labels" and is_named:
            is_subset = subset_name(track or "") in SUBSETS
            folder.labels.setdefault(None if is_subset else track, []).append(path)
        elif kind in ("patients", "splits", "classes") or (kind and is_named):
            getattr(folder, kind).append(path)
    if root.is_file():
        folder.labels = {None: [root]}
    elif base != root and base.is_relative_to(root):
        others = (entry for entry in visible(root) if entry != base)
        folder.unknown += [entry for entry in others if not _holds_no_labels(entry)]
    return folder


def goes_with_labels(path: Path) -> bool:
    """Whether the name alone shows that it holds classes, patients or a split."""
    return any(re.fullmatch(name, path.stem.lower()) for name in (_CLASSES, _PATIENTS, "splits?"))


def is_other_file(path: Path) -> bool:
    """Whether the name alone shows that it is a document, or a record that mmsurg keeps."""
    return path.name in _OWN_FILES or _NO_LABELS.fullmatch(path.name.lower()) is not None


def _entries(base: Path, inner: list[Path]) -> Iterator[tuple[Path, str | None, bool]]:
    """Each path, the track that its folder names, and whether label files belong there."""
    for entry in visible(base):
        name = entry.name.lower()
        if entry in inner:
            for path in visible(entry):
                if path.is_dir():
                    yield from ((file, path.name.lower(), True) for file in visible(path))
                else:
                    yield path, None, True
        elif entry.is_dir() and name in _PICTURE_FOLDERS:
            yield from ((path, None, False) for path in visible(entry) if not path.is_dir())
        elif entry.is_dir() and name in ("splits", "classes"):
            yield from ((path, None, False) for path in visible(entry))
        else:
            yield entry, None, not inner or entry.stem.lower() == "labels"


def _kind(path: Path, is_among_labels: bool, is_video: Callable[[str], bool]) -> str | None:
    """The field of `Folder` that lists it. None is for videos, and for mmsurg's own files."""
    stem, suffix, parent = path.stem.lower(), path.suffix.lower(), path.parent.name.lower()
    if _is_written_by_mmsurg(path) or suffix in VIDEO_SUFFIXES:
        return None
    if _holds_no_labels(path):
        return "skipped"
    if path.is_dir() or suffix not in (*TABLE_SUFFIXES, *EXPORT_SUFFIXES, ".bundle"):
        return "unknown"
    if is_among_labels and is_video(path.stem):
        return "labels"
    if suffix in TABLE_SUFFIXES and (parent == "classes" or _CLASSES.fullmatch(stem)):
        return "classes"
    if suffix in TABLE_SUFFIXES and _PATIENTS.fullmatch(stem):
        return "patients"
    if parent == "splits" or _SPLIT.fullmatch(stem) or subset_list_name(path):
        # train.csv may be a list of videos, or hold their labels.
        if is_split_file(path) or not _has_labels(path, timed=True):
            return "splits"
    elif stem in ("phases", "videos") or suffix in EXPORT_SUFFIXES:
        with suppress(UserError):
            if (export := read_export(path)) and not export.spans:
                return None
            if not export and suffix in EXPORT_SUFFIXES:
                return "splits" if is_split_file(path) else "unknown"
    if not _has_labels(path, timed=not is_among_labels) and suffix in TABLE_SUFFIXES:
        if is_patient_table(path) or _MAYBE_PATIENTS.fullmatch(stem):
            return "patients"
        if is_split_file(path):
            return "splits"
    # Reading a faulty file as labels will say what is wrong with it.
    return "labels" if is_among_labels else "unknown"


def _is_written_by_mmsurg(path: Path) -> bool:
    if path.name == "split.json" and (phantom := path.with_name("phantom.json")).is_file():
        return read_json(phantom).get("split") in (None, read_json(path))
    return path.name in _OWN_FILES


def _has_labels(path: Path, *, timed: bool) -> bool:
    """Any list of words reads as a label for each frame, unless the labels must be `timed`."""
    try:
        videos = read_sheet(path).videos.values()
    except UserError:
        return False
    tracks = (rows for own in videos if not isinstance(own, UserError) for rows in own.values())
    return len(videos) > 1 or any(rows.form != "list" or not timed for rows in tracks)


def _holds_no_labels(path: Path) -> bool:
    if not path.is_dir():
        return _NO_LABELS.fullmatch(path.name.lower()) is not None
    if path.name.lower() in _SKIPPED_FOLDERS:
        return True
    return all(not entry.is_symlink() and _holds_no_labels(entry) for entry in visible(path))


def _is_label_folder(path: Path) -> bool:
    return path.name.lower() in map(str.lower, _LABEL_FOLDERS) and path.is_dir()
