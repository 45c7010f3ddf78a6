import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from mmsurg import UserError
from mmsurg.phantom import write_phantom
from mmsurg.phantom.writer import FORMATS
from mmsurg.sources import open_pictures, open_source, read_dataset, resolve_split, source_class
from mmsurg.sources.check import check_dataset
from tests.helpers import even_times, write_painted_video


def phantom(name, **settings):
    write_phantom(
        name, "root", **{"videos": 6, "seconds": 40, "height": 16, "mp4": False} | settings
    )
    return Path("root")


def edit(file, change):
    document = json.loads(Path(file).read_text())
    change(document)
    Path(file).write_text(json.dumps(document))


def test_multibypass140_equals_the_makers_rows(real_data):
    root = real_data / "multibypass140"
    surgeries, source = read_dataset("multibypass140", root), open_source("multibypass140", root)
    assert len(surgeries) == 140
    for file in (root / "answer_key").glob("*.csv"):
        seconds, phases, steps = np.loadtxt(
            file, int, delimiter=",", skiprows=1, usecols=(1, 2, 3)
        ).T
        labels = surgeries[file.stem].labels
        assert (labels["phase"][seconds] == phases).all() and (
            labels["step"][seconds] == steps
        ).all()
        assert (labels["phase"][: seconds[0]] == -1).all()
    for track, names in source.classes.items():
        rows = (root / "tables" / f"{track}.csv").read_text().splitlines()[1:]
        assert list(names) == [row.split(", ")[1].strip() for row in rows][: len(names)]


@pytest.mark.parametrize(
    ("key", "dataset", "name"),
    [
        ("grasp", "grasp", None),
        ("cholectrack20_official", "cholectrack20", "official"),
        ("cholectrack20_sfpbench", "cholectrack20", None),
        ("multibypass140_bern_fold0", "multibypass140", "bern_fold0"),
        ("multibypass140_strasbourg_fold0", "multibypass140", "strasbourg_fold0"),
    ],
)
def test_the_splits_are_the_published_ones(real_data, key, dataset, name):
    expected = json.loads((real_data / "splits.json").read_text())[key]
    assert resolve_split(source_class(dataset)(Path()), name, "published") == expected


def test_the_standard_split_lacks_the_doubtful_videos_and_the_shipped_chains_lose_none():
    track20, t50 = (source_class(name)(Path()) for name in ("cholectrack20", "cholect50"))
    standard, published = (resolve_split(track20, None, p) for p in ("standard", "published"))
    assert standard == {
        s: [v for v in ids if v not in ("VID30", "VID31")] for s, ids in published.items()
    }
    seen = {s: {t50.identity(None, v) for v in ids} for s, ids in resolve_split(t50, None).items()}
    scored = {s: {track20.identity(None, v) for v in ids} for s, ids in published.items()}
    assert seen["train"].isdisjoint(scored["val"] | scored["test"])
    assert seen["val"].isdisjoint(scored["test"]) and seen["train"] & scored["train"]


@pytest.mark.parametrize("mp4", [True, False])
@pytest.mark.parametrize("name", ["grasp", "multibypass140", "cholectrack20"])
def test_a_phantom_reads_back_as_its_script_and_passes_the_check(name, mp4):
    for video_id, surgery in read_dataset(name, phantom(name, mp4=mp4)).items():
        rng = np.random.default_rng([0, *video_id.encode()])
        script, known = FORMATS[name][0](rng, round(40 * rng.uniform(0.8, 1.2))), surgery.labelled
        assert known.mean() > 0.5 and (surgery.labels["phase"] == script.phases)[known].all()
        assert script.steps is None or (surgery.labels["step"] == script.steps).all()
        assert open_pictures(surgery).duration == surgery.seconds
    report = check_dataset(name, "root")
    assert len(report.videos) == 6 and not report.problems
    assert [note for note in report.notes if not note.startswith("The split has")] == []


@pytest.mark.parametrize(("centre", "is_refused"), [("Bern", False), ("Stras", True)])
def test_berns_videos_may_end_early_and_a_renamed_one_is_noticed(centre, is_refused):
    root, video_id = phantom("multibypass140", seconds=100), f"{centre[0]}BP01"
    surgery = read_dataset("multibypass140", root)[video_id]
    (root / f"{centre}Bypass70" / "videos").mkdir()
    write_painted_video(surgery.video, even_times(2, surgery.seconds - 8))
    assert bool(check_dataset("multibypass140", root).problems) == is_refused


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_other_folds_come_from_pickles_and_only_from_plain_ones():
    source = open_source("multibypass140", phantom("multibypass140"))
    first, second = (resolve_split(source, {"name": f"fold{k}"}) for k in (0, 1))
    assert (second["val"], second["test"]) == (first["test"], first["val"]) and first["val"]
    file = next(Path("root/labels/bern").rglob("1fps_100_1.pickle"))
    file.write_bytes(pickle.dumps({"BBP01": [{"Phase_gt": np.int64(3), "all": np.ones(2)}]}))
    assert resolve_split(source, "bern_fold1")["train"] == ["BBP01"]
    for data in (pickle.dumps({"BBP01": Trap()}), pickle.dumps({"BBP01": []})[:-3]):
        file.write_bytes(data)
        with pytest.raises(UserError, match=r"1fps_100_1\.pickle: not a pickle of plain data"):
            resolve_split(source, "bern_fold1")
    assert not Path("ran").exists()


def test_grasps_missing_frame_is_reported_and_shifts_nothing():
    root = phantom("grasp")
    (root / "frames/CASE001/00011.jpg").unlink()
    assert check_dataset("grasp", root).notes[1:] == [
        "root/frames/CASE001: no frame for the labelled seconds 10. They are left out."
    ]
    for case, first in (("CASE001", 1), ("CASE002", 0)):
        frames = open_pictures(read_dataset("grasp", root)[case])
        assert [number for number, _ in frames.scan(np.array([0, 11]))] == [first, first + 11]


def test_grasps_30_fps_release_gives_the_same_labels_and_pictures_or_is_refused():
    root, rates = phantom("grasp"), {"CASE002": 45, "CASE041": 30, "CASE001": 44.96}
    before = read_dataset("grasp", root, ids=list(rates))
    pictures = {case: open_pictures(before[case]).at([0, 1, 20]) for case in rates}

    def renumber(document):
        for image in (i for i in document["images"] if i["video_name"] in rates):
            case, old = image["video_name"], root / "frames" / image["file_name"]
            number = round(rates[case] * (image["frame_num"] - before[case].first_image))
            image["file_name"] = f"{case}/{number:09d}.jpg"
            old.rename(root / "frames" / image["file_name"])
            (root / f"frames/{case}/{number + 15:09d}.jpg").touch()

    for file in (root / "annotations").iterdir():
        edit(file, renumber)
    for case, surgery in read_dataset("grasp", root, ids=["CASE002", "CASE041"]).items():
        assert np.array_equal(surgery.labels["step"], before[case].labels["step"])
        assert np.array_equal(open_pictures(surgery).at([0, 1, 20]), pictures[case])
    with pytest.raises(UserError, match=r"CASE001 are numbered 44, 45 apart.*1 fps release"):
        read_dataset("grasp", root, ids=["CASE001"])


def test_multibypass140s_videos_are_found_in_every_unpacked_zip():
    root = phantom("multibypass140")
    first, second = [v for v in read_dataset("multibypass140", root) if v[0] == "B"][:2]
    wrapped = root / "multibypass01_corrected/BernBypass70"
    videos = {first: wrapped / f"videos/{first}.mp4"}
    videos[second] = root / f"BernBypass70/videos/{second}.mp4"
    for video in videos.values():
        video.parent.mkdir(parents=True)
        video.write_bytes(b"new")
    (root / "BernBypass70/frames").rename(wrapped / "frames")
    for options in ({}, {"videos": root}):
        found = read_dataset("multibypass140", root, ids=list(videos), **options)
        assert {video_id: surgery.video for video_id, surgery in found.items()} == videos
        assert found[second].images == wrapped / "frames" / second
    inner = wrapped.parent / wrapped.parent.name
    inner.mkdir()
    wrapped.rename(inner / wrapped.name)
    assert read_dataset("multibypass140", root, ids=[first])[first].video.is_relative_to(inner)
    (root / f"BernBypass70/videos/{first}.mp4").write_bytes(b"older")
    with pytest.raises(UserError, match=f"{first}.mp4 differ"):
        read_dataset("multibypass140", root)


@pytest.mark.parametrize(
    ("video_id", "keys", "images"), [("VID30", 1066, 748), ("VID31", 3392, 4452), ("VID31", 9, 0)]
)
def test_cholectrack20s_mislabelled_videos_give_no_labels(video_id, keys, images):
    (folder := Path("root/Training", video_id)).mkdir(parents=True)
    records = {str(25 * second + 1): [{"phase": 1}] for second in range(keys)}
    (folder / f"{video_id}.json").write_text(json.dumps({"annotations": records}))
    for second in range(images):
        (folder / "Frames").mkdir(exist_ok=True)
        (folder / f"Frames/{25 * second + 1:06d}.png").touch()
    surgery = read_dataset("cholectrack20", "root")[video_id]
    assert not surgery.labelled.any() and f"None of {video_id}'s labels" in surgery.faults[0]


def test_cholectrack20s_flags_keys_and_empty_frames():
    Path("root/Testing/VID06").mkdir(parents=True)
    records = {
        "51": [{"phase": 1, "bleeding": False, "smoke": 0}, {"phase": 1, "smoke": True}],
        "76": [],
        "90": [{"phase": 5}],
        "126": [{"phase": 2, "occluded": 1}],
    }
    Path("root/Testing/VID06/vid06.json").write_text(json.dumps({"annotations": records}))
    surgery = read_dataset("cholectrack20", "root")["VID06"]
    assert surgery.labels["phase"].tolist() == [-1, -1, 1, -1, -1, 2]
    assert surgery.labels["event"][[2, 3, 5], :3].tolist() == [[0, 1, 0], [-1] * 3, [0, 0, 1]]
    assert not surgery.labels["event_first"][2].any()
    assert "the keys 90 are not 1, 26, 51" in surgery.faults[0]


def test_cholectrack20_labels_that_are_another_videos_are_reported_and_never_used():
    root = phantom("cholectrack20")
    for image in sorted((root / "Training/VID02/Frames").iterdir())[::2]:
        image.unlink()
    shutil.move(root / "Training/VID04/VID04.json", root / "Training/VID04/VID31.json")
    notes = " ".join(check_dataset("cholectrack20", root).notes)
    for video_id in ("VID02", "VID04"):
        assert f"None of {video_id}'s labels are used" in notes
        assert not read_dataset("cholectrack20", root)[video_id].labelled.any()


@pytest.mark.parametrize(
    ("name", "pattern", "change", "message"),
    [
        ("grasp", "*train.json", lambda d: d["annotations"][0].update(steps=21), "unknown step 21"),
        ("grasp", "*train.json", lambda d: d["images"].pop(), "has no image"),
        ("multibypass140", "BBP01*.json", lambda d: d["steps"][1].update(end=1e15), "step 2"),
        ("multibypass140", "BBP01*.json", lambda d: d["phases"][0].pop("start"), "phase 1"),
        (
            "cholectrack20",
            "VID01.json",
            lambda d: d["annotations"].update({"1": [{"smoke": 2}]}),
            "flag",
        ),
    ],
)
def test_a_faulty_file_is_named(name, pattern, change, message):
    edit(file := next(phantom(name).rglob(pattern)), change)
    with pytest.raises(UserError, match=f"{file.name}.*{message}"):
        read_dataset(name, "root")
