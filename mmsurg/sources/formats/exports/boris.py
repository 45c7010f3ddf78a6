"""BORIS's exports: tabular events, with a row for each START and STOP, and aggregated events."""

import re
from collections import Counter

from mmsurg.errors import UserError
from mmsurg.sources.formats.exports.opened import OpenedFile
from mmsurg.sources.formats.exports.spans import Export, media_name
from mmsurg.sources.formats.tables import Rows

_MEDIA_TITLES = ("media file name", "media file path", "media file")
_OWN_TITLE = re.compile(
    r"observation (id|date|type|duration.*)|description|source|total length|fps.*|coding duration.*"
    r"|media (file.*|duration.*)|time( offset \(s\))?|(start|stop|duration) \(s\)|status|subject"
    r"|behavior( type|al category)?|modifier(s| #?\d+)|comment( start| stop)?"
    r"|image (index|file path)( start| stop)?|total duration.*"
)
_NOBODY = ("", "no focal subject")
_NO_VALUE = ("", "none", "na", "not defined", "no category")
# One row's line, and its cells by their titles in lower case.
_Event = tuple[int, dict[str, str]]


def read_boris(file: OpenedFile) -> Export | None:
    export, sheets = Export(file.path, "BORIS"), file.sheets("behavior")
    found = {name: _events(export, rows) for name, rows in sheets.items() if rows}
    if all(events is None for events in found.values()):
        return None
    if others := [name for name, events in found.items() if events is None]:
        raise UserError(f"{file.path}: the sheet {others[0]} is no BORIS export. Remove it.")
    observations: dict[tuple[str, str], list[_Event]] = {}
    for line, cells in (event for events in found.values() for event in events or ()):
        name = cells.get("observation id", "")
        observations.setdefault((name, "" if name else _media(cells)), []).append((line, cells))

    videos = _video_names(export, observations)
    subjects = [{_subject(cells) for _, cells in events} for events in observations.values()]
    # One subject to each video, and not always the same one, is a person who is filmed.
    is_patient = all(len(own) == 1 for own in subjects) and len(set().union(*subjects) - {""}) > 1
    export.say(
        "Each video has one subject, who is taken for its patient."
        if is_patient
        else "Each subject and behavioral category has a track. Without either, it is the phase."
    )
    for video, events in zip(videos, observations.values(), strict=True):
        export.variables[video] = _variables(export, events)
        if is_patient:
            export.variables[video].setdefault("patient", _subject(events[0][1]))
        _add_spans(export, video, events, by_subject=not is_patient)
    return export.finished()


def _events(export: Export, rows: Rows) -> list[_Event] | None:
    at = next((at for at, (_, row) in enumerate(rows[:200]) if _is_header(row)), None)
    if at is None:
        return None
    header = [title.lower() for title in rows[at][1]]
    # Before version 8, what holds for the whole observation is above the table, as name and value.
    above = {row[0].lower(): row[1] for _, row in rows[:at] if row[1:] and row[1]}
    above = {key: value for key, value in above.items() if not re.match("variable$|player #", key)}
    events = []
    for line, row in rows[at + 1 :]:
        if any(row[len(header) :]):
            raise export.fault(line, "more cells than the header has. Export it again.")
        if row != rows[at][1]:
            events.append((line, above | dict(zip(header, row + [""] * len(header), strict=False))))
    if "time" in header and not any(_status(cells) in ("START", "POINT") for _, cells in events):
        return None
    return events


def _is_header(row: list[str]) -> bool:
    titles = {cell.lower() for cell in row}
    is_tabular = "time" in titles and not titles.isdisjoint(("status", "behavior type"))
    return "behavior" in titles and (is_tabular or {"subject", "start (s)", "stop (s)"} <= titles)


def _media(cells: dict[str, str]) -> str:
    name = next((cells[title] for title in _MEDIA_TITLES if title in cells), "")
    return "" if name in ("NA", "LIVE") else media_name(name)


def _subject(cells: dict[str, str]) -> str:
    return "" if cells.get("subject", "").lower() in _NOBODY else cells["subject"]


def _status(cells: dict[str, str]) -> str:
    return cells.get("status", cells.get("behavior type", "")).upper()


def _video_names(export: Export, observations: dict[tuple[str, str], list[_Event]]) -> list[str]:
    """The media file's, unless the observation has several or shares it with another."""
    media = [{_media(cells) for _, cells in events} for events in observations.values()]
    uses = Counter(name for own in media for name in own)
    names = []
    for (observation, _), own in zip(observations, media, strict=True):
        if len(own) > 1:
            export.say(f"The times of {observation!r} count on across its {len(own)} media files.")
        name = min(own)
        names.append(name if len(own) == 1 and name and uses[name] == 1 else observation)
    return names


def _variables(export: Export, events: list[_Event]) -> dict[str, str]:
    """The independent variables, which are the columns that BORIS does not name itself."""
    variables = {title: v for title, v in events[0][1].items() if not _OWN_TITLE.fullmatch(title)}
    for line, cells in events:
        for title, value in variables.items():
            if cells.get(title) != value:
                raise export.fault(
                    line,
                    f"the column {title!r} is not one of BORIS's, and changes within an "
                    "observation. Remove it, or record it in BORIS as a modifier.",
                )
    return {title: value for title, value in variables.items() if value}


def _add_spans(export: Export, video: str, events: list[_Event], *, by_subject: bool) -> None:
    started: dict[tuple[str, ...], tuple[float, int]] = {}
    for line, cells in events:
        if offset := export.number(cells.get("time offset (s)") or 0, line):
            export.say(f"The time offset of {offset:g} s is taken off the times.")
        category = cells.get("behavioral category", "")
        owner = [_subject(cells)] if by_subject else []
        track = " ".join([*owner, "" if category.lower() in _NO_VALUE else category]).strip()
        modifiers = {t: c for t, c in cells.items() if t.startswith("modifier")}
        labels = {"": cells["behavior"]}
        labels |= {title: c for title, c in modifiers.items() if c.lower() not in _NO_VALUE}
        start = end = export.number(cells.get("time", cells.get("start (s)")), line) - offset
        key, status = (track, *labels.values()), _status(cells)
        if status == "POINT":
            for title, label in labels.items():
                export.add_moment(video, f"{track} event {title}", label, start, line)
            continue
        if "time" not in cells:
            end = export.number(cells.get("stop (s)"), line) - offset
        elif status == "START" and key not in started:
            export.say("Each START row is paired with the next STOP row of its behavior.")
            started[key] = start, line
            continue
        elif status == "STOP" and key in started:
            start, line = started.pop(key)
        else:
            raise export.fault(
                line,
                f"{status!r} of {cells['behavior']!r} is out of turn. Each START needs one STOP "
                "after it. Fix the unpaired events in BORIS, and export again.",
            )
        for title, label in labels.items():
            export.add(video, f"{track} {title}", label, start, end, line)
    for key, (_, line) in started.items():
        raise export.fault(line, f"{key[1]!r} starts and never stops. Add its STOP row.")
