import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmsurg import UserError
from mmsurg.sources import open_pictures, read_dataset
from mmsurg.sources.public.cholect50_classes import CLASSES, TRIPLET_PARTS
from tests.helpers import even_times, write_painted_video


def row(triplet, phase=0):
    instrument, verb, target = TRIPLET_PARTS[triplet] if 0 <= triplet < 100 else (-1, -1, -1)
    return [triplet, instrument, 1.0, -1, -1, -1, -1, verb, target, 1.0, -1, -1, -1, -1, phase]


def write_labels(root, annotations, name="VID01.json", encoding="utf-8", **more):
    (root / "labels").mkdir(parents=True, exist_ok=True)
    text = json.dumps({"annotations": annotations, **more})
    (root / "labels" / name).write_text(text, encoding=encoding)
    return root


@given(
    frames=st.dictionaries(
        st.integers(0, 30), st.lists(st.integers(-1, 99), max_size=3), min_size=1
    ),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_labels_read_back(tmp_path, frames, encoding):
    annotations = {key: [row(triplet, key % 7) for triplet in ids] for key, ids in frames.items()}
    write_labels(tmp_path, annotations, encoding=encoding)
    labels = read_dataset("cholect50", tmp_path)["VID01"].labels
    assert len(labels["verb"]) == max(frames) + 1
    for second in range(max(frames) + 1):
        assert labels["phase"][second] == (second % 7 if frames.get(second) else -1)
        if second not in frames:
            assert (labels["verb"][second] == -1).all() and (labels["triplet"][second] == -1).all()
            continue
        triplets = {triplet for triplet in frames[second] if triplet >= 0}
        assert set(np.flatnonzero(labels["triplet"][second])) == triplets
        assert set(np.flatnonzero(labels["verb"][second])) == {
            TRIPLET_PARTS[t][1] for t in triplets
        }


def test_the_real_files(real_data):
    root = real_data / "cholect50_challenge_val"
    surgeries = read_dataset("cholect50", root)
    assert list(surgeries) == ["VID68", "VID70", "VID73", "VID74", "VID75"]
    assert sum(surgery.labelled.sum() for surgery in surgeries.values()) == 1128
    assert sum(len(open_pictures(surgery).files()) for surgery in surgeries.values()) == 1223
    mapping = np.loadtxt(root / "label_mapping.txt", delimiter=",", dtype=int)
    assert mapping[:, 1:4].tolist() == [list(parts) for parts in TRIPLET_PARTS]
    categories = json.loads((root / "labels" / "VID68.json").read_text())["categories"]
    for track in ("triplet", "instrument", "verb", "target"):
        assert dict(enumerate(CLASSES[track])) == {int(k): v for k, v in categories[track].items()}


def test_ids_sort_as_numbers_inside_a_wrapper_folder(tmp_path):
    for name in ("VID110.json", "vid12.JSON", "._VID03.json"):
        write_labels(tmp_path / "CholecT50", {0: []}, name)
    assert list(read_dataset("CholecT50", tmp_path)) == ["VID12", "VID110"]


@pytest.mark.parametrize(
    ("annotations", "message"),
    [
        ({7: [row(100)]}, r'frame "7": triplet id 100 is out of range. Use 0 to 99'),
        ({7: [row(-2)]}, "triplet id -2"),
        ({7: [row(1, phase=7)]}, "phase id 7"),
        ({7: [row(1, phase=0.5)]}, "phase id 0.5"),
        ({7: [row(1)[:-1]]}, "15 numbers"),
        ({7: [[None] * 15]}, "15 numbers"),
        ({"-1": []}, "frame number"),
        ({}, "annotations"),
    ],
)
def test_bad_labels_name_the_file_and_frame(tmp_path, annotations, message):
    with pytest.raises(UserError, match=rf"VID01\.json.*{message}"):
        read_dataset("cholect50", write_labels(tmp_path, annotations))


def test_renumbered_classes_are_refused(tmp_path):
    write_labels(tmp_path, {0: []}, categories={"verb": {"0": "retract"}})
    with pytest.raises(UserError, match="'retract' has id 0"):
        read_dataset("cholect50", tmp_path)


@pytest.mark.parametrize("wrapper", ["", "CholecT50"])
def test_cholec80_beside_the_dataset_is_used_where_it_has_the_video(own_phantom, wrapper):
    shutil.move(own_phantom / "cholec80", own_phantom.parent)
    (own_phantom.parent / "cholec80" / "videos" / "video02.mp4").unlink()
    for name in ("labels", "videos") if wrapper else ():
        (own_phantom / wrapper).mkdir(exist_ok=True)
        shutil.move(own_phantom / name, own_phantom / wrapper)
    surgeries = read_dataset("cholect50", own_phantom)
    assert [open_pictures(surgeries[key]).kind for key in ("VID01", "VID02")] == ["video", "images"]
    assert open_pictures(surgeries["VID01"], "images").kind == "images"


@pytest.mark.parametrize(("surplus", "fits"), [(-3, False), (-2, True), (2, True), (3, False)])
def test_a_video_must_be_as_long_as_its_labels(own_phantom, surplus, fits):
    surgery = read_dataset("cholect50", own_phantom)["VID01"]
    write_painted_video(surgery.video, even_times(5, surgery.seconds + surplus))
    if fits:
        assert open_pictures(surgery).kind == "video"
    else:
        with pytest.raises(UserError, match=r"video01\.mp4 lasts.*VID01\.json"):
            open_pictures(surgery)
