"""The temporal segments of the VGG Image Annotator, version 3: both CSV exports, and projects."""

import json
import re
from typing import Any

from mmsurg.errors import UserError
from mmsurg.sources.formats.exports.opened import OpenedFile
from mmsurg.sources.formats.exports.spans import Export, media_name
from mmsurg.sources.formats.tables import Rows

_MALFORMED = (AttributeError, IndexError, KeyError, TypeError, RecursionError, ValueError)
_ADVICE = "not a segment as VIA writes it. Export again."


def read_via(file: OpenedFile) -> Export | None:
    export = Export(file.path, "VIA", how=["Each attribute is a track, with times in seconds."])
    if isinstance(file.json, dict) and {"view", "file", "attribute", "metadata"} <= {*file.json}:
        _read_project(export, file.json)
        return export.finished()
    if "metadata_id" not in file.head:
        return None
    rows = file.sheets("metadata_id")[""]
    for at, (_, row) in enumerate(rows):
        # The comment that holds the titles starts in the cell of metadata_id, wherever that is.
        header = re.findall(r"\w+", " ".join(cell.lower().rpartition("=")[2] for cell in row))
        if {"metadata_id", "file_list"} <= {*header}:
            _read_rows(export, header, rows[at + 1 :], file.text)
            return export.finished()
    return None


def _read_project(export: Export, project: dict[str, Any]) -> None:
    number = 1
    try:
        for number, entry in enumerate(project["metadata"].values(), 1):
            video = project["file"][str(project["view"][str(entry["vid"])]["fid_list"][0])]["fname"]
            _add(export, video, entry, project["attribute"], number)
    except UserError:
        raise
    except _MALFORMED:
        raise export.fault(number, _ADVICE) from None


def _read_rows(export: Export, header: list[str], rows: Rows, text: str) -> None:
    line, listed = 1, re.search(r"# ATTRIBUTES? = (\{.*\})", text)
    try:
        attributes = json.loads(listed[1]) if listed else {}
        for line, row in rows:
            if "".join(row).startswith("#"):
                continue
            if any(row[len(header) :]):
                raise export.fault(line, _ADVICE)
            cells = dict(zip(header, row, strict=False))
            entry = {"av": json.loads(cells["metadata"])}
            if "temporal_coordinates" in cells:
                entry["z"] = json.loads(cells["temporal_coordinates"])
                entry["xy"] = json.loads(cells["spatial_coordinates"])
            else:
                entry["z"] = [cells["temporal_segment_start"], cells["temporal_segment_end"]]
            _add(export, json.loads(cells["file_list"])[0], entry, attributes, line)
    except UserError:
        raise
    except _MALFORMED:
        raise export.fault(line, _ADVICE) from None


def _add(
    export: Export, media: str, entry: dict[str, Any], attributes: dict[str, Any], line: int
) -> None:
    """`entry` has the times as z, any region as xy, and each attribute's value as av."""
    video, times = media_name(media), [export.number(time, line) for time in entry["z"]]
    if entry.get("xy"):
        export.say("Regions that are drawn on a frame are not read.")
        return
    for key, value in entry["av"].items():
        attribute = attributes.get(key, key)
        name = attribute if isinstance(attribute, str) else attribute["aname"]
        options = {} if isinstance(attribute, str) else attribute.get("options", {})
        # Check boxes give the ids of several options.
        ids = str(value).split(",")
        labels = [options[one] for one in ids] if {*ids} <= {*options} else [str(value)]
        track = "" if re.fullmatch("temporal.segments", name, re.I) else name
        if labels == ["_DEFAULT"]:
            export.say(f"Segments on the _DEFAULT timeline of {name!r} are left unlabelled.")
        elif not times:
            export.variables.setdefault(video, {})[name] = ",".join(labels)
        else:
            for label in labels:
                if len(times) == 1:
                    export.add_moment(video, track, label, times[0], line)
                else:
                    export.add(video, track, label, times[0], times[-1], line)
