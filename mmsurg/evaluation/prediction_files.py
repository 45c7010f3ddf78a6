"""The prediction files that a test saves."""

import csv
from collections.abc import Mapping, Sequence

import numpy as np

from mmsurg.output_folder import OutputFolder
from mmsurg.sources import Source

FORMAT_VERSION = 1
ABOUT_FILE, SCORES_FILE = "predictions.json", "scores.json"
# What a prediction file says for a second that has no picture.
NO_FRAME = "NoFrame"


def prediction_file_name(video_id: str) -> str:
    return f"{video_id}-phase.txt"


def save_predictions(
    folder: OutputFolder,
    source: Source,
    track: str,
    classes: Sequence[str],
    videos: Mapping[str, np.ndarray],
) -> None:
    """Write each video's class ids, one for each second, as a row of its frame and class name."""
    names = [*classes, NO_FRAME]
    for video_id, ids in videos.items():
        moments = np.arange(len(ids))
        if source.counts_frames:
            moments = moments * round(source.frame_rate(video_id)) + source.first_frame
        with (
            folder.writing(prediction_file_name(video_id)) as partial,
            partial.open("w", encoding="utf-8", newline="") as file,
        ):
            writer = csv.writer(file, delimiter="\t", lineterminator="\n")
            writer.writerow(["Frame" if source.counts_frames else "Second", "Phase"])
            writer.writerows(zip(moments.tolist(), (names[i] for i in ids.tolist()), strict=True))
    about = {"dataset": source.name, "track": track, "classes": names[:-1]}
    checkpoint = folder.checkpoint or None
    folder.write_json(ABOUT_FILE, {"format": FORMAT_VERSION, **about, "checkpoint": checkpoint})
