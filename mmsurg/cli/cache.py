"""List the cached frames and features, with their videos, sizes and dates, or prune them."""

import json
import os
import time
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

from tabulate import tabulate
from tqdm import tqdm

from mmsurg.errors import UserError
from mmsurg.media.cache_entries import (
    STALE,
    CacheEntry,
    delete_entry,
    delete_records,
    list_entries,
)
from mmsurg.media.cache_root import cache_root

_DAY_SECONDS = 24 * 3600


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--dir", help="the cache (default: MMSURG_CACHE, or else ~/.cache/mmsurg)")
    add(
        "--prune",
        action="store_true",
        help="delete the chosen entries: by default, those that no run will read again",
    )
    add("--video", metavar="PATH", help="choose the entries of this video, or of a folder's videos")
    add("--older-than", type=float, metavar="DAYS", help="choose those unused for so many days")
    add("--all", action="store_true", help="choose all entries")
    add("--json", action="store_true", help="print the entries as JSON")


def run(args: Namespace) -> int:
    is_narrowed = args.video is not None or args.older_than is not None
    if args.all and is_narrowed:
        raise UserError("--all chooses every entry. Leave out it, or --video and --older-than.")
    if args.older_than is not None and not args.older_than >= 0:
        raise UserError(f"--older-than takes a number of days, 0 or more, not {args.older_than:g}.")
    if args.video == "":
        raise UserError("--video is empty. Give a video's path, or a folder's.")
    root = cache_root(args.dir)
    if args.dir is not None and not (args.dir and root.is_dir()):
        raise UserError(f"--dir {args.dir}: no such folder. Check the path.")
    entries = list_entries(root)
    chosen = [entry for entry in entries if _is_chosen(entry, args)]
    if args.prune and not (args.all or is_narrowed):
        chosen = [entry for entry in chosen if entry.state in STALE]
    in_use = {entry for entry in chosen if args.prune and not delete_entry(entry)}
    if args.prune and args.all and not in_use:
        delete_records(root)
    chosen = [entry for entry in chosen if entry not in in_use]

    if args.json:
        print(json.dumps([asdict(entry) for entry in chosen], indent=2, default=str))
    else:
        print(_table(chosen), end="")
        print(f"{'Deleted from' if args.prune else 'In'} {root}: {_total(chosen)}.")
        if not args.prune and (stale := [entry for entry in chosen if entry.state in STALE]):
            print(f"No run will read {_total(stale)} again. --prune deletes them.")
        if unknown := [entry for entry in entries if not entry.source and entry not in chosen]:
            print(f"Not known is which videos {_total(unknown)} hold. --all chooses them too.")
    if in_use:
        raise UserError(f"A running job uses {_total([*in_use])}. Prune again when it has ended.")
    if args.video and not chosen and args.older_than is None:
        raise UserError(f"{root} has no entry for {args.video}. `mmsurg cache` lists its videos.")
    return 0


def _is_chosen(entry: CacheEntry, args: Namespace) -> bool:
    if args.older_than and entry.last_used > time.time() - args.older_than * _DAY_SECONDS:
        return False
    if args.video is None:
        return True
    given = Path(args.video).expanduser()
    pairs = ((entry.source, given.resolve()), (entry.opened_as, os.path.abspath(given)))
    return any(path is not None and path.is_relative_to(place) for path, place in pairs)


def _table(entries: list[CacheEntry]) -> str:
    rows = [
        [
            str(entry.source or entry.folder.name),
            entry.state,
            entry.holds,
            _size(entry.size),
            f"{datetime.fromtimestamp(entry.last_used):%Y-%m-%d %H:%M}",
        ]
        for entry in entries
    ]
    head = ["Video", "State", "Holds", "Size", "Last used"]
    return tabulate(rows, head, "plain", disable_numparse=True) + "\n" if rows else ""


def _total(entries: list[CacheEntry]) -> str:
    noun = "entry" if len(entries) == 1 else "entries"
    return f"{len(entries)} {noun} ({_size(sum(entry.size for entry in entries))})"


def _size(size: int) -> str:
    return tqdm.format_sizeof(size, "B") if size else "0B"
