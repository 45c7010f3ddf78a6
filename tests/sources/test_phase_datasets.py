import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from mmsurg import UserError
from mmsurg.phantom import write_phantom
from mmsurg.phantom.writer import FORMATS
from mmsurg.sources import open_pictures, read_dataset, resolve_split, source_class
from mmsurg.sources.check import check_dataset
from mmsurg.sources.public.cholect50_classes import PHASES
from tests.helpers import even_times, read_paint, write_painted_video

LABELS = np.repeat([0, 1, 0, 3], [2, 3, 1, 2])


def write(path, rows, separator="\t"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))


def named(labels):
    return [("Frame", "Phase"), *enumerate(np.take(PHASES, labels))]


@pytest.mark.parametrize("mp4", [True, False])
@pytest.mark.parametrize("name", ["cholec80", "m2cai16", "heichole", "autolaparo", "custom"])
def test_a_phantom_reads_back_as_its_script_and_passes_the_check(name, mp4):
    write_phantom(name, "root", videos=4, seconds=20, height=16, mp4=mp4)
    for video_id, surgery in read_dataset(name, "root").items():
        rng = np.random.default_rng([0, *video_id.encode()])
        phases = FORMATS[name][0](rng, round(20 * rng.uniform(0.8, 1.2))).phases
        assert surgery.labels["phase"][: len(phases)].tolist() == phases.tolist()
        assert surgery.seconds == len(phases) + (name == "cholec80")
    report = check_dataset(name, "root", split="split.json")
    assert len(report.videos) == 4 and not report.problems


@pytest.mark.parametrize(
    ("name", "label_file", "video", "fps", "video_id"),
    [
        ("cholec80", "phase_annotations/video07-phase.txt", "videos/video07.mp4", 25, "video07"),
        (
            "cholec80",
            "Cholec80/Phase_Annotations/VIDEO07-phase.TXT",
            "Cholec80/videos/video07.MP4",
            25,
            "video07",
        ),
        (
            "heichole",
            "Annotations/Phase/Hei-Chole2_Annotation_Phase.csv",
            "Videos/Full/Hei-Chole2.mp4",
            25,
            "Hei-Chole2",
        ),
        (
            "heichole",
            "annotations/phase/heichole17_annotation_phase.csv",
            "videos/full/HD/HeiChole17.mp4",
            50,
            "Hei-Chole17",
        ),
        (
            "cholec80",
            "labels_zip/phase_annotations/video07-phase.txt",
            "videos_zip/videos/video07.mp4",
            25,
            "video07",
        ),
    ],
)
def test_second_t_has_the_label_and_picture_of_one_frame(name, label_file, video, fps, video_id):
    # Only the frame that starts each second has the right label.
    native = np.where(np.arange(8 * fps) % fps, 6, LABELS.repeat(fps))
    write(f"root/{label_file}", named(native) if name == "cholec80" else enumerate(native), ",")
    write(Path(f"root/{label_file}").parent / "Raw_annotations" / Path(label_file).name, [(0, 0)])
    Path(f"root/{video}").parent.mkdir(parents=True)
    write_painted_video(Path("a.mp4"), even_times(fps, 8)).rename(f"root/{video}")
    (surgery,) = read_dataset(name, "root").values()
    assert (surgery.id, surgery.labels["phase"].tolist()) == (video_id, LABELS.tolist())
    assert read_paint(open_pictures(surgery).at([0, 3, 7])).tolist() == [0, 3 * fps, 7 * fps]


@pytest.mark.parametrize(("folder", "videos"), [("root/Videos/Full", None), ("disk", "disk")])
def test_heichole_takes_an_hd_video_only_if_there_is_no_smaller_one(folder, videos):
    write("root/Annotations/Phase/Hei-Chole2_Annotation_Phase.csv", enumerate(LABELS), ",")
    for video in (Path(folder, "HD/Hei-Chole2.mp4"), Path(folder, "Hei-Chole2.mp4")):
        write(video, [])
        found = read_dataset("heichole", "root", videos=videos)["Hei-Chole2"].video
        assert found.resolve() == video.resolve()


def test_no_other_dataset_looks_in_an_hd_folder():
    write("root/phase_annotations/video07-phase.txt", named(LABELS))
    write("disk/HD/video07.mp4", [])
    assert not read_dataset("cholec80", "root", videos="disk")["video07"].video.exists()


def test_cholec80s_frames_release_starts_at_image_1(phase_phantom):
    surgery = read_dataset("cholec80", phase_phantom)["video01"]
    frames = open_pictures(surgery)
    assert next(frames.scan(np.array([0.0])))[0] == 1
    assert frames.duration == surgery.seconds - 1
    assert surgery.labels["tool"].shape == (surgery.seconds, 7)


def test_cholec80s_real_tool_file(real_data):
    lengths = dict(csv.reader((real_data / "cholec80" / "video_lengths.csv").open()))
    write("root/phase_annotations/video80-phase.txt", named([0] * int(lengths["video80"])))
    Path("root/tool_annotations").mkdir()
    file = shutil.copy(real_data / "cholec80" / "video80-tool.txt", "root/tool_annotations")
    expected = np.loadtxt(file, int, skiprows=1)[:, 1:]
    tools = read_dataset("cholec80", "root")["video80"].labels["tool"]
    assert (tools[: len(expected)] == expected).all() and (tools[len(expected) :] == -1).all()


def test_cholec80_as_shipped_equals_a_third_partys_labels_for_each_second(real_data):
    expected = np.load(real_data / "cholec80" / "per_second.npz")
    surgeries = read_dataset("cholec80", real_data / "cholec80" / "as_shipped")
    assert list(surgeries) == ["video01", "video04"]
    for video_id, surgery in surgeries.items():
        # The phase file's last row starts one more second, which has no image and no tool row.
        assert np.array_equal(surgery.labels["phase"][:-1], expected[f"{video_id}/phase"])
        assert np.array_equal(surgery.labels["tool"][:-1], expected[f"{video_id}/tools"])
        assert (surgery.labels["tool"][-1] == -1).all()


def test_m2cai16s_older_download_repeats_numbers():
    for folder, phase in (("train_dataset", 0), ("test_dataset", 1)):
        write(f"root/{folder}/workflow_video_02.txt", named([phase] * 50))
        write(f"root/{folder}/workflow_video_02_pred.txt", named([5] * 50))
        write(f"root/{folder}/workflow_video_02_timestamp.txt", [("00:00:00.00", "Preparation")])
        Path(f"root/{folder}/workflow_video_02.mp4").touch()
    found = {
        k: (s.labels["phase"].tolist(), s.video) for k, s in read_dataset("m2cai16", "root").items()
    }
    assert found == {
        "workflow_video_02": ([1, 1], Path("root/train_dataset/workflow_video_02.mp4")),
        "test_workflow_video_02": ([2, 2], Path("root/test_dataset/workflow_video_02.mp4")),
    }


def test_autolaparo_counts_frames_and_phases_from_1():
    write("root/labels/label_03.txt", [("Frame", "Phase"), *enumerate(LABELS + 1, 1)])
    assert read_dataset("autolaparo", "root")["03"].labels["phase"].tolist() == LABELS.tolist()
    write("root/labels/label_03.txt", [("Frame", "Phase"), *enumerate(LABELS, 1)])
    with pytest.raises(UserError, match=r"label_03\.txt, line 2: unknown label '0'"):
        read_dataset("autolaparo", "root")


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("cholec80", [40, 8, 32]),
        ("m2cai16", [27, 4, 10]),
        ("heichole", [16, 2, 6]),
        ("autolaparo", [10, 4, 7]),
    ],
)
def test_the_default_splits_have_the_papers_sizes(name, sizes):
    source = source_class(name)(Path())
    split = resolve_split(source, None)
    assert [len(ids) for ids in split.values()] == sizes
    if name == "heichole":
        assert all({*map(source.frame_rate, ids)} == {25, 50} for ids in split.values())


def test_one_operation_has_one_digest_in_cholec80_and_cholect50(phase_phantom):
    write("a/phase_annotations/video01-phase.txt", named([0] * 50))
    write("b/labels/VID01.json", [['{"annotations": {"0": []}}']])
    real = read_dataset("cholec80", "a")["video01"].digest
    assert real == read_dataset("cholect50", "b")["VID01"].digest
    assert real != read_dataset("cholec80", phase_phantom)["video01"].digest
