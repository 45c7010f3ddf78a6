"""What `mmsurg predict` does: files in, and timelines, subtitles and reports out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mmsurg.errors import UserError, listing
from mmsurg.files import read_json, sampled_digest
from mmsurg.media import has_images, video_files
from mmsurg.media.video import VIDEO_SUFFIXES
from mmsurg.prediction.extras import read_truth, take_pictures
from mmsurg.prediction.predictor import Predictor
from mmsurg.prediction.report import write_report
from mmsurg.prediction.timeline_files import write_csv, write_subtitles, write_timeline
from mmsurg.sources import SOURCES
from mmsurg.sources.formats.label_files import read_sheet
from mmsurg.sources.formats.tables import TABLE_SUFFIXES
from mmsurg.sources.layout import visible
from mmsurg.tasks import Task

SUFFIXES = (".csv", ".json", ".srt", ".html")


@dataclass
class Outcome:
    """The files that were written for one recording, or what kept them from it."""

    recording: Path
    files: list[Path] = field(default_factory=list)
    notes: Sequence[str] = ()
    error: str | None = None


def predict_files(
    predictor: Predictor,
    inputs: Sequence[str | Path],
    out: str | Path,
    *,
    labels: str | Path | None = None,
    pictures: bool = False,
    join: bool = False,
) -> Iterator[Outcome]:
    """One outcome for each recording, as it is done. A bad one does not stop the others.

    `labels` is a recording's label file, or a folder of files that are named after them, or a
    sheet for all. With `join`, a folder of videos is the parts of one operation.
    """
    folder, truths = Path(out).expanduser(), Path(labels).expanduser() if labels else None
    given = [Path(path).expanduser() for path in inputs]
    paths = dict.fromkeys(given if join else (r for path in given for r in _recordings(path)))
    if (
        truths
        and not truths.is_dir()
        and (not truths.is_file() or (len(paths) > 1 and _is_for_one(truths)))
    ):
        raise UserError(f"{truths}: give one video's label file, a sheet for all, or a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, name in zip(paths, _output_names(list(paths)), strict=True):
        files = [folder / f"{name}{suffix}" for suffix in SUFFIXES]
        try:
            source = predictor.open(path)
            _require_ours(files, digest := sampled_digest(source.files()))
            label_file = _label_file(truths, path, predictor.task) if truths else None
            truth = read_truth(label_file, predictor.task, source) if label_file else None
            prediction = predictor.predict(source, progress=True)
            shown = take_pictures(predictor, source, prediction) if pictures else ()
            write_timeline(files[1], prediction, path.absolute().name, digest)
            write_csv(files[0], prediction)
            write_subtitles(files[2], prediction)
            write_report(files[3], prediction, path, truth=truth, pictures=shown)
        except (UserError, OSError) as error:
            yield Outcome(path, error=str(error))
        else:
            unlabelled = [f"{truths} has no labels for it."] if truths and not label_file else []
            yield Outcome(path, files, [*prediction.notes, *unlabelled])


def _recordings(path: Path) -> list[Path]:
    """A folder's videos, and its folders that each hold a recording, or else its own images."""
    entries = visible(path)
    if videos := [e for e in entries if e.suffix.lower() in (*VIDEO_SUFFIXES, ".npy")]:
        return videos + [entry for entry in entries if video_files(entry)]

    return (
        [path]
        if has_images(path)
        else [e for e in entries if has_images(e) or video_files(e)] or [path]
    )


def _is_for_one(file: Path) -> bool:
    return file.suffix.lower() not in TABLE_SUFFIXES or "" in read_sheet(file).videos


def _output_names(paths: Sequence[Path]) -> list[str]:
    """Each one's name without its suffix, numbered where that would repeat."""
    names: list[str] = []
    for path in paths:
        stem = path.resolve().name if path.is_dir() else path.stem
        options = (stem if n == 1 else f"{stem}-{n}" for n in range(1, len(paths) + 2))
        names.append(next(o for o in options if o.lower() not in map(str.lower, names)))
    return names


def _require_ours(files: Sequence[Path], digest: str) -> None:
    """Earlier results for this recording are replaced, but not a namesake's or the user's files."""
    about = read_json(files[1]) if files[1].is_file() else None
    is_same = isinstance(about, dict) and about.get("digest") == digest
    if not is_same and (present := [file for file in files if file.exists()]):
        raise UserError(f"This would overwrite {listing(present)}. Name another folder (--out).")


def _label_file(labels: Path, recording: Path, task: Task) -> Path | None:
    if labels.is_file():
        return labels
    # A public dataset spells a video's id in several ways.
    dataset = task["dataset"]
    is_own = dataset == "custom" or dataset not in SOURCES
    as_id = str if is_own else SOURCES[dataset](labels).normalise_id
    stem = recording.resolve().name if recording.is_dir() else recording.stem
    names = {
        as_id(stem).lower(),
        f"{stem}-{task.track}".lower(),
        f"{stem}_annotation_phase".lower(),
    }
    files = (f for f in visible(labels) if f.suffix.lower() in (*TABLE_SUFFIXES, ".json"))
    files = (f for f in files if f.suffix.lower() != ".json" or dataset != "custom")
    return next((file for file in files if as_id(file.stem).lower() in names), None)
