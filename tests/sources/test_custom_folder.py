"""Every file of a custom dataset is used, is known to hold no labels, or stops the run."""

import json
import sys
from pathlib import Path

import pytest

from mmsurg import UserError
from mmsurg.phantom import write_phantom
from mmsurg.sources import open_source, read_dataset, resolve_split
from mmsurg.sources.check import check_dataset
from tests.helpers import even_times, write_painted_video

VIDEOS = [f"op{number}" for number in range(6)]
PATIENTS = dict(zip(VIDEOS, "AABCDE", strict=True))
SPLIT = {"train": ["op0", "op1", "op2"], "val": ["op3"], "test": ["op4"]}
SUBSETS = {video: subset for subset, ids in SPLIT.items() for video in ids} | {"op5": "excluded"}


def put(files):
    for name, text in files.items():
        if text is not None:
            Path("root", name).parent.mkdir(parents=True, exist_ok=True)
            Path("root", name).write_text(text)


def table(header, *columns, videos=VIDEOS):
    return header + "".join(f"\n{','.join([v, *(c[v] for c in columns)])}" for v in videos)


def sheet(title="", *columns, videos=VIDEOS):
    """Two phases for each video, and a further column under `title`."""
    rows = (
        ",".join([video, *(column[video] for column in columns), span])
        for video in videos
        for span in ("0,2,Access", "2,4,Closure")
    )
    return "\n".join([",".join(filter(None, ["video", title, "start,end,phase"])), *rows])


def boris(variable):
    rows = "".join(f"\n{video}.mp4,{PATIENTS[video]},,Access,0,2" for video in VIDEOS)
    return f"Media file,{variable},Subject,Behavior,Start (s),Stop (s){rows}"


def source():
    return open_source("custom", "root")


def file_for_each(title, column):
    return {
        f"labels/{v}.csv": f"start,end,phase,{title}\n0,2,a,{column[v]}\n2,4,b,{column[v]}"
        for v in VIDEOS
    }


@pytest.mark.parametrize(
    "files",
    [
        {"patient.csv": table("video,patient", PATIENTS)},
        {"labels/patients.csv": table("video,patient", PATIENTS)},
        {"labels/cases.txt": table("video,patient", PATIENTS)},
        {"videos/index.csv": table("File name,MRN", PATIENTS)},
        {"patients.csv": table("video,Versichertennummer", PATIENTS)},
        {"Patientenliste.csv": table("video,Nummer", PATIENTS)},
        {"split.csv": table("video,patient,split", PATIENTS, SUBSETS)},
        {
            "bern.csv": table("video,patient", PATIENTS, videos=VIDEOS[1:]),
            "basel.csv": table("video,patient", PATIENTS, videos=VIDEOS[:1]),
        },
        {"labels/step/labels.csv": sheet("patient", PATIENTS)},
        {"labels/labels.csv": sheet("subject", PATIENTS)},
        {"cases.csv": table("video,Subject ID,sex", PATIENTS, dict.fromkeys(VIDEOS, "f"))},
        file_for_each("subject", PATIENTS) | {"labels/labels.csv": None},
        {"labels/labels.csv": boris("patient")},
    ],
)
def test_patients_are_found_under_any_name_and_in_any_place(files):
    put({"labels/labels.csv": sheet()} | files)
    assert sorted(source().videos_by_patient.values()) == [VIDEOS[:2], *([v] for v in VIDEOS[2:])]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"cases.csv": table("video,Kennung", PATIENTS)}, "cases.csv would not be read"),
        ({"patients.xls": ""}, "patients.xls would not be read"),
        ({"meta/who.csv": table("video,patient", PATIENTS)}, "meta would not be read"),
        ({"labels/step/old/a.csv": "0,2,a"}, "labels/step/old would not be read"),
        ({"more.csv": sheet("patient", PATIENTS)}, "more.csv would not be read"),
        ({"labels.csv": sheet()}, "label the same video"),
        ({"labels/who.json": json.dumps(PATIENTS)}, "who.json would not be read"),
        ({"patients.csv": table("video,Kennung,Alter", PATIENTS, PATIENTS)}, "is the patient"),
        (
            {
                "patients.csv": table("video,patient", PATIENTS),
                "patients.txt": table("video,patient", PATIENTS | {"op1": "Z"}),
            },
            r"patients.txt, line 3: op1 has another patient in .*patients.csv",
        ),
        ({"labels/labels.csv": boris("Kennung")}, "op0, op1 have the same 'kennung'"),
        ({"labels/op9.csv": "patient,start,end,phase\nA,0,2,Access"}, "no patient for op0"),
        ({"labels/labels.csv": sheet("Kennung", PATIENTS)}, "(?i)'kennung'"),
        (file_for_each("Kennung", PATIENTS) | {"labels/labels.csv": None}, "(?i)'kennung'"),
    ],
)
def test_what_could_name_patients_and_is_not_understood_stops_the_run(files, message):
    put({"labels/labels.csv": sheet()} | files)
    with pytest.raises(UserError, match=message):
        resolve_split(source(), {"train": "op0", "val": "op2", "test": "op1"})
        read_dataset("custom", "root")


def test_files_that_hold_no_labels_are_named_and_passed_over():
    others = ["README.txt", "protocol.pdf", "labels/LICENSE", "unused/old.csv", "i3d/op0.npy"]
    put({"labels.csv": sheet(), "labels/step/op0.csv": "0,1,a"} | dict.fromkeys(others, "x"))
    assert list(source().label_files) == VIDEOS and list(source().classes) == ["phase", "step"]
    assert "README.txt, i3d, labels/LICENSE, protocol.pdf, unused." in " ".join(source().notes())


@pytest.mark.parametrize(
    "files",
    [
        {"split.csv": table("video,split", SUBSETS)},
        {"labels/our_split.json": json.dumps(SPLIT | {"excluded": ["op5"]})},
        {"Aufteilung.csv": table("video,Gruppe", SUBSETS)},
        {"patients.csv": table("video,patient,set", PATIENTS, SUBSETS)},
        {"labels/labels.csv": sheet("split", SUBSETS)},
        {"labels/labels.csv": sheet("split", SUBSETS), "split.json": json.dumps(SPLIT)},
        file_for_each("split", SUBSETS) | {"labels/labels.csv": None},
        {f"{subset}.txt": "\n".join(["video", *ids]) for subset, ids in SPLIT.items()},
        {f"splits/{s}.split1.bundle": ".txt\n".join([*ids, ""]) for s, ids in SPLIT.items()},
        {f"labels/{s}/{v}.csv": "0,2,a" for s, ids in SPLIT.items() for v in ids}
        | {"labels/labels.csv": None},
        {f"{s}.csv": sheet(videos=ids) for s, ids in SPLIT.items()} | {"labels/labels.csv": None},
    ],
)
def test_a_split_that_the_user_supplied_is_the_default(files):
    put({"labels/labels.csv": sheet()} | files)
    assert resolve_split(source(), None) == resolve_split(source(), {"name": "default"}) == SPLIT
    assert list(source().classes) == ["phase"]


def test_of_two_splits_one_must_be_chosen_and_none_may_part_a_patient():
    put({"labels.csv": sheet("split", SUBSETS), "split.csv": "train,test\nop0,op1"})
    with pytest.raises(UserError, match=r"several splits that differ: split\.csv, labels"):
        resolve_split(source(), None)
    assert resolve_split(source(), "labels") == SPLIT
    assert "is not used" in " ".join(check_dataset("custom", "root", split="fold2").notes)
    put({"labels.csv": sheet("patient", PATIENTS)})
    with pytest.raises(UserError, match=r"split\.csv, line 2: the patient of op0 and op1"):
        resolve_split(source(), None)


def test_a_phantoms_split_is_the_users_only_once_it_is_edited():
    write_phantom("custom", "root", videos=4, seconds=20, height=16, mp4=False)
    assert not source().supplied_splits()
    put({"split.json": '{"train": ["case61"], "val": ["case80"]}'})
    assert resolve_split(source(), None)["train"] == ["case61"]


def test_checking_writes_nothing(monkeypatch):
    monkeypatch.setenv("MMSURG_CACHE", str(Path("cache").absolute()))
    put({"labels.csv": sheet(videos=VIDEOS[:1]), "videos/op0.mp4": ""})
    write_painted_video(Path("root/videos/op0.mp4"), even_times(5, 4))
    before = sorted(Path().rglob("*"))
    assert not check_dataset("custom", "root").problems
    put({"labels.csv": sheet()})
    assert check_dataset("custom", "root").problems and sorted(Path().rglob("*")) == before


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("0 Closure\n1 Access\n", "Access Closure"),
        ("id,name\n2,Access\n1,Closure\n", "2 1"),
        ("1. Closure\n2. Access\n", "2 closure"),
        ("Closure\t10\nAccess\t20\n", "20 10"),
        ("Phase\nClosure\nAccess\n", "1 0"),
    ],
)
def test_a_class_list_may_be_numbered(text, labels):
    put(
        {
            "classes.txt": text,
            "labels/a.csv": "start,end,phase\n0,1,{}\n1,2,{}".format(*labels.split()),
        }
    )
    assert source().classes == {"phase": ["Closure", "Access"]}
    assert source().read("a").labels["phase"].tolist() == [1, 0]


def test_a_number_may_be_part_of_a_name_and_an_unlisted_id_is_refused():
    put({"classes.txt": "1 Access\n2 Closure", "labels/a.csv": "0,1,2 Closure"})
    assert source().classes == {"phase": ["1 Access", "2 Closure"]}
    put({"labels/a.csv": "start,end,phase\n0,1,0"})
    with pytest.raises(UserError, match="line 2: unknown label '0'"):
        source().read("a")
    put({"classes.txt": "Step 1\nStep 2"})
    assert source().classes == {"phase": ["Step 1", "Step 2"]}


@pytest.mark.parametrize(
    ("videos", "is_refused"),
    [
        ([("Insufflation", "Desufflation")], False),
        ([("Balloon inflation", "Balloon deflation", "Intubation", "Extubation")], False),
        ([("Suturing of artery", "Suturing of artery L", "Port II in", "Port III in")], False),
        ([("Anastomosis GJ", "Anastomosis JJ", "Clamping artery", "Unclamping artery")], False),
        ([("Gastrotomy", "Gastrostomy"), ("Gastrotomy", "Gastrostomy")], False),
        ([("Gastrotomy", "Gastrostomy")], True),
        ([("Dissection",), ("Dissection",), ("Disection",), ("Disection",)], True),
        ([("Calot triangle",), ("Clot triangle",)], True),
        ([("Preparation",), ("rPeparation",)], True),
    ],
)
def test_similar_names_are_classes_unless_one_looks_like_a_slip(videos, is_refused):
    for number, names in enumerate(videos):
        put({f"labels/{number}.csv": "".join(f"{t},{t + 1},{n}\n" for t, n in enumerate(names))})
    if is_refused:
        with pytest.raises(UserError, match=r"unknown label .* list all of them in"):
            read_dataset("custom", "root")
    else:
        assert sorted(source().classes["phase"]) == sorted(videos[0])


def test_the_only_track_serves_as_the_phase_and_keeps_its_name():
    put({"labels/a.csv": "start,end,gesture\n0,1,x\n1,2,y", "classes.txt": "y\nx"})
    labels = source().read("a").labels
    assert labels["phase"].tolist() == labels["gesture"].tolist() == [1, 0]
    assert source().label_rows("a", "phase").names == ["x", "y"]
    put({"labels/b.csv": "start,end,phase\n0,1,x"})
    with pytest.raises(UserError, match=r"a\.csv calls its labels 'gesture', and .*b\.csv 'phase'"):
        source().read("a")


def test_the_layouts_of_cataract101_and_mstcn_are_datasets_as_they_are():
    put(
        {
            "zip/annotations.csv": "VideoID;FrameNo;Phase\n7;5;1\n7;10;2\n8;0;1",
            "zip/phases.csv": "Phase;Meaning\n1;Rhexis\n2;Incision\n3;Polishing",
            "zip/videos.csv": "VideoID;Frames;FPS;Surgeon;Experience\n7;15;5;1;1\n8;9;5;1;1",
            "zip/videos/README": "",
        }
    )
    assert source().classes == {"phase": ["Rhexis", "Incision", "Polishing"]}
    assert source().read("case_7").labels["phase"].tolist() == [-1, 0, 1]
    Path("root").rename("cataract")
    put({f"groundTruth/{video}.txt": "pour\npour\ntake\n" for video in VIDEOS})
    put({"mapping.txt": "0 take\n1 pour", "splits/test.split1.bundle": "op4.txt"})
    assert source().read("op0").labels["phase"].tolist() == [1, 1, 0]
    assert resolve_split(source(), None)["test"] == ["op4"]


def test_a_number_finds_the_one_video_that_has_it():
    put({"labels.csv": sheet(videos=["7", "8", "9"])})
    for name in ("case_7", "08", "case_9", "redo_9"):
        Path("root/frames", name).mkdir(parents=True)
        write_painted_video(Path("root/frames", name, "part1.mp4"), even_times(2, 1))
    Path("root/frames").rename("root/videos")
    found = [surgery.video.name for surgery in read_dataset("custom", "root").values()]
    assert found == ["case_7", "08", "9.mp4"] and source().normalise_id("case_7") == "7"


@pytest.mark.parametrize("layout", ["one sheet", "labels/", "beside the videos"])
def test_the_work_of_opening_a_dataset_grows_as_its_videos_do(layout, monkeypatch):
    def calls(count):
        """Of Python's and C's functions, to read the labels, split them and describe them."""
        Path(str(count)).mkdir()
        monkeypatch.chdir(str(count))
        videos = [f"{number:03}" for number in range(count)]
        folder = "labels/" if layout == "labels/" else ""
        each = {f"{folder}{video}.csv": "0,2,a" for video in videos}
        put({"labels.csv": sheet(videos=videos)} if layout == "one sheet" else each)
        put({"patients.csv": "\n".join(["video,patient", *(f"{int(v)},p{v}" for v in videos)])})
        # Empty folders make the listings as long as videos would, and need no decoding.
        for video in videos:
            Path("root/videos", f"case_{video}").mkdir(parents=True)
        total = iter(range(10**9))
        sys.setprofile(lambda *_: next(total))
        try:
            opened = open_source("custom", Path("root").absolute())
            assert len([*map(opened.read, opened.label_files)]) == count
            assert resolve_split(opened, None) and opened.notes()
        finally:
            sys.setprofile(None)
        return next(total)

    assert calls(150) < 10.5 * calls(15)


def files_of(name, text):
    """One for each video. `text` and `name` may have {video} and {number}, which is its patient."""
    numbers = {video: ord(patient) for video, patient in PATIENTS.items()}
    return {
        name.format(video=v, number=n): text.format(video=v, number=n) for v, n in numbers.items()
    }


@pytest.mark.parametrize(
    "files",
    [
        files_of("labels/{video}.csv", "Patient: {number}\nstart,end,phase\n0,2,A"),
        files_of("labels/{video}.csv", "MRN,{number},Surgeon,X\n\nstart,end,phase\n0,2,A"),
        {"labels.csv": sheet(videos=[f"pat{ord(p)}/{v}.mp4" for v, p in PATIENTS.items()])},
        {"labels.csv": sheet(), "patients.csv": table("video,id", PATIENTS)},
        {"labels.csv": sheet("patient", PATIENTS | {"op0": '"4,711"', "op1": "4711"})},
    ],
)
def test_a_title_or_a_folder_may_name_the_patient(files):
    put(files)
    assert sorted(open_source("custom", "root").videos_by_patient.values())[:2] == [
        ["op0", "op1"],
        ["op2"],
    ]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"labels.csv": sheet("NHS number", PATIENTS)}, "not clear what 'NHS number' holds"),
        (
            files_of("labels/{video}.csv", "case,start,phase\n{number},0,A"),
            "op0, op1 have the same",
        ),
        (files_of("labels/{video}.csv", "id,start,phase\nP{number},0,A"), "'id' has one value"),
        (files_of("labels/{video}.csv", "video,start,phase\nop0,0,A"), "op1.csv: its rows name"),
        (files_of("labels/p{number}/{video}.csv", "0,2,A"), "no video is in more than one"),
        (
            {"labels.csv": sheet(), "split.csv": table("video,Person,split", PATIENTS, SUBSETS)},
            "op0, op1 have the same 'Person'",
        ),
        (
            {"labels.csv": sheet(), "split.csv": table("video,fold1,fold2", SUBSETS, SUBSETS)},
            "a split has the columns",
        ),
        (
            {
                "labels.csv": sheet(),
                "patients.csv": table("video,patient,fold", PATIENTS, PATIENTS),
            },
            "a split has the columns",
        ),
        ({"labels.csv": sheet(), "patients.docx": ""}, "patients.docx would not be read"),
    ],
)
def test_no_split_is_drawn_while_patients_or_subsets_are_in_doubt(files, message):
    put(files)
    with pytest.raises(UserError, match=message):
        resolve_split(open_source("custom", "root"), None)


@pytest.mark.parametrize(
    "listed",
    [
        "Nr;Bezeichnung\n1;Access\n2;Closure",
        "id,name,colour\n1,Access,red\n2,Closure,blue",
        'Our phases\n\n"Name","No"\n"Access","1.0"\n"Closure","2.0"',
    ],
)
def test_a_class_lists_header_is_no_class(listed):
    put({"labels/a.csv": "0,1,2\n1,2,1", "classes.csv": listed})
    source = open_source("custom", "root")
    assert source.classes == {"phase": ["Access", "Closure"]}
    assert source.read("a").labels["phase"].tolist() == [1, 0]
