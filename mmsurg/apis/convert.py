"""From any label file that is read, to plain label files in seconds."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mmsurg.errors import UserError, listing
from mmsurg.files import atomic_path
from mmsurg.sources.alignment import in_seconds
from mmsurg.sources.custom.folder import goes_with_labels, is_other_file
from mmsurg.sources.formats.exports import EXPORT_SUFFIXES, read_export
from mmsurg.sources.formats.label_files import Sheet, read_labels, video_key, video_name
from mmsurg.sources.formats.label_tracks import DEFAULT_TRACK
from mmsurg.sources.formats.label_writer import csv_text, label_text
from mmsurg.sources.formats.patient_tables import patient_rows
from mmsurg.sources.formats.read_options import ReadOptions, title_key
from mmsurg.sources.formats.tables import TABLE_SUFFIXES
from mmsurg.sources.layout import file_key, visible


@dataclass
class Conversion:
    """What `convert` did.

    Args:
        readings: For each input file, sentences that say how each sheet and column was read.
        files: The label files, and any of patients, subsets and classes, that now hold the result.
        skipped: What the input folders hold besides label files.
    """

    readings: dict[Path, list[str]] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)


def convert(
    inputs: Sequence[str | Path],
    out: str | Path,
    *,
    columns: Iterable[tuple[str, str]] = (),
    unit: str = "",
    fps: float | None = None,
) -> Conversion:
    """Write `out/<video>.csv` for each video. If anything is refused, nothing is written.

    Args:
        inputs: Label files, folders of them, or the folder of an MS-TCN or Cataract-101 dataset.
        out: The folder to write to. No file in it is replaced.
        columns: Pairs of a role and a column's title, or its position from 1.
        unit: That of the times, in place of the one in the header.
        fps: How many frame numbers make a second.
    """
    paths, out = tuple(Path(path).expanduser() for path in inputs), Path(out).expanduser()
    options = ReadOptions(tuple(columns), unit, fps, paths, out)
    done, outputs, titles = Conversion(), _Outputs(out), set[str]()
    files = [found for given in paths for found in _files_in(given, Path(), options, done)]
    for path, folder in files:
        if path not in paths and goes_with_labels(path) and path.is_file():
            done.readings[path] = ["It holds no labels, and is copied."]
            outputs.add(folder / path.name, path.read_bytes(), path)
            continue
        sheet = read_labels(path, options)
        done.readings[path] = sheet.readings
        titles |= sheet.titles
        outputs.add_sheet(sheet, path, folder, fps)
    if unused := [title for _, title in options.columns if title_key(title) not in titles]:
        raise UserError(f"--column: no input has {listing(map(repr, unused))}. Correct the title.")
    if not done.readings:
        raise UserError(f"{listing(paths)}: no label files. Name the files, or their folder.")
    done.files = outputs.write()
    return done


def _files_in(
    path: Path, folder: Path, options: ReadOptions, done: Conversion
) -> Iterator[tuple[Path, Path]]:
    """Each file or dataset to read, with its subfolder, such as tool/, which the output keeps."""
    if not path.exists():
        raise UserError(f"{path}: no such file or folder. Correct the path.")
    if not path.is_dir() or read_export(path, options.fps) is not None:
        yield path, folder
        return
    for entry in visible(path):
        is_known = entry.suffix.lower() in (*TABLE_SUFFIXES, *EXPORT_SUFFIXES, "")
        if is_other_file(entry) or entry.resolve() == options.out.resolve():
            done.skipped.append(entry)
        elif entry.is_dir() and not folder.name and not goes_with_labels(entry):
            yield from _files_in(entry, Path(entry.name), options, done)
        elif is_known and not entry.is_dir():
            yield entry, folder
        else:
            done.skipped.append(entry)


class _Outputs:
    """The text of each file to write, with the input that it comes from."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.texts: dict[str, tuple[Path, bytes, Path]] = {}
        self.facts: dict[str, dict[str, tuple[str, str]]] = {"patient": {}, "split": {}}

    def add_sheet(self, sheet: Sheet, source: Path, folder: Path, fps: float | None) -> None:
        for name, tracks in sheet.videos.items():
            if isinstance(tracks, UserError):
                raise tracks
            video = video_name(name or source.stem)
            if not video or video.startswith(".") or not video.isprintable() or len(video) > 200:
                raise UserError(f"{source}: a file cannot be named after the video {name[:60]!r}.")
            text = label_text({track: in_seconds(rows, fps) for track, rows in tracks.items()})
            self.add(folder / f"{video}.csv", text, source)
            for kind, values in (("patient", sheet.patients), ("split", sheet.subsets)):
                if name in values:
                    self._add_fact(kind, video, values[name], source)
        for table in sheet.patient_tables:
            for _, video, patient in patient_rows(table):
                self._add_fact("patient", video_name(video), patient, source)
        for track, names in sheet.classes.items():
            file = Path("classes.txt" if track == DEFAULT_TRACK else f"classes/{track}.txt")
            self.add(file, "".join(f"{name}\n" for name in names), source)

    def write(self) -> list[Path]:
        for kind, stem in (("patient", "patients"), ("split", "split")):
            if self.facts[kind]:
                # The user's own table may have been copied.
                name = f"{stem}_in_labels.csv" if f"{stem}.csv" in self.texts else f"{stem}.csv"
                rows = [("video", kind), *self.facts[kind].values()]
                self.add(Path(name), csv_text(rows), Path(f"the {kind} column"))
        new = {file: text for file, text, _ in self.texts.values() if not _holds(file, text)}
        if taken := [file for file in new if os.path.lexists(file)]:
            raise UserError(
                f"This would overwrite {listing(taken, 4)}. Move what is there, or write "
                "somewhere else (--out)."
            )
        for file, text in new.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            with atomic_path(file) as temporary:
                temporary.write_bytes(text)
        return [file for file, _, _ in self.texts.values()]

    def add(self, name: Path, contents: str | bytes, source: Path) -> None:
        file, text = self.out / name, contents.encode() if isinstance(contents, str) else contents
        _, earlier, other = self.texts.setdefault(file_key(str(name)), (file, text, source))
        if earlier != text:
            raise UserError(
                f"{other} and {source} would both be written to {file}. Rename one, or convert "
                "them into two folders."
            )

    def _add_fact(self, kind: str, video: str, value: str, source: Path) -> None:
        if self.facts[kind].setdefault(video_key(video), (video, value))[1] != value:
            raise UserError(f"{source}: {video} has another {kind} elsewhere. Correct one.")


def _holds(file: Path, text: bytes) -> bool:
    return file.is_file() and file.read_bytes().splitlines() == text.splitlines()
