"""What every annotation tool's file is read into."""

import math
import re
import shlex
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mmsurg.errors import UserError
from mmsurg.sources.formats.column_titles import read_title
from mmsurg.sources.formats.time_columns import clock_seconds


class Span(NamedTuple):
    """One labelled stretch of time. Spans of one track may overlap, as tools do.

    Args:
        video: The video's name, or "" if the file names none.
        track: The track's name, in lower case.
        label: The class, which holds for start <= t < end.
        start: In seconds.
        end: In seconds.
        line: Its line in the file or, in JSON, the entry's number.
    """

    video: str
    track: str
    label: str
    start: float
    end: float
    line: int


@dataclass
class Export:
    """One file or folder, as read.

    Args:
        file: What was read.
        tool: The name of the tool or the layout.
        spans: Empty only for a file that goes with others, such as a list of classes.
        how: Sentences that say how it was read, and what it holds besides labels.
        classes: The classes of each track in order, if the layout lists them.
        variables: What the file says of each whole video, by title, such as its patient.
    """

    file: Path
    tool: str
    spans: list[Span] = field(default_factory=list)
    how: list[str] = field(default_factory=list)
    classes: dict[str, list[str]] = field(default_factory=dict)
    variables: dict[str, dict[str, str]] = field(default_factory=dict)

    def fault(self, line: int, text: str) -> UserError:
        place = "entry" if self.file.suffix.lower() == ".json" else "line"
        return UserError(f"{self.file}, {place} {line}: {text}")

    def say(self, sentence: str) -> None:
        if sentence not in self.how:
            self.how.append(sentence)

    def add(self, video: str, track: str, label: str, start: float, end: float, line: int) -> None:
        if not 0 <= start <= end < 1e15:
            raise self.fault(line, f"{label[:40]!r} runs from {start:g} to {end:g} s. Correct it.")
        words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", track).lower())
        name, label = "_".join(words) or "phase", " ".join(label.split())
        if (title := read_title(track)).is_notes:
            self.say(f"{track!r} is not read (notes).")
        elif label and title.role in ("patient", "split"):
            if self.variables.setdefault(video, {}).setdefault(name, label) != label:
                raise self.fault(line, f"a video has one {name}. Correct it, or rename {track!r}.")
        elif label:
            self.spans.append(Span(video, name, label, round(start, 6), round(end, 6), line))

    def add_moment(self, video: str, track: str, label: str, time: float, line: int) -> None:
        self.say("An event with no duration labels the second in which it happens.")
        self.add(video, track, label, time // 1, time // 1 + 1, line)

    def number(self, value: object, line: int) -> float:
        """Of a number, with a decimal point or comma, or the seconds of hh:mm:ss."""
        text = str(value).strip().replace(",", ".")
        if text.count(":") == 2 and (seconds := clock_seconds(text)) is not None:
            return seconds
        try:
            if math.isfinite(number := float(text)):
                return number
        except ValueError:
            pass
        raise self.fault(line, f"{str(value)[:40]!r} is no time or frame number. Correct it.")

    def rate(self, fps: float | None, hint: str) -> float:
        if fps is None or not 0 < fps < math.inf:
            raise UserError(
                f"{self.file}: {self.tool} counts frames, and this does not say how many make a "
                f"second. {hint} Give it as N in: mmsurg convert {shlex.quote(str(self.file))} "
                "--out converted --fps N"
            )
        return fps

    def finished(self) -> Export:
        if not self.spans:
            raise UserError(
                f"{self.file}: this {self.tool} file has no labelled stretch of time. Label the "
                "video and save it again, or remove the file."
            )
        # Two events in one second give the same span.
        self.spans = list({span[:-1]: span for span in reversed(self.spans)}.values())[::-1]
        return self


def media_name(address: str) -> str:
    """The file's name in a path of any system."""
    return re.split(r"[/\\]", address.strip())[-1]
