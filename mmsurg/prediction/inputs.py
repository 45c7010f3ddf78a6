"""The recordings among the inputs of `mmsurg predict`, and what else their folders hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mmsurg.media import has_images, video_files
from mmsurg.media.images import IMAGE_NAME
from mmsurg.media.images import SUFFIXES as IMAGE_SUFFIXES
from mmsurg.media.video import VIDEO_SUFFIXES
from mmsurg.sources.layout import visible

_RECORDING_SUFFIXES = {*VIDEO_SUFFIXES, ".npy"}
# A file of any other kind is tried as a video, so that it gives either results or an error.
_OTHER_SUFFIXES = {
    *(f".{suffix}" for suffix in IMAGE_SUFFIXES),
    *(".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".json", ".xml", ".eaf", ".anvil", ".boris"),
    *(".html", ".srt", ".vtt", ".pdf", ".doc", ".docx", ".rtf", ".md", ".log", ".ini", ".db"),
    *(".py", ".sh", ".yaml", ".yml", ".pth", ".onnx", ".wav", ".mp3", ".thm", ".ifo", ".bup"),
}


@dataclass
class Inputs:
    """Each entry of an input folder is a recording, a part of one, or in one of the other lists.

    Args:
        recordings: The files and folders to predict, each of them one recording.
        too_deep: The entries that hold recordings which were not taken.
        others: For each folder, the entries that hold no recording.
    """

    recordings: list[Path] = field(default_factory=list)
    too_deep: list[Path] = field(default_factory=list)
    others: dict[Path, list[Path]] = field(default_factory=dict)


def find_inputs(paths: Sequence[Path], *, join: bool, out: Path) -> Inputs:
    """With `join`, each folder is one recording. The results' folder `out` is no input."""
    found, out = Inputs(), out.resolve()
    for path in paths:
        entries = [entry for entry in visible(path) if not _is_folder(entry, out)]
        own = [] if join else [entry for entry in entries if _is_recording(entry)]
        if has_images(path) or not own:
            found.recordings.append(path)
            entries = _unused_in(path, entries)
        found.recordings += own
        taken = set(own)
        rest = [entry for entry in entries if entry not in taken]
        for folder in filter(Path.is_dir, own):
            rest += _unused_in(folder, visible(folder))
        for entry in rest:
            if _holds_recordings(entry):
                found.too_deep.append(entry)
            else:
                found.others.setdefault(entry.parent, []).append(entry)
    # A file that is named twice, perhaps once through its folder, is still one recording.
    found.recordings = list({_place(path): path for path in found.recordings}.values())
    given = {*map(_place, [*paths, *found.recordings])}
    found.too_deep = [path for path in found.too_deep if _place(path) not in given]
    return found


def _place(path: Path) -> Path:
    return path.parent.resolve() / path.name


def _is_folder(entry: Path, folder: Path) -> bool:
    return entry.is_dir() and entry.resolve() == folder


def _is_recording(entry: Path) -> bool:
    if entry.is_dir():
        return has_images(entry) or bool(video_files(entry))
    return entry.suffix.lower() not in _OTHER_SUFFIXES


def _unused_in(recording: Path, entries: list[Path]) -> list[Path]:
    """The entries of a folder that are neither its images nor its parts."""
    if has_images(recording):
        return [entry for entry in entries if not IMAGE_NAME.fullmatch(entry.name)]
    return [entry for entry in entries if entry.suffix.lower() not in VIDEO_SUFFIXES]


def _holds_recordings(entry: Path) -> bool:
    if not entry.is_dir():
        return entry.suffix.lower() in _RECORDING_SUFFIXES
    files = entry.rglob("[!.]*")
    return any(
        file.suffix.lower() in _RECORDING_SUFFIXES or IMAGE_NAME.fullmatch(file.name)
        for file in files
    )
