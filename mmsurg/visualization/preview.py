"""A page of the frames around each label boundary, to see that labels and video line up."""

from collections.abc import Mapping, Sequence

import numpy as np

from mmsurg.media import Frames
from mmsurg.media.sharing import private
from mmsurg.output_folder import OutputFolder
from mmsurg.sources import Surgery
from mmsurg.tasks import runs
from mmsurg.visualization.pages import PICTURE_WIDTH, as_jpeg, clock, render, small

_OFFSETS = np.array([-5, -1, 0, 5])
_MOST_CHANGES = 100


def write_preview(
    folder: OutputFolder, surgery: Surgery, frames: Frames, classes: Mapping[str, Sequence[str]]
) -> None:
    """`<id>.html`, for the tracks that have one label at a time. Only its owner can read it."""
    tracks = {
        name: np.r_[labels, -1] for name, labels in surgery.labels.items() if labels.ndim == 1
    }
    changes = {name: runs(np.r_[-1, labels])[0][1:] - 1 for name, labels in tracks.items()}
    shown = {name: own[:: len(own) // _MOST_CHANGES + 1] for name, own in changes.items()}
    times = np.unique(np.concatenate([[], *shown.values()])[:, None] + _OFFSETS)
    times = times[frames.has(times)]
    scanned = zip(times.tolist(), frames.scan(times), strict=True)
    pictures = {second: as_jpeg(small(picture)) for second, (_, picture) in scanned}

    def label(track: str, second: int) -> str:
        index = tracks[track][second] if 0 <= second < len(tracks[track]) else -1
        return classes[track][index] if index >= 0 else "no label"

    def change(track: str, second: int) -> dict[str, object]:
        near = [moment for moment in (second + _OFFSETS).tolist() if moment in pictures]
        return {
            "time": clock(second),
            "before": label(track, second - 1),
            "after": label(track, second),
            "pictures": [(pictures[t], f"{clock(t)} {label(track, t)}") for t in near],
        }

    rows = [
        {"name": name, "total": len(changes[name]), "changes": [change(name, t) for t in own]}
        for name, own in shown.items()
    ]
    text = render(__package__, "preview.html", name=surgery.id, tracks=rows, width=PICTURE_WIDTH)
    with (
        folder.writing(f"{surgery.id}.html") as partial,
        open(partial, "w", encoding="utf-8", opener=private) as file,
    ):
        file.write(text)
