"""`mmsurg convert`."""

import csv
import shlex
from itertools import batched
from pathlib import Path
from xml.etree import ElementTree

import pytest

from mmsurg.cli import main
from mmsurg.sources import open_source
from tests.sources.test_custom import names, put
from tests.sources.test_label_tables import table


def convert(*words):
    return main(["convert", *map(str, words), "--out", "out"])


def written(name):
    with Path("out", name).open(encoding="utf-8-sig", newline="") as file:
        return [*csv.reader(file)]


def test_a_sheet_becomes_a_file_for_each_video_with_its_patients_and_subsets(capsys):
    rows = "Fall;Person;Gruppe;von;bis;Schritt;ml/"
    rows += "a.mp4;7;train;0;1,5;=x;3/;;;1,5;2;é;4/b;7;test;0;1;é;5"
    roles = "video=Fall", "patient=person", "start=von", "end=5", "label=Schritt", "ignore=ml"
    options = [word for role in roles for word in ("--column", role)]
    assert convert(table(rows, "all.csv"), *options, "--unit", "min") == 0
    assert written("a.csv") == [["start", "end", "schritt"], ["0", "90", "'=x"], ["90", "120", "é"]]
    assert written("patients.csv") == [["video", "patient"], ["a", "7"], ["b", "7"]]
    assert written("split.csv") == [["video", "split"], ["a", "train"], ["b", "test"]]
    printed = capsys.readouterr().out
    for reading in ("'Fall' is the video", "'bis' is the end, in minutes", "'ml' is not read"):
        assert reading in printed
    Path("root/all.csv").unlink()
    Path("out").rename("root/labels")
    source = open_source("custom", "root")
    assert names("a", "schritt") == ["=x"] * 90 + ["é"] * 30
    assert source.patient_of("a") == source.patient_of("b")


def test_a_row_for_each_frame_needs_the_rate_and_becomes_runs(capsys):
    file = table("".join(f"{n},{'AB'[n > 30]}/" for n in range(1, 51)), "it's 1.txt")
    assert convert(file) == 1 and not Path("out").exists()
    assert main(shlex.split(capsys.readouterr().err.splitlines()[-1])[1:]) == 0
    assert written("it's 1.csv")[1:] == [["0", "1.2", "A"], ["1.2", "2", "B"]]


@pytest.mark.parametrize("title", ["CVS score", "stop", "notes", "patient"])
def test_a_track_of_any_name_reads_back(title):
    file = table(f"from,to,phase,{title}/0,2,A,-2/2,3,A,40", "case1.csv")
    assert convert(file, "--column", f"label={title}") == 0
    Path("out/case1.csv").replace(file)
    assert names(track=title.lower().replace(" ", "_")) == ["-2", "-2", "40"]


def test_a_label_that_seems_to_end_a_phase_is_a_class_only_if_the_user_says_so(capsys):
    assert convert(table("start,event/0,Clamp start/9,Clamp end/20,-", "a.csv")) == 1
    assert main(shlex.split(capsys.readouterr().err.splitlines()[-1])[1:]) == 0
    Path("out/a.csv").replace("root/a.csv")
    assert names("a")[:20] == ["Clamp start"] * 9 + ["Clamp end"] * 11


def test_nothing_is_overwritten_or_half_written(capsys):
    first, second = table("0,1,A", "a.csv"), table("0,1,B", "b.csv")
    assert convert(second) == convert(second) == 0
    Path("out/b.csv").write_text("corrected")
    assert convert(first, second) == 1 and "would overwrite out/b.csv" in capsys.readouterr().err
    assert main(["convert", str(first), "--out", "root"]) == 1
    assert [file.name for file in Path("out").iterdir()] == ["b.csv"]
    assert (first.read_text(), Path("out/b.csv").read_text()) == ("0,1,A", "corrected")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--column", "ignore=Dauer"], "no input has 'Dauer'"),
        (["--column", "finish=end"], "write ROLE=TITLE"),
        (["--column", "end=1", "--column", "start=1"], "two roles"),
        (["--unit", "days"], "--unit days: use one of"),
        (["--fps", "0"], "--fps must be"),
        (["missing.csv"], "missing.csv: no such file"),
        (["root/other/a.txt"], "would both be written to out/a.csv"),
        (["root/other/labels.csv"], "cannot be named after the video '..'"),
    ],
)
def test_a_mistake_is_named(capsys, words, message):
    table("0,1,B", "other/a.txt")
    table("video,start,label/..,0,A", "other/labels.csv")
    assert convert(table("0,1,A", "a.csv"), *words) == 1
    assert message in capsys.readouterr().err and not Path("out").exists()


def test_a_folder_keeps_its_track_folders_and_names_what_it_leaves(capsys):
    table("0,1,A", "labels/a.txt")
    table("0,2,Hook/1,2,Bag", "labels/tool/a.txt")
    put("labels/plan.pdf", "")
    assert convert("root/labels") == 0 and "root/labels/plan.pdf" in capsys.readouterr().out
    assert written("tool/a.csv") == [
        ["start", "end", "tool"],
        ["0", "2", "Hook"],
        ["1", "2", "Bag"],
    ]


def test_the_patients_of_a_folder_go_with_its_labels():
    table("video,patient,start,end,label/a,7,0,1,A/b,7,0,1,A", "labels/all.csv")
    table("video,patient/a,X/b,X", "labels/patients.csv")
    assert convert("root/labels") == 0
    assert written("patients.csv")[1:] == [["a", "X"], ["b", "X"]]
    assert written("patients_in_labels.csv")[1:] == [["a", "7"], ["b", "7"]]


def test_a_folders_other_files_are_known_by_the_same_names_as_in_a_dataset():
    table("0,1,A", "labels/a.csv")
    for name in ("class_names.txt", "README.txt", "CHANGELOG.txt", "split_order.json"):
        put(f"labels/{name}", "B\nA\n")
    assert convert("root/labels") == 0
    assert {file.name for file in Path("out").iterdir()} == {"a.csv", "class_names.txt"}


def test_every_real_file_converts_with_its_own_values(real_data):
    folder = real_data / "label_formats"
    for number, file in enumerate(sorted(folder.rglob("*"))):
        if file.is_file() and file.name != "LICENSE":
            rate = ["--fps", "15"] if "mstcn" in file.parts else []
            assert main(["convert", str(file), "--out", f"each/{number}", *rate]) == 0
    assert convert(folder / "anvil", folder / "elan", folder / "cataract101") == 0
    assert convert(folder / "boris/test_export_aggregated_events_test_full_1.tsv") == 0
    assert convert(folder / "mstcn", "--fps", 15) == 0

    def spans(name):
        rows = written(name)[1:]
        return sorted((float(r[0]), float(r[1]), cell) for r in rows for cell in r[2:] if cell)

    for file in folder.glob("anvil/*.anvil"):
        elements = ElementTree.parse(file).iter("el")
        own = [(float(e.get("start")), float(e.get("end")), e[0].text.strip()) for e in elements]
        assert spans(f"{file.stem}.csv") == [(round(a, 6), round(b, 6), c) for a, b, c in own]
    for file in folder.glob("mstcn/S1*.txt"):
        runs = spans(f"{file.stem}.csv")
        frames = [c for a, b, c in runs for _ in range(round(15 * a), round(15 * b))]
        assert frames == file.read_text().split()
    rows = [line.split("\t") for line in (folder / "elan/test.txt").read_text().splitlines()[1:]]
    own = [(float(r[0][6:]), float(r[1][6:]), cell) for r in rows for cell in r[2:] if cell]
    assert spans("test.csv") == sorted(own)
    rows = [line.split(";") for line in (folder / "cataract101/annotations.csv").open()][1:]
    listed = (folder / "cataract101/phases.csv").read_text().splitlines()
    phases = dict(line.strip().split(";") for line in listed)
    for video_id in {row[0] for row in rows}:
        own = [(int(row[1]) / 25, phases[row[2].strip()]) for row in rows if row[0] == video_id]
        assert [(start, name) for start, _, name in spans(f"case_{video_id}.csv")] == own
    for suffix in ("csv", "xlsx"):
        file = folder / f"boris/test_export_events_tabular.{suffix}"
        assert main(["convert", str(file), "--out", f"out/{suffix}"]) == 0
        with file.with_suffix(".csv").open() as lines:
            events = [row for row in csv.reader(lines) if row[-1] in ("START", "STOP")]
        own = [(float(a[0]), float(b[0]), a[5]) for a, b in batched(events, 2, strict=True)]
        assert spans(f"{suffix}/{file.stem}.csv") == own
    for file in folder.glob("mstcn/results/*"):
        assert main(["convert", str(file), "--out", "out/results", "--fps", "15"]) == 0
        runs = spans(f"results/{file.name}.csv")
        frames = [c for a, b, c in runs for _ in range(round(15 * a), round(15 * b))]
        assert frames == file.read_text().splitlines()[1].split()
    with (folder / "boris/test_export_aggregated_events_test_full_1.tsv").open() as file:
        states = [r for r in csv.DictReader(file, delimiter="\t") if r["Behavior type"] == "STATE"]
    own = {(float(row["Start (s)"]), float(row["Stop (s)"]), row["Behavior"]) for row in states}
    assert own <= {*spans("test_export_aggregated_events_test_full_1.csv")}
