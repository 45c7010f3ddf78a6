"""What `mmsurg predict` does: files in, and timelines, subtitles and reports out."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from mmsurg.errors import UserError, listing
from mmsurg.files import read_json, sampled_digest
from mmsurg.output_folder import OutputFolder
from mmsurg.prediction.extras import read_truth, take_pictures
from mmsurg.prediction.inputs import find_inputs
from mmsurg.prediction.predictor import Predictor
from mmsurg.prediction.report import write_report
from mmsurg.prediction.timeline_files import write_csv, write_subtitles, write_timeline
from mmsurg.sources import SOURCES
from mmsurg.sources.formats.label_files import read_sheet
from mmsurg.sources.formats.tables import TABLE_SUFFIXES
from mmsurg.sources.layout import file_key, visible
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

    Outcomes without files follow, for whatever else the input folders hold.

    `labels` is a recording's label file, or a folder of files that are named after them, or a
    sheet for all. With `join`, a folder of videos is the parts of one operation.
    """
    folder = OutputFolder(out, "predict", checkpoint=predictor.digest, is_from_0_3=_is_from_0_3)
    truths = Path(labels).expanduser() if labels else None
    found = find_inputs([Path(path).expanduser() for path in inputs], join=join, out=folder.path)
    paths = found.recordings
    if (
        truths
        and not truths.is_dir()
        and (not truths.is_file() or (len(paths) > 1 and _is_for_one(truths)))
    ):
        raise UserError(f"{truths}: give one video's label file, a sheet for all, or a folder.")
    folder.path.mkdir(parents=True, exist_ok=True)
    for path, stem in zip(paths, _output_names(paths), strict=True):
        names = [stem + suffix for suffix in SUFFIXES]
        try:
            source = predictor.open(path)
            folder.require_free(names, digest := sampled_digest(source.files()))
            label_file = _label_file(truths, path, predictor.task) if truths else None
            truth = read_truth(label_file, predictor.task, source) if label_file else None
            prediction = predictor.predict(source, progress=True)
            shown = take_pictures(predictor, source, prediction) if pictures else ()
            # Again, since a long video leaves time to edit a file.
            folder.require_free(names, digest)
            with ExitStack() as stack:
                table, timeline, subtitles, report = (
                    stack.enter_context(folder.writing(name, digest)) for name in names
                )
                write_timeline(timeline, prediction, path.absolute().name, digest)
                write_csv(table, prediction)
                write_subtitles(subtitles, prediction)
                write_report(report, prediction, path, truth=truth, pictures=shown)
                notes = [*prediction.notes, *_keep_other_results(folder, names)]
        except (UserError, OSError) as error:
            yield Outcome(path, error=str(error))
        else:
            if truths and not label_file:
                notes.append(f"{truths} has no labels for it.")
            yield Outcome(path, [folder.path / name for name in names], notes)
    for path in found.too_deep:
        yield Outcome(path, error=f"{path} was not predicted. Give it as an INPUT of its own.")
    for path, entries in found.others.items():
        skipped = listing(entry.name for entry in entries)
        yield Outcome(path, notes=[f"{path}: skipped {skipped}, which are no recordings."])


def _is_from_0_3(file: Path, digest: str) -> bool:
    """Its timelines name the recording, and no checkpoint."""
    with suppress(UserError, OSError):
        about = read_json(file.with_suffix(".json"))
        return (
            isinstance(about, dict) and about.get("digest") == digest and "checkpoint" not in about
        )
    return False


def _keep_other_results(folder: OutputFolder, names: Sequence[str]) -> list[str]:
    """Move another checkpoint's results to a subfolder, and return a note that says so."""
    makers = {name: own for name in names if (own := folder.checkpoints_of(name))}
    other = next((own[-1] for own in makers.values() if folder.checkpoint not in own), None)
    if other is None:
        return []
    moved = folder.set_aside(list(makers), other[:12])
    return [f"Another checkpoint's results for it were moved to {moved}."]


def _is_for_one(file: Path) -> bool:
    return file.suffix.lower() not in TABLE_SUFFIXES or "" in read_sheet(file).videos


def _output_names(paths: Sequence[Path]) -> list[str]:
    """Each one's name without its suffix, numbered where that would repeat."""
    names: dict[str, str] = {}
    for path in paths:
        stem = path.resolve().name if path.is_dir() else path.stem
        options = (stem if n == 1 else f"{stem}-{n}" for n in count(1))
        name = next(option for option in options if file_key(option) not in names)
        names[file_key(name)] = name
    return list(names.values())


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
