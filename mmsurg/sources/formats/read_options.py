"""What a user can say about a label file, and the `mmsurg convert` command that says it."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmsurg.errors import UserError, listing

ROLES = (
    *("video", "patient", "split", "start", "end", "duration", "time"),
    *("label", "presence", "ignore"),
)
UNITS = ("s", "ms", "min", "h", "frames", "mm:ss", "hh:mm", "hh:mm:ss", "mm.ss")


@dataclass(frozen=True)
class ReadOptions:
    """The options of `mmsurg convert`. A dataset's files are read without any.

    Args:
        columns: Pairs of a role and a column's title, or its position from 1.
        unit: That of the times, in place of the one in the header.
        fps: How many frame numbers make a second.
        inputs: The command's inputs. Like `out`, they serve only to print it again.
        out: The command's output folder.
    """

    columns: tuple[tuple[str, str], ...] = ()
    unit: str = ""
    fps: float | None = None
    inputs: tuple[Path, ...] = ()
    out: Path = Path("converted")

    def __post_init__(self) -> None:
        for role, title in self.columns:
            if role not in ROLES or not title:
                raise UserError(
                    f"--column {role}={title}: write ROLE=TITLE, with one of the roles "
                    f"{listing(ROLES)}."
                )
            if self.role_of(title) != role:
                raise UserError(f"--column gives {title!r} two roles. Keep one.")
        if self.unit and self.unit not in UNITS:
            raise UserError(f"--unit {self.unit}: use one of {listing(UNITS)}.")
        if self.fps is not None and not (math.isfinite(self.fps) and 0.01 <= self.fps <= 1000):
            raise UserError(f"--fps must be from 0.01 to 1000, not {self.fps:g}.")

    def role_of(self, *names: str) -> str:
        """The role that was given to a column with one of these names, or ""."""
        keys = {title_key(name) for name in names}
        return next((role for role, title in self.columns if title_key(title) in keys), "")

    def command(
        self,
        file: Path,
        columns: Sequence[tuple[str, str]] = (),
        unit: str = "",
        fps: float | None = None,
    ) -> str:
        """These options and the further ones, as a line to paste into a shell."""
        words = ["mmsurg", "convert", *map(_as_argument, self.inputs or [file])]
        words += ["--out", _as_argument(self.out)]
        renamed = {title_key(title) for _, title in columns}
        kept = [column for column in self.columns if title_key(column[1]) not in renamed]
        for role, title in (*kept, *columns):
            words += ["--column", f"{role}={title}"]
        if unit := unit or self.unit:
            words += ["--unit", unit]
        if fps := fps or self.fps:
            words += ["--fps", f"{fps:.8g}"]
        return shlex.join(words)


NO_OPTIONS = ReadOptions()


def title_key(title: str) -> str:
    return " ".join(title.casefold().split())


def _as_argument(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)
