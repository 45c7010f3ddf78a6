"""Writing results without overwriting anything of the user's. docs/formats.md describes the log."""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from mmsurg.errors import UserError, listing
from mmsurg.files import atomic_path, file_digest
from mmsurg.version import __version__

FORMAT_VERSION = 1
LOG_FILE = ".mmsurg-outputs"
# Starts the name of a subfolder to which files were moved.
EARLIER = "earlier_"
Record = dict[str, Any]


class OutputFolder:
    """A folder in which a command replaces only what it wrote itself, and nobody has changed.

    A hidden log holds the SHA-256 of each file that was written, and no names. Lines are only
    ever appended to it, so that several processes can write to one folder.

    Args:
        path: The folder, which is made when the first file is written.
        command: One command never replaces the files of another.
        checkpoint: The SHA-256 of the checkpoint that the results come from, if any.
        option: How the user names another folder. Without it, a file in the way moves to a
            subfolder and does not stop the run, as suits pictures and the results of long runs.
        is_from_0_3: Given a file and its source, whether release 0.3 wrote it. That release kept no
            log, so the file may have been changed. It moves to a subfolder, and the command runs.
    """

    def __init__(
        self,
        path: str | Path,
        command: str,
        *,
        checkpoint: str = "",
        option: str | None = "--out",
        is_from_0_3: Callable[[Path, str], bool] = lambda file, source: False,
    ) -> None:
        self.path = Path(path).expanduser()
        self.command, self.checkpoint, self.option = command, checkpoint, option
        self.is_from_0_3 = is_from_0_3

    def require_free(self, names: Iterable[str], source: str = "") -> None:
        """Refuse before the work starts. `source` tells apart two inputs of the same name."""
        if not self.option:
            return
        taken = [name for name in names if self._is_in_the_way(name, source)]
        self._clear([name for name in taken if not self.is_from_0_3(self.path / name, source)])
        if taken:
            folder = self.set_aside(taken, "0.3")
            print(f"Note: mmsurg 0.3's {listing(taken)} moved to {folder}.", file=sys.stderr)

    @contextmanager
    def writing(self, name: str, source: str = "") -> Iterator[Path]:
        """Yield a path to write to, which becomes `name` only if the block ends well."""
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(file) as partial:
            yield partial
            digest = file_digest(partial)
            if self._is_in_the_way(name, source) and _digest(file) != digest:
                self._clear([name])
            # Logged before the file is in place, so that a kill leaves no unknown file.
            self._log(digest, source)

    def write_text(self, name: str, text: str) -> None:
        with self.writing(name) as partial:
            partial.write_text(text, encoding="utf-8")

    def write_json(self, name: str, value: object) -> None:
        self.write_text(name, json.dumps(value, indent=2) + "\n")

    def copy(self, file: Path, name: str) -> None:
        with self.writing(name) as partial:
            shutil.copyfile(file, partial)

    def remove(self, name: str) -> None:
        """Delete a result that is out of date, unless the user has changed it."""
        if not self._is_in_the_way(name, ""):
            (self.path / name).unlink(missing_ok=True)

    def checkpoints_of(self, name: str) -> list[str]:
        """Those that gave the file as it now is, the latest last."""
        return [record["checkpoint"] for record in self._records_of(name) if record["checkpoint"]]

    def set_aside(self, names: Sequence[str], tag: str) -> Path:
        """Move the files to a subfolder `earlier_<tag>` that has none of them, and return it."""
        folders = (self.path / f"{EARLIER}{tag}{f'-{n}' if n > 1 else ''}" for n in count(1))
        folder = next(f for f in folders if not any(os.path.lexists(f / name) for name in names))
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).rename(folder / name)
        return folder

    def _clear(self, names: list[str]) -> None:
        if not names:
            return
        files = listing(self.path / name for name in names)
        if self.option:
            raise UserError(
                f"This would overwrite {files}, which may be yours: only unchanged results of the "
                "same command and input are replaced. Move what is there, or write somewhere else "
                f"({self.option})."
            )
        folder = self.set_aside(names, time.strftime("%Y%m%d_%H%M%S"))
        print(f"Note: {files} may be yours, so it was moved to {folder}", file=sys.stderr)

    def _is_in_the_way(self, name: str, source: str) -> bool:
        return os.path.lexists(self.path / name) and not any(
            (record["command"], record["source"]) == (self.command, source)
            for record in self._records_of(name)
        )

    def _records_of(self, name: str) -> list[Record]:
        return self._records.get(_digest(self.path / name), []) if self._records else []

    @cached_property
    def _records(self) -> dict[str, list[Record]]:
        records: dict[str, list[Record]] = {}
        log = self.path / LOG_FILE
        for line in log.read_bytes().splitlines() if log.is_file() else []:
            # A line that a full disk cut off only leaves its file protected.
            with suppress(ValueError, KeyError, TypeError):
                record = json.loads(line)
                if record["format"] <= FORMAT_VERSION:
                    records.setdefault(record["sha256"], []).append(record)
        return records

    def _log(self, digest: str, source: str) -> None:
        record = {
            "format": FORMAT_VERSION,
            "sha256": digest,
            "command": self.command,
            "source": source,
            "checkpoint": self.checkpoint,
            "mmsurg": __version__,
        }
        known = self._records.setdefault(digest, [])
        if known[-1:] != [record]:
            with (self.path / LOG_FILE).open("a", encoding="utf-8") as log:
                log.write(json.dumps(record) + "\n")
            known.append(record)


def _digest(file: Path) -> str:
    return file_digest(file) if file.is_file() else ""
