import json
from pathlib import Path

import numpy as np
import pytest

from mmsurg.cli import main
from mmsurg.sources.public.cholect50_classes import PHASES
from tests.helpers import even_times, write_painted_video

TRUTH, GUESS = np.repeat([0, 1], [30, 30]), np.repeat([0, 1], [25, 35])


def write(path, frames, labels, header="", separator="\t"):
    Path(path).parent.mkdir(exist_ok=True)
    rows = zip(frames, labels, strict=True)
    Path(path).write_text(header + "".join(f"{a}{separator}{b}\n" for a, b in rows))


@pytest.fixture
def score(capsys):
    def run(*options, dataset="cholec80", truth="truth", predictions="guess"):
        code = main(
            ["score", str(truth), str(predictions), "--dataset", dataset, "--json", *options]
        )
        captured = capsys.readouterr()
        return json.loads(captured.out) if code == 0 else captured.err

    write(
        "truth/video01-phase.txt", range(1500), np.take(PHASES, TRUTH.repeat(25)), "Frame\tPhase\n"
    )
    return run


def accuracies(scores):
    return [
        round(scores[p]["accuracy"]["mean"], 2) for p in ("strict", "relaxed", "relaxed_legacy")
    ]


def test_the_matlab_scripts_known_answers(score, real_data):
    folder = real_data / "cholec80"
    scores = score(truth=folder / "truth", predictions=folder / "predictions")
    known = {
        "accuracy": (88.078751, 9.62),
        "precision": (88.153740, 3.59),
        "recall": (87.992230, 5.72),
        "jaccard": (76.553517, 6.43),
    }
    for name, (mean, std) in known.items():
        assert scores["relaxed_legacy"][name]["mean"] == pytest.approx(mean, abs=1e-6)
        assert scores["relaxed_legacy"][name]["std"] == pytest.approx(std, abs=5e-3)
    assert scores["strict"]["accuracy"] == pytest.approx({"mean": 86.9414, "std": 9.4375}, abs=1e-4)


def test_ed_tcns_known_answers(score, real_data):
    arrays = np.load(real_data / "salads50" / "ed_tcn.npz")
    for key, ids in arrays.items():
        video, _, kind = key.rpartition("_")
        write(f"{kind}/{video}.txt", range(len(ids)), ids)
    scores = score("--background", "0", dataset="custom", truth="labels", predictions="predictions")
    segments = [scores["segments"][name]["mean"] for name in ("f1@10", "f1@25", "f1@50", "edit")]
    assert [*segments, scores["strict"]["accuracy"]["mean"]] == pytest.approx(
        [68.02, 63.89, 52.55, 59.85, 64.68], abs=6e-3
    )


def test_a_real_m2cai16_prediction_file_reads(score, real_data):
    lines = (real_data / "m2cai16" / "workflow_video_02_pred.txt").read_text().splitlines()
    Path("m2cai/test_dataset").mkdir(parents=True)
    Path("m2cai/test_dataset/workflow_video_02.txt").write_text("\n".join(lines[:1] + lines[1::25]))
    scores = score(dataset="m2cai16", truth="m2cai", predictions=real_data / "m2cai16")
    assert scores["strict"]["per_video"]["test_workflow_video_02"]["accuracy"] == 100


@pytest.mark.parametrize(
    ("name", "frames", "labels", "header"),
    [
        ("video01-phase.txt", range(0, 1500, 25), GUESS, ""),
        ("Video1_pred.csv", range(0, 1500, 25), np.take(PHASES, GUESS), "frame\tprediction\n"),
        ("video01.txt", range(1500), GUESS.repeat(25), "Frame\tPhase\n"),
        (
            "video01.txt",
            [f"{25 * t}\t{TRUTH[t]}" for t in range(60)],
            GUESS,
            "frame\tlabel\tpred\n",
        ),
        ("video01.txt", [f"{t}\t{25 * t}" for t in range(60)], GUESS, "\tframe\tpred\n"),
        ("video01.txt", range(1, 1500, 25), GUESS, ""),
        ("video01.txt", range(1475, -1, -25), GUESS[::-1], ""),
        ("video01.txt", range(60), GUESS, "second\tphase\n"),
        ("video01.txt", ["0\t25", "25\t60"], [0, 1], "start\tend\tphase\n"),
        ("video01.txt", range(0, 1550, 25), [*GUESS, 1, 1], ""),
    ],
)
def test_predictions_join_on_frame_number(score, name, frames, labels, header):
    write(f"guess/{name}", frames, labels, header)
    assert accuracies(score()) == [91.67, 100, 91.67]


def test_files_that_are_both_numbered_by_second_keep_a_window_of_ten_seconds(score):
    write("truth/video01-phase.txt", range(60), TRUTH)
    write("guess/video01-phase.txt", range(60), np.repeat([0, 1], [15, 45]))
    assert accuracies(score())[1] == accuracies(score("--fps", "1"))[1] == 91.67
    assert accuracies(score("--fps", "25"))[1] == 100


@pytest.mark.parametrize(
    ("frames", "labels", "message"),
    [
        (range(60), GUESS, "count rows or seconds, not frames"),
        (range(0, 1000, 25), GUESS[:40], "cut off"),
        (range(0, 3000, 50), GUESS, "another rate"),
        (range(250, 1500, 25), GUESS[10:], "10 labelled seconds have no prediction"),
        ([*range(0, 500, 25), *range(525, 1500, 25)], GUESS[1:], "line 21: 1 labelled"),
        (range(0, 1500, 50), GUESS[::2], "have no prediction"),
        (range(0, 1500, 25), GUESS + 6, "line 26: unknown label '7'"),
        (range(0, 1500, 25), ["Suturing"] * 60, "line 1: unknown label 'Suturing'"),
        ([0, *range(0, 1475, 25)], GUESS, "line 2: the same moment as line 1"),
        (range(0, 1500, 25), ["NoFrame"] * 60, "no labelled frame has a prediction"),
        (range(0, 1500, 25), [*GUESS[:9], -1, *GUESS[10:]], "line 10: 1 labelled"),
    ],
)
def test_predictions_that_do_not_fit_are_refused_with_the_cause(score, frames, labels, message):
    write("guess/video01-phase.txt", frames, labels)
    assert message in score()


def test_bare_labels_and_missing_videos_are_refused(score):
    write("guess/video01.txt", [""] * 1500, GUESS.repeat(25), separator="")
    assert "no frame numbers" in score()
    write("truth/video50-phase.txt", range(0, 1500, 25), TRUTH)
    assert "no predictions for video50" in score()
    write("guess/video50.txt", range(1, 1500, 25), GUESS)
    Path("split.json").write_text('{"test": [50]}')
    assert "no predicted frame is in the labels too" in score("--split", "split.json")


@pytest.mark.parametrize(
    ("dataset", "name", "first", "fps"),
    [("heichole", "Hei-Chole16_Annotation_Phase.csv", 0, 50), ("autolaparo", "label_01.txt", 1, 1)],
)
def test_each_dataset_is_scored_in_its_own_numbering(score, dataset, name, first, fps):
    write(f"own/{name}", np.arange(60 * fps) + first, TRUTH.repeat(fps) + first, separator=",")
    write(f"guess/{name}", np.arange(60) * fps + first, GUESS + first)
    scores = score(dataset=dataset, truth="own")
    assert scores["strict"]["per_phase"]["Preparation"]["recall"]["mean"] == pytest.approx(250 / 3)
    write(f"guess/{name}", np.arange(60) + 1 - first, GUESS + first)
    assert f"guess/{name}, line" in score(dataset=dataset, truth="own")


@pytest.mark.parametrize("truth", ["start,label\n0,A\n20,B", "start,end,label\n0,20,A\n20,60,B"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("start,end,label\n0,20,A\n20,30,B\n30,60,A", 50),
        ("start_frame,end_frame,label\n0,100,A\n100,150,B\n150,300,A", 50),
        ("".join(f"{n},{'B' if 100 <= n < 150 else 'A'}\n" for n in range(300)), 50),
        ("".join(f"{n},{'B' if 20 <= n < 30 else 'A'}\n" for n in range(60)), 50),
        ("".join(f"{n},A\n" for n in range(21)), "cut off"),
        ("".join(f"{n},A\n" for n in range(120)), "the predictions last 120 s"),
    ],
    ids=["spans", "frame spans", "frames", "seconds", "short", "2 fps"],
)
def test_your_own_files_are_read_beside_their_video(score, truth, text, expected):
    for name, contents in {
        "own/labels/a.csv": truth,
        "own/videos/a.mp4": "",
        "guess/a.csv": text,
    }.items():
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(contents)
    write_painted_video(Path("own/videos/a.mp4"), even_times(5, 60))
    found = score(dataset="custom", truth="own")
    assert (
        expected in found
        if isinstance(expected, str)
        else found["strict"]["accuracy"]["mean"] == expected
    )


def test_the_tables_name_every_phase_and_video(score, capsys):
    write("guess/video01.txt", range(0, 1500, 25), GUESS)
    assert (
        main(["score", "truth", "guess", "--dataset=cholec80", "--per-phase", "--per-video"]) == 0
    )
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "Preparation 100.00 83.33 83.33 90.91" in lines
    assert "video01 100.00 100.00 100.00 100.00 100.00" in lines
