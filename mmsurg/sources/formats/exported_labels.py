"""An annotation tool's spans, as the tracks that a table would give."""

import numpy as np

from mmsurg.sources.formats.column_titles import TOOL_WORDS, read_title
from mmsurg.sources.formats.exports import Export, Span
from mmsurg.sources.formats.label_table import LabelTable, tracks_or_fault
from mmsurg.sources.formats.label_tracks import Track
from mmsurg.sources.formats.patient_tables import patient_key
from mmsurg.sources.formats.read_options import ReadOptions
from mmsurg.sources.formats.row_times import RowTimes
from mmsurg.sources.formats.split_files import SUBSETS, subset_name
from mmsurg.sources.formats.tables import Table


def read_exported(export: Export, options: ReadOptions) -> LabelTable:
    """`--column` may name a track, or a variable that the tool keeps for each video."""
    found = LabelTable(readings=[f"Read as {export.tool}.", *export.how])
    by_video: dict[str, list[Span]] = {}
    for span in export.spans:
        if options.role_of(span.track) != "ignore":
            by_video.setdefault(span.video, []).append(span)
    for track in dict.fromkeys(span.track for span in export.spans):
        is_read = options.role_of(track) != "ignore"
        found.titles.add(track)
        found.readings.append(f"{track!r} is {'a track' if is_read else 'not read (as asked)'}.")

    for video, spans in by_video.items():
        table = Table(export.file, [], [], np.array([s.line for s in spans]), options=options)
        starts, ends = np.array([(span.start, span.end) for span in spans], float).T
        tracks = {
            name: Track.of(
                table,
                [span.label if span.track == name else "" for span in spans],
                name,
                may_overlap=name in TOOL_WORDS or options.role_of(name) == "presence",
            )
            for name in dict.fromkeys(span.track for span in spans)
        }
        times = RowTimes("spans", False, starts, ends, has_ends=True)
        found.videos[video] = tracks_or_fault(table, times, tracks, np.arange(len(spans)))
        for title, value in export.variables.get(video, {}).items():
            role = options.role_of(title) or read_title(title).role
            found.titles.add(title)
            if role == "patient" and patient_key(value):
                found.patients[video] = patient_key(value)
            elif role == "split" and subset_name(value) in SUBSETS:
                found.subsets[video] = subset_name(value)
            use = {"patient": "the patient", "split": "the subset"}.get(role, "not read")
            if (reading := f"The variable {title!r} is {use}.") not in found.readings:
                found.readings.append(reading)
    return found
