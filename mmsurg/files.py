"""Atomic writes, JSON files and digests."""

import hashlib
import io
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any

import numpy as np

from mmsurg.collector import collector_paused
from mmsurg.errors import UserError


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` only if the block ends well."""
    partial = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        # A full disk names no file, and any other fault would name the hidden one.
        if error.filename not in (None, str(partial)):
            raise
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def copy_file(source: Path, target: Path) -> None:
    with atomic_path(target) as partial:
        shutil.copyfile(source, partial)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_array(
    path: Path, array: np.ndarray, opener: Callable[[str, int], int] | None = None
) -> None:
    # Given a real file, numpy can leave it cut off on a full disk without a word.
    np.save(data := io.BytesIO(), array)
    with atomic_path(path) as partial, open(partial, "wb", opener=opener) as file:
        file.write(data.getbuffer())


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


@collector_paused()
def read_json(path: Path) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        table: dict[str, Any] = {}
        for key, value in pairs:
            if key in table and table[key] != value:
                raise UserError(f"{path}: the key {key!r} is given twice. Keep one of them.")
            table[key] = value
        return table

    try:
        return json.loads(path.read_bytes(), object_pairs_hook=without_repeats)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path and its permissions.") from error
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
            "Correct it there, or copy the file again if it was cut off."
        ) from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: not UTF-8 text. Save it again as UTF-8.") from error
    except UserError:
        raise
    except (RecursionError, ValueError) as error:
        raise UserError(
            f"{path}: too deeply nested, or a number is too long. Correct it."
        ) from error


def digest_of(value: object) -> str:
    """SHA-256 of plain data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()


def array_digest(array: np.ndarray) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def sampled_digest(files: Sequence[Path]) -> str:
    """Tells recordings apart from a few pieces of their files, without reading gigabytes."""
    digest = hashlib.sha256()
    for share in (0.1, 0.3, 0.5, 0.7, 0.9):
        file = files[int(share * len(files))]
        with file.open("rb") as stream:
            stream.seek(int(share * file.stat().st_size))
            digest.update(stream.read(1 << 16))
    return f"{len(files)}-{digest.hexdigest()}"


def cached_while_unchanged[Parsed](parse: Callable[[Path], Parsed]) -> Callable[[Path], Parsed]:
    """One run opens a dataset several times: for its checks, its stages and their keys."""
    cached = lru_cache(maxsize=4096)(lambda file, state: parse(file))

    @wraps(parse)
    def wrapper(file: Path) -> Parsed:
        try:
            stat = file.stat()
        except OSError as error:
            raise UserError(f"{file}: {error.strerror}. Check the path.") from error
        return cached(file, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))

    return wrapper


def as_cell_text(text: str) -> str:
    """For a CSV: a spreadsheet would run text that starts like a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(tuple("=+-@\t\r")) else text
