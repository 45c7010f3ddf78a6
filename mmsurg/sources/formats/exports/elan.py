"""ELAN's .eaf files: tiers of annotations between time slots, in milliseconds."""

from urllib.parse import unquote
from xml.etree.ElementTree import Element

from mmsurg.sources.formats.exports.opened import OpenedFile, line_of
from mmsurg.sources.formats.exports.spans import Export, media_name


def read_eaf(file: OpenedFile) -> Export | None:
    root = file.xml
    if root is None or root.tag != "ANNOTATION_DOCUMENT":
        return None
    export = Export(file.path, "ELAN", how=["Each tier is a track, with times in milliseconds."])
    header = root.find("HEADER")
    if header is not None and header.get("TIME_UNITS", "milliseconds") != "milliseconds":
        raise export.fault(line_of(header), "times are not in milliseconds. Save it in ELAN again.")
    video, origin = _media(export, root)
    slots = {s.get("TIME_SLOT_ID"): s.get("TIME_VALUE") for s in root.iter("TIME_SLOT")}
    by_id = {a.get("ANNOTATION_ID"): a for a in root.iterfind("TIER/ANNOTATION/*")}
    for tier in root.iterfind("TIER"):
        name = tier.get("TIER_ID", "")
        for annotation in tier.iterfind("ANNOTATION/*"):
            line, timed = line_of(annotation), _aligned_ancestor(annotation, by_id)
            bounds = [slots.get(timed.get(f"TIME_SLOT_REF{n}", "")) for n in (1, 2)]
            if None in bounds:
                raise export.fault(
                    line,
                    f"this annotation of the tier {name!r} has no times of its own. Align it in "
                    "ELAN, or export the other tiers as tab-delimited text.",
                )
            start, end = ((export.number(bound, line) + origin) / 1000 for bound in bounds)
            if not (label := annotation.findtext("ANNOTATION_VALUE", "")).strip():
                export.say(f"Annotations of {name!r} that have no text are left unlabelled.")
            export.add(video, name, label, start, end, line)
    return export.finished()


def _media(export: Export, root: Element) -> tuple[str, float]:
    """The first video's name, and how many milliseconds into it the annotations' time 0 is."""
    every = root.findall("HEADER/MEDIA_DESCRIPTOR")
    if not every:
        return "", 0
    media = min(every, key=lambda found: found.get("MIME_TYPE", "").startswith("audio"))
    if origin := export.number(media.get("TIME_ORIGIN", 0), line_of(media)):
        export.say(f"The video's offset of {origin / 1000:g} s is added to every time.")
    return media_name(unquote(media.get("MEDIA_URL", ""))), origin


def _aligned_ancestor(annotation: Element, by_id: dict[str | None, Element]) -> Element:
    """An annotation of a dependent tier has its parent's times, unless it is one part of it."""
    seen = set()
    while (parent := annotation.get("ANNOTATION_REF", "")) in by_id and parent not in seen:
        if annotation.get("PREVIOUS_ANNOTATION"):
            break
        seen.add(parent)
        annotation = by_id[parent]
    return annotation
