"""What a column's title says. A title is understood only if every word in it is known.

One word alone decides nothing: "surgeon action" is not the surgeon, nor "needle end" an end.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

UNKNOWN_UNIT = "?"
TOOL_WORDS = {"tool", "tools", "instrument", "instruments"}
_BOUNDS = dict.fromkeys(("start", "started", "begin", "from", "onset"), "start")
_BOUNDS |= dict.fromkeys(("end", "ended", "stop", "stopped", "to", "until", "offset"), "end")
_BOUNDS |= {"finish": "end", "finished": "end", "duration": "duration", "length": "duration"}
_TIME_WORDS = {"time", "timestamp", "timecode", "t"}
_UNITS = dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "s")
_UNITS |= dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), "ms")
_UNITS |= dict.fromkeys(("min", "mins", "minute", "minutes"), "min")
_UNITS |= {"h": "h", "hour": "h", "hours": "h", "frame": "frames", "frames": "frames"}
_H, _M, _S = "(?:h+|hours?)", "(?:m+|mins?|minutes?)", "(?:s+|secs?|seconds?)"
_CLOCKS = {
    "hh:mm:ss": rf"{_H}:{_M}:{_S}([.,:;](ms|msec|s+|f+|m+|0+))?",
    "hh:mm": rf"{_H}:{_M}",
    "mm:ss": rf"{_M}:{_S}([.,](ms|msec|s+|f+|0+))?",
    "mm.ss": rf"{_M}[.,]{_S}",
    "s": r"ss\.msec",
}
# The likeliest word of each role comes first.
_NAMES = {
    "patient": ("patient", "pat", "mrn", "pid", "hospital number", "medical record number"),
    "video": ("video", "videos", "filename", "file", "media", "recording", "case"),
    "split": (
        *("split", "subset", "partition", "set", "fold", "holdout"),
        *("train", "val", "test", "exclude", "excluded"),
    ),
    "part": ("part", "video part"),
    "notes": ("note", "notes", "comment", "comments", "remark", "remarks"),
    "about": ("surgeon", "annotator", "annotated by", "hospital", "centre", "center", "confidence"),
    # These have two meanings, so no role: the hospital's id, or the one that it gave the patient.
    "": ("hospital id",),
}
_ID_WORDS = {"id", "number", "no", "nr", "index", "idx", "unnamed"}
_FILLERS = {*_ID_WORDS, "name", "code", "file", "path", "is"}
_PLAIN_LABEL = {"label", "labels", "class", "name", "id", "surgical", "operative"}
_PREDICTED = {"prediction", "predictions", "predicted", "pred"}
_TRUE = {"gt", "true", "truth", "ground", "y"}
_TRACKS = {"label", "labels", "class", "phase", "phases", "step", "steps", *TOOL_WORDS}
_PROBABILITIES = {"p", "prob", "probs", "probability", "confidence", "conf", "logit", "logits"}
_KNOWN = {*_BOUNDS, *_TIME_WORDS, *_UNITS, *_FILLERS, *_TRACKS, "video", "patient", "case"}


class Title(NamedTuple):
    """What a title says.

    Args:
        role: A role of `--column`, a kind of column that holds no labels, or "" if it is unknown.
        unit: One of `UNITS`, "" if it names none, or `UNKNOWN_UNIT`.
        track: The track that the column would be. "" for a plain "label".
        bound: "start", "end" or "duration", in a title such as "Dissection start".
        is_prediction: Whether it has a word such as "predicted".
        is_notes: Whether it names notes of any kind, as "Surgeon's comments" does.
    """

    role: str
    unit: str
    track: str
    bound: str
    is_prediction: bool
    is_notes: bool


@lru_cache(maxsize=4096)
def read_title(title: str) -> Title:
    text, unit = _without_unit(title)
    words = _words(text)
    role = _role(words, has_unit=bool(unit))
    named = {_UNITS[word] for word in words if word in _UNITS} | {unit} - {""}
    # In "time in min (mm:ss)", the clock's form is the more exact.
    unit = unit if ":" in unit else UNKNOWN_UNIT if len(named) > 1 else "".join(named)
    is_known = {*words} <= _TRACKS | _PLAIN_LABEL | _PREDICTED
    parts = _words(title) if is_known else re.findall(r"[^\W_]+", title.lower())
    parts = parts[:-1] if role == "presence" else parts
    track = "_".join(word for word in parts if word not in _PLAIN_LABEL | _PREDICTED)
    bounds = {_BOUNDS.get(word) for word in words[:1] + _without_time_words(words)[-1:]}
    bound = next((bound for bound in ("start", "end", "duration") if bound in bounds), "")
    is_notes = role == "notes" or any(word in _NAMES["notes"] for word in _words(title)[-1:])
    return Title(role, unit, track, bound, not _PREDICTED.isdisjoint(words), is_notes)


def phase_name(title: str) -> str:
    """The phase in a title such as "Dissection start (mm:ss)" or "Start of dissection"."""
    text = _without_unit(title)[0].strip(" _-:")
    if read_title(title).bound:
        bound = "|".join(_BOUNDS)
        suffix = "|".join([*_TIME_WORDS, *_UNITS])
        after = rf"(?i:{bound})([\s_]*(?i:{suffix}))*$"
        before = rf"^(?i:{bound})([\s_]+(?i:{suffix}|of)(?=[\s_]))*"
        text = re.sub(after if re.search(after, text) else before, "", text)
    return " ".join(text.strip(" _-:").split()) or title


def best_columns(header: Sequence[str], role: str, *, or_loosely: bool = True) -> list[int]:
    """Those whose titles name it best. "Patient ID" names the patient; "Patient age" loosely."""
    names, ranks = _NAMES[role], {}
    for column, title in enumerate(header):
        if (name := _name(_words(title))) in names:
            ranks[column] = names.index(name)
        elif or_loosely and {*names} & {*_words(title)}:
            ranks[column] = len(names)
    return [column for column, rank in ranks.items() if rank == min(ranks.values())]


def _role(words: list[str], has_unit: bool) -> str:
    if not words:
        return ""
    if len(words) > 1 and words[-1] in ("label", "presence"):
        return words[-1]
    rest = {*_without_time_words(words)} - _ID_WORDS - {"in", "of", "at"}
    bounds = {_BOUNDS[word] for word in rest if word in _BOUNDS}
    if len(bounds) == 1 and rest <= {*_BOUNDS, "phase", "step", "segment"}:
        return bounds.pop()
    if rest <= {"video"} and _without_time_words(words) != words:
        return "time"
    if name := next((role for role, names in _NAMES.items() if _name(words) in names), ""):
        return name
    if words[-1] in _NAMES["notes"] or "date" in (words[0], words[-1]):
        return "about"
    if _PROBABILITIES & {words[0], words[-1]} or re.fullmatch(r"score\d*", "".join(words)):
        return "probability"
    rest = {*words} - _FILLERS - {"surgical", "operative"}
    if _PREDICTED & rest or (rest and rest <= _TRACKS | _TRUE and not has_unit):
        return "label"
    return "number" if {*words} <= {*_ID_WORDS, "0"} else ""


def _name(words: list[str]) -> str:
    """Without words such as "id", unless they are part of a name, as in "hospital number"."""
    whole = " ".join("number" if word in ("no", "nr") else word for word in words)
    if any(whole in names for names in _NAMES.values()):
        return whole
    return " ".join(word for word in words if word not in _FILLERS) or "".join(words[:1])


def _without_time_words(words: list[str]) -> list[str]:
    return [word for word in words if word not in _TIME_WORDS and word not in _UNITS]


def _without_unit(title: str) -> tuple[str, str]:
    """The title without a clock's form or a closing bracket, and the unit that those name."""
    text, unit = unicodedata.normalize("NFKC", title), ""
    for clock, pattern in _CLOCKS.items():
        text, count = re.subn(rf"(?i)(?<![a-z]){pattern}(?![a-z])", " ", text)
        if count:
            unit = clock
            break
    # In "time (end)", the bracket holds no unit.
    text = re.sub(rf"(?i)[(\[]\s*({'|'.join(_BOUNDS)})\s*[)\]]", r" \1", text)
    if bracket := re.search(r"[(\[]([^()\[\]]*)[)\]]\s*$", text):
        words = {*_words(bracket[1])} - _TIME_WORDS - {"in"}
        units = {_UNITS[word] for word in words if word in _UNITS}
        is_clear = len(units) == 1 and not any(map(str.isdigit, words))
        text = text[: bracket.start()]
        unit = unit or (units.pop() if is_clear else UNKNOWN_UNIT if words else "")
    return text, unit


def _words(text: str) -> list[str]:
    """Also those of endFrame, and of two known words that are run together, as in patientid."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", text)
    words = []
    for word in re.findall(r"[^\W\d_]+|\d+", spaced.replace("#", " no ").lower()):
        pairs = ([word[:cut], word[cut:]] for cut in range(3, min(len(word) - 1, 12)))
        pair = next((pair for pair in pairs if {*pair} <= _KNOWN), None)
        words += [word] if pair is None or word in _KNOWN else pair
    return words
