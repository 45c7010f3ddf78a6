"""ANVIL's .anvil files: tracks of elements, whose attributes are the labels."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from mmsurg.sources.formats.exports.opened import OpenedFile, line_of
from mmsurg.sources.formats.exports.spans import Export, media_name

# The start and end of each element, by its track's name and its index.
_Times = dict[tuple[str | None, str | None], tuple[float, float]]


def read_anvil(file: OpenedFile) -> Export | None:
    root = file.xml
    if root is not None and root.tag == "annotation-spec":
        return Export(file.path, "ANVIL", how=["It specifies the tracks, and has no labels."])
    if root is None or root.tag != "annotation" or root.find("body") is None:
        return None
    export, times = Export(file.path, "ANVIL"), _Times()
    media = sorted(root.iterfind("head/video"), key=lambda video: video.get("master") != "true")
    video = media_name(media[0].get("src", "")) if media else ""
    for track in root.iterfind("body/track"):
        name = track.get("name", "")
        titles = {attribute.get("name", "") for attribute in track.iter("attribute")}
        export.say(f"The track {name!r} is read in seconds, with its attributes as labels.")
        for element, start, end in _timed(export, track, times):
            times[name, element.get("index")] = start, end
            labels = {a.get("name", ""): a.text or "" for a in element.iterfind("attribute")}
            if titles and not labels:
                export.say(f"Elements of {name!r} that have no attribute are left unlabelled.")
            for title, label in (labels if titles else {"": name}).items():
                own = f"{name} {title}" if len(titles) > 1 else name
                if track.get("type") == "primarypoint":
                    export.add_moment(video, own, label, start, line_of(element))
                else:
                    export.add(video, own, label, start, end, line_of(element))
    if root.find("body//comment") is not None or root.find("body/set") is not None:
        export.say("Comments, and sets of elements that have no time, are not read.")
    return export.finished()


def _timed(export: Export, track: Element, times: _Times) -> Iterator[tuple[Element, float, float]]:
    """A secondary track's elements take their times from those of an earlier track."""

    def number(element: Element, key: str) -> float:
        return export.number(element.get(key, ""), line_of(element))

    def referred(element: Element, key: str) -> tuple[float, float]:
        if (found := times.get((track.get("ref"), element.get(key)))) is None:
            raise export.fault(line_of(element), "it refers to a missing element. Correct it.")
        return found

    kind = track.get("type", "primary")
    if kind not in ("primary", "primarypoint", "singleton", "span", "subdivision"):
        raise export.fault(line_of(track), f"a track of type {kind!r} is not read. Remove it.")
    for group in track.iterfind("el-group"):
        parts, (first, last) = group.findall("el"), referred(group, "ref")
        bounds = [first, *(number(part, "start") for part in parts[1:]), last]
        yield from zip(parts, bounds, bounds[1:], strict=False)
    for element in track.iterfind("el"):
        if kind == "singleton":
            yield element, *referred(element, "ref")
        elif kind == "span":
            yield element, referred(element, "start")[0], referred(element, "end")[1]
        elif kind == "primarypoint":
            yield element, number(element, "time"), number(element, "time")
        else:
            yield element, number(element, "start"), number(element, "end")
