import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmsurg import UserError
from mmsurg.cli import main
from mmsurg.evaluation import score_folders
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
        ("video01.txt", range(25, 1525, 25), GUESS, ""),
        ("video01.txt", range(1, 61), GUESS, "second\tphase\n"),
        ("video01.txt", np.arange(300) / 5, GUESS.repeat(5), "time (s)\tphase\n"),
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
        (range(300), GUESS.repeat(5), "give --prediction-fps 5."),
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


def test_missing_videos_and_frames_between_the_labels_are_refused(score):
    write("guess/video01.txt", range(0, 1500, 25), GUESS)
    write("truth/video50-phase.txt", range(0, 1500, 25), TRUTH)
    assert "no predictions for video50" in score()
    write("guess/video50.txt", range(12, 1500, 25), GUESS)
    Path("split.json").write_text('{"test": [50]}')
    assert "no predicted frame is in the labels too" in score("--split", "split.json")
    write("guess/video50.txt", range(1, 1500, 25), GUESS)
    assert accuracies(score("--split", "split.json")) == [91.67, 100, 91.67]


def test_bare_labels_may_be_one_a_second(score):
    write("guess/video01.txt", [""] * 60, GUESS, separator="")
    assert accuracies(scores := score()) == [91.67, 100, 91.67]
    assert "read as 1 a second" in scores["notes"][0]


def test_relaxed_scores_need_a_known_rate(score):
    def both(rate, seconds):
        """The change comes 20 s late, of which 10 s are forgiven."""
        for folder, change in (("truth", seconds // 2), ("guess", seconds // 2 + 20)):
            frames = np.arange(rate * seconds)
            write(f"{folder}/video01-phase.txt", frames, 1 * (frames >= rate * change))

    both(5, 160)
    assert "relaxed" not in (scores := score()) and "Give it with --fps" in scores["notes"][0]
    assert scores["strict"]["accuracy"]["mean"] == 87.5
    assert accuracies(score("--fps", "5"))[:2] == [87.5, 93.75]
    both(25, 800)
    assert accuracies(scores := score())[:2] == [97.5, 98.75] and not scores["notes"]


@pytest.mark.parametrize("option", ["--fps", "--prediction-fps"])
def test_predictions_may_have_a_rate_of_their_own(score, option):
    write("guess/video01.txt", range(300), GUESS.repeat(5))
    assert accuracies(scores := score(option, "5")) == [91.67, 100, 91.67]
    assert ("predictions alone" in str(scores["notes"])) == (option == "--fps")


def test_seconds_that_start_at_1_and_end_with_the_labels_need_an_option(score):
    write("guess/video01.txt", range(1, 60), GUESS[1:], "second\tphase\n")
    assert "--first-number 1 if" in score()
    assert accuracies(score("--first-number", "0"))[0] == round(100 * 54 / 59, 2)
    assert accuracies(score("--first-number", "1"))[0] == round(100 * 53 / 59, 2)


def test_your_own_labels_may_count_seconds_from_1(score):
    write("own/a.csv", range(1, 61), TRUTH, "second\tphase\n")
    write("guess/a.csv", range(60), TRUTH, "second\tphase\n")
    scores = score(dataset="custom", truth="own")
    assert scores["strict"]["accuracy"]["mean"] == 100 and "from 1" in scores["notes"][0]


@given(
    lengths=st.lists(st.integers(4, 30), min_size=2, max_size=4),
    labels=st.sampled_from(["spans", "seconds", "frames", "frames, one a second"]),
    rate=st.sampled_from([1, 2, 5, 25, 30]),
    first=st.sampled_from([0, 1]),
    form=st.sampled_from(["frame", "second", "no header", "bare"]),
    is_told=st.booleans(),
)
def test_perfect_predictions_in_any_numbering_score_100_or_are_refused(
    lengths, labels, rate, first, form, is_told
):
    ids, ends = np.arange(len(lengths)).repeat(lengths), np.cumsum(lengths)
    times = {"spans": [f"{a}\t{b}" for a, b in zip(ends - lengths, ends, strict=True)]}
    dataset, file = "cholec80" if "frames" in labels else "custom", "truth/video01.txt"
    if labels == "spans":
        write(file, times["spans"], range(len(lengths)), "start\tend\tphase\n")
    elif labels == "seconds":
        write(file, range(len(ids)), ids, "second\tphase\n")
    else:
        frames = np.arange(0, 25 * len(ids), 1 if labels == "frames" else 25)
        write(file, frames, ids[frames // 25])
    rate = 1 if form == "second" else rate
    guess, header = ids.repeat(rate), f"{form}\tprediction\n" * (form in ("frame", "second"))
    if form == "bare":
        write("guess/video01.txt", [""] * len(guess), guess, separator="")
    else:
        write("guess/video01.txt", np.arange(len(guess)) + first, guess, header)
    options = {"prediction_fps": rate} if is_told and form != "second" else {}
    try:
        scores = score_folders("truth", "guess", dataset, **options)
    except UserError as error:
        assert not is_told and "fps" in str(error)
    else:
        assert scores["strict"]["accuracy"]["mean"] == 100


def test_label_files_are_never_scored_as_predictions(score):
    write("truth/video02-phase.txt", range(0, 1500, 25), TRUTH)
    write("truth/video01_pred.txt", range(0, 1500, 25), GUESS)
    for folder in ("truth", shutil.copytree("truth", "copy")):
        assert "no predictions for video02" in score(predictions=folder)
    write("truth/video02_pred.txt", range(0, 1500, 25), GUESS)
    assert accuracies(score(predictions="truth"))[0] == 91.67


def test_one_file_may_hold_labels_and_predictions(score):
    rows = [f"{t}\t{TRUTH[t]}" for t in range(60)]
    write("own/a.csv", rows, GUESS, "second\tlabel\tprediction\n")
    scores = score(dataset="custom", truth="own", predictions="own")
    assert scores["strict"]["accuracy"]["mean"] == pytest.approx(100 * 55 / 60)


def test_every_other_file_is_named(score):
    for name in ("video01.txt", "video02.txt", "video77.txt"):
        write(f"guess/{name}", range(0, 1500, 25), GUESS)
    write("truth/video02-phase.txt", range(0, 1500, 25), TRUTH)
    write("guess/epoch_3/video01.txt", range(0, 1500, 25), GUESS)
    for name in ("video01.npy", "empty.csv", "scores.json"):
        Path("guess", name).touch()
    Path("split.json").write_text('{"test": [1]}')
    notes = " ".join(score("--split", "split.json")["notes"])
    assert all(name in notes for name in ("video02", "video77", "epoch_3", "01.npy", "empty.csv"))
    assert "scores.json" not in notes


@pytest.mark.parametrize("start", ["### Frame level recognition: ###\r\n", ""])
def test_mstcns_results_and_bare_labels_are_scored_row_by_row(score, start):
    truth, guess = (np.take(["cut", "sew"], ids) for ids in (TRUTH, GUESS))
    write("groundTruth/op.1.txt", [""] * 60, truth, separator="")
    (file := Path("guess/op.1" if start else "guess/op.1.txt")).parent.mkdir()
    file.write_text(start + (" " if start else "\n").join(guess))
    scores = score(dataset="custom", truth="groundTruth")
    assert scores["strict"]["accuracy"]["mean"] == pytest.approx(100 * 55 / 60)
    file.write_text(start + (" " if start else "\n").join(guess[:50]))
    assert "there are 50 labels" in score(dataset="custom", truth="groundTruth")


def test_mstcns_real_results(score, real_data):
    folder = real_data / "label_formats" / "mstcn"
    # The mapping.txt there is another dataset's.
    Path("groundTruth").mkdir()
    for file in folder.glob("S1_*.txt"):
        shutil.copyfile(file, Path("groundTruth", file.name))
    scores = score(dataset="custom", truth="groundTruth", predictions=folder / "results")
    assert len(scores["strict"]["per_video"]) == 3
    for video, found in scores["strict"]["per_video"].items():
        truth = (folder / f"{video}.txt").read_text().split()
        guess = (folder / "results" / video).read_text().splitlines()[1].split()
        assert found["accuracy"] == pytest.approx(100 * np.mean(np.array(truth) == np.array(guess)))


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
    renumbered = score("--prediction-fps", "1", dataset=dataset, truth="own")
    assert renumbered["strict"] == scores["strict"]
    assert f"numbered from {1 - first}" in renumbered["notes"][0]


@pytest.mark.parametrize("truth", ["start,label\n0,A\n20,B", "start,end,label\n0,20,A\n20,60,B"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("start,end,label\n0,20,A\n20,30,B\n30,60,A", 50),
        ("start_frame,end_frame,label\n0,100,A\n100,150,B\n150,300,A", 50),
        ("".join(f"{n},{'B' if 100 <= n < 150 else 'A'}\n" for n in range(300)), 50),
        ("".join(f"{n},{'B' if 20 <= n < 30 else 'A'}\n" for n in range(60)), 50),
        ("start,end,label\n0,20000,A\n20000,30000,B\n30000,60000,A", 50),
        ("start_frame,end_frame,label\n1,100,A\n101,150,B\n151,300,A", 50),
        ("".join(f"{n},A\n" for n in range(21)), "cut off"),
        ("".join(f"{n},A\n" for n in range(120)), "the predictions last 120 s"),
    ],
    ids=["spans", "frame spans", "frames", "seconds", "ms", "from 1", "short", "2 fps"],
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
    assert "+- is the std over videos for accuracy, and over phases for the other scores." in lines
    assert "strict, by phase (+- is the std over videos)" in lines
    assert "Preparation 100.00 83.33 83.33 90.91" in lines
    assert "video01 100.00 100.00 100.00 100.00 100.00" in lines


def test_frames_that_numpy_saved_with_decimals_are_frames(score):
    Path("guess").mkdir()
    np.savetxt("guess/video01.txt", np.c_[np.arange(0, 1500, 25), GUESS])
    assert accuracies(score())[:2] == [91.67, 100]


def test_your_own_frames_may_be_predicted_in_steps_without_a_rate(score):
    write("own/case.txt", range(1500), TRUTH.repeat(25))
    write("guess/case.txt", range(0, 1500, 25), GUESS)
    scores = score(dataset="custom", truth="own")
    assert scores["strict"]["accuracy"]["mean"] == pytest.approx(100 * 55 / 60)


def test_predictions_that_outlast_the_labels_are_noted(score):
    write("own/case.csv", ["0,30", "30,50"], "ab", "start,end,phase\n", ",")
    write("guess/case.txt", range(60), np.take(["a", "b"], GUESS), "second\tphase\n")
    scores = score(dataset="custom", truth="own")
    assert scores["strict"]["accuracy"]["mean"] == 90
    assert "go on after the labels end" in scores["notes"][0]


def test_frames_that_outlast_starts_and_ends_need_their_rate():
    write("own/case.csv", ["0,750", "750,1500"], "ab", "start_frame,end_frame,phase\n", ",")
    write("guess/case.txt", range(1800), np.repeat(["a", "b"], 900))
    with pytest.raises(UserError, match="--prediction-fps"):
        score_folders("own", "guess", dataset="custom")
    scores = score_folders("own", "guess", dataset="custom", fps=25, prediction_fps=30)
    assert scores["strict"]["accuracy"]["mean"] == 100


@pytest.mark.parametrize("seconds", [[*range(60)], [*range(20), *range(40, 60)]])
def test_a_gap_in_your_own_video_is_not_scored(score, seconds):
    Path("own/videos").mkdir(parents=True)
    write_painted_video(Path("own/videos/case.mp4"), [*range(20), *range(40, 60)])
    write("own/labels/case.csv", ["0,30", "30,60"], "ab", "start,end,phase\n", ",")
    write("guess/case.txt", seconds, np.take(["a", "b"], GUESS[seconds]), "second\tphase\n")
    scores = score(dataset="custom", truth="own")
    assert scores["strict"]["accuracy"]["mean"] == 100
    assert scores["notes"] == ["Seconds in which the video has no frame are not scored."]


def test_an_empty_column_of_predictions_is_named(score):
    write("guess/video01.txt", range(0, 1500, 25), [""] * 60, "Frame\tPhase\n")
    assert "no row has a label" in score()
