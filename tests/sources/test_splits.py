import json
from pathlib import Path

import pytest

from mmsurg import UserError
from mmsurg.sources import resolve_split, source_class

SOURCE = source_class("cholect50")(Path())


def test_the_default_split_is_the_published_one(real_data):
    published = json.loads((real_data / "splits.json").read_text())["cholect50_rdv"]
    assert resolve_split(SOURCE, None) == published


def test_the_folds_test_each_video_once(tmp_path):
    folds = [resolve_split(SOURCE, f"fold{k}") for k in range(1, 6)]
    assert len({video for fold in folds for video in fold["test"]}) == 50
    assert all([len(ids) for ids in fold.values()] == [35, 5, 10] for fold in folds)


def test_a_file_as_people_type_it(tmp_path):
    text = '{\r\n"Train": ["vid110", " 2", 1, "VID01"],\r\n"validation": "video08", "test": []}'
    (tmp_path / "mine.json").write_text(text, encoding="utf-8-sig")
    expected = {"train": ["VID01", "VID02", "VID110"], "val": ["VID08"], "test": []}
    assert resolve_split(SOURCE, "mine.json") == expected


def test_listed_subsets_replace_those_of_the_named_split(tmp_path):
    split = resolve_split(SOURCE, {"name": "rdv", "train": [68, 70]})
    assert (split["train"], len(split["val"])) == (["VID68", "VID70"], 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"train": [1], "test": ["vid01"]}', "VID01 is in both train and test"),
        ('{"trian": [1]}', "subset 'trian'"),
        ('{"train": [1], "train": [2]}', "given twice"),
        ('{"train": [1],\n}', "line [12]"),
        ("[1, 2]", "not a split"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "mine.json").write_text(text)
    with pytest.raises(UserError, match=rf"mine\.json.*{message}"):
        resolve_split(SOURCE, "mine.json")
