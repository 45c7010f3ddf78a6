"""Label Studio's timeline labels, exported as JSON, JSON-MIN or CSV."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from mmsurg.media.video import VIDEO_SUFFIXES
from mmsurg.sources.formats.exports.opened import OpenedFile
from mmsurg.sources.formats.exports.spans import Export, media_name

_HINT = "It is the frameRate of the project's Video tag, or 24 if the tag has none."
_BOOKKEEPING = re.compile(r"id|annotation_id|annotator|(created|updated)_at|lead_time|agreement")
# A task's data, and each region's value after the name of its control tag.
_Annotation = tuple[dict[str, Any], list[tuple[str, dict[str, Any]]]]


def read_label_studio(file: OpenedFile) -> Export | None:
    export = Export(file.path, "Label Studio")
    if "timelinelabels" in file.head:
        (_, header), *rows = file.sheets("annotation_id").get("") or [(0, [])]
        tasks = {n: dict(zip(header, map(_from_cell, row), strict=False)) for n, row in rows}
    else:
        tasks = dict(enumerate(file.json if isinstance(file.json, list) else [file.json], 1))
    if not any("'timelinelabels'" in repr(task) for task in tasks.values()):
        return None
    number = 0
    try:
        found = []
        for number, task in tasks.items():
            found += [(number, _video(data), data, own) for data, own in _annotations(task)]
        total, seen = Counter(video for _, video, _, _ in found), Counter[str]()
        for number, video, data, regions in found:
            seen[video] += 1
            if total[video] > 1:
                export.say(f"{video} has {total[video]} annotations, which are kept apart.")
                video = f"{video.rpartition('.')[0]}_annotation{seen[video]}"
            _add_regions(export, video, (data, regions), file.fps, number)
    except AttributeError, KeyError, TypeError:
        raise export.fault(number, "not a task as Label Studio writes it. Export again.") from None
    return export.finished()


def _from_cell(cell: str) -> Any:
    try:
        return json.loads(cell) if cell.startswith("[{") else cell
    except ValueError, RecursionError:
        return cell


def _annotations(task: dict[str, Any]) -> Iterator[_Annotation]:
    if "data" not in task:
        if broken := [v for v in task.values() if isinstance(v, str) and v.startswith("[{")]:
            raise TypeError(broken)
        lists = {name: values for name, values in task.items() if isinstance(values, list)}
        regions = [(name, v) for name, values in lists.items() for v in values]
        yield {name: value for name, value in task.items() if name not in lists}, regions
        return
    kept = [annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")]
    for annotation in [one for one in kept if one.get("ground_truth")] or kept:
        results = annotation["result"]
        yield task["data"], [(r.get("from_name", "relation"), r.get("value", {})) for r in results]


def _video(data: dict[str, Any]) -> str:
    for value in map(str, data.values()):
        address = unquote(value.partition("?d=")[2] or value.partition("?")[0])
        if address.lower().endswith(VIDEO_SUFFIXES):
            # An upload gets eight random digits before its name.
            return media_name(re.sub(r"(upload/\d+/)[0-9a-f]{8}-", r"\1", address))
    return ""


def _add_regions(
    export: Export, video: str, annotation: _Annotation, fps: float | None, number: int
) -> None:
    data, regions = annotation
    rates = [key for key in data if key.lower().replace("_", "") in ("fps", "framerate")]
    fps = export.rate(fps or (export.number(data[rates[0]], number) if rates else None), _HINT)
    export.say(f"Frames count from 1 at {fps:g} a second, and a range includes its last frame.")
    export.variables[video] = {
        key: str(value)
        for key, value in data.items()
        if key not in rates and not _BOOKKEEPING.fullmatch(key) and not _video({key: value})
    }
    for name, value in regions:
        if not isinstance(value, dict) or "ranges" not in value:
            export.say(f"{name!r} has no timeline labels, and is not read.")
            continue
        # The name that Label Studio's own template gives the timeline.
        track = "" if name.lower() in ("videolabels", "timelinelabels") else name
        for frames in value["ranges"]:
            first, last = (export.number(frames[side], number) for side in ("start", "end"))
            if not 1 <= first <= last:
                raise export.fault(number, f"frames {first:g} to {last:g} are no range from 1 on.")
            for label in value.get("timelinelabels", ()):
                export.add(video, track, str(label), (first - 1) / fps, last / fps, number)
