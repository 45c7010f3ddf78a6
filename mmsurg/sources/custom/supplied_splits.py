"""The splits that a user has put in a custom dataset."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mmsurg.errors import UserError
from mmsurg.sources.custom.labels import Labels
from mmsurg.sources.formats.split_files import (
    SUBSETS,
    is_split_table,
    read_split_file,
    read_subset_list,
    split_of_table,
    subset_list_name,
    subset_name,
)
from mmsurg.sources.formats.tables import Table
from mmsurg.sources.source import SuppliedSplit


def supplied_splits(labels: Labels, tables: Sequence[Table]) -> dict[str, SuppliedSplit]:
    """By the name that chooses each. The `tables` of patients may have a split column too."""
    folder, noted = labels.folder, _subsets_in(labels)
    splits: dict[str, SuppliedSplit] = {}
    for file in folder.splits:
        if (named := subset_list_name(file)) is None:
            splits[folder.names([file])] = SuppliedSplit(file, read_split_file(file))
            continue
        subset, name = named
        listed = splits.setdefault(name, SuppliedSplit(file.parent, {})).listed
        if subset in listed:
            raise UserError(f"{file}: another file lists the {subset} videos too. Keep one.")
        listed[subset] = read_subset_list(file)
    for table in filter(is_split_table, tables):
        if table.file not in folder.splits:
            _add(splits, "patients", table.file, split_of_table(table))
    for video_id, (subset, file) in noted.items():
        _add(splits, "labels", file, {subset: [video_id]})
    if len({file for _, file in noted.values()}) > 1:
        splits["labels"] = splits["labels"]._replace(origin=splits["labels"].origin.parent)
    return splits


def _subsets_in(labels: Labels) -> dict[str, tuple[str, Path]]:
    """From a split column, a sheet such as train.csv, or a folder such as labels/test/."""
    noted: dict[str, tuple[str, Path]] = {}
    for video_id, file, sheet, name in labels.places():
        subsets = [sheet.subsets[name]] if name in sheet.subsets else []
        if name and (named := subset_list_name(file)):
            subsets.append(named[0])
        if file.parent != labels.folder.base and subset_name(file.parent.name) in SUBSETS:
            subsets.append(subset_name(file.parent.name))
        for subset in subsets:
            if noted.setdefault(video_id, (subset, file))[0] != subset:
                raise UserError(f"{file}: {video_id} is in two subsets. Keep it in one.")
    return noted


def _add(
    splits: dict[str, SuppliedSplit], name: str, file: Path, more: Mapping[str, list[str]]
) -> None:
    listed = splits.setdefault(name, SuppliedSplit(file, {})).listed
    for subset, videos in more.items():
        listed.setdefault(subset, []).extend(videos)
