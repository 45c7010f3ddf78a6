"""The link between a recording and its folders in the cache, in both directions."""

import json
import os
from contextlib import suppress
from pathlib import Path

from mmsurg.files import atomic_path, digest_of, write_text
from mmsurg.media.cache_root import keep_while_running, records_folder, remembered
from mmsurg.media.digests import bytes_digest, recording_key
from mmsurg.media.frames import Frames
from mmsurg.media.sharing import private

SOURCE_FILE = "source.json"
SOURCE_VERSION = 1


class CacheOwner:
    """A recording, as the cache knows it.

    `key` names its folders. It is the `recording_key` that the recording had when it was first
    cached, for as long as its place and its bytes stay: a `chmod` or `touch` starts no second copy.

    Args:
        source: The recording.
        root: The cache's folder.
    """

    def __init__(self, source: Frames, root: Path) -> None:
        self.source, self.root = source, root
        self.key = self._current_key = recording_key(source)
        place = [str(source.path.resolve()), source.first_number, source.step]
        self._record = records_folder(root) / f"{digest_of(place)[:24]}.key"
        self._is_recorded = False
        with suppress(OSError, ValueError, KeyError):
            first = json.loads(self._record.read_bytes())
            if first["key"] == self.key or (
                first["sizes"] == self._sizes() and first["bytes"] == bytes_digest(source, root)
            ):
                self.key, self._is_recorded = first["key"], True

    def can_use(self, folder_of_0_3: Path) -> bool:
        """Whether it exists and holds the right pictures. If they are wrong, it is marked so."""
        keep_while_running(folder_of_0_3)
        if not folder_of_0_3.is_dir():
            return False
        same = remembered(
            f"{self.key}.same", lambda: json.dumps(self.source.is_read_as_in_0_3()), self.root
        )
        if same != "true":
            self._write_source(folder_of_0_3, is_outdated=True)
        return same == "true"

    def use(self, folder: Path) -> None:
        """Keep the folder from being pruned. If it exists, note its recording and this use."""
        keep_while_running(folder)
        if not folder.is_dir():
            return
        self._write_source(folder)
        if not self._is_recorded:
            first = {"key": self.key, "sizes": self._sizes()}
            first["bytes"] = bytes_digest(self.source, self.root)
            # Otherwise the files have changed since the key was made.
            if recording_key(self.source) == self._current_key:
                with suppress(OSError):
                    write_text(self._record, json.dumps(first))
            self._is_recorded = True

    def _sizes(self) -> str:
        return digest_of([(file.name, file.stat().st_size) for file in self.source.files()])

    def _write_source(self, folder: Path, *, is_outdated: bool = False) -> None:
        file, source = folder / SOURCE_FILE, self.source
        # A cache on a read-only disk is still read.
        with suppress(OSError):
            if file.exists():
                file.touch()
                return
            about = {"format": SOURCE_VERSION, "path": str(source.path.resolve()), "key": self.key}
            about |= {"opened_as": os.path.abspath(source.path)}
            about |= {"first_number": source.first_number, "step": source.step}
            with atomic_path(file) as partial, open(partial, "w", opener=private) as text:
                json.dump(about | {"outdated": is_outdated}, text, indent=2)
