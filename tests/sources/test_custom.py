import json
import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmsurg import UserError
from mmsurg.sources import open_pictures, open_source, read_dataset, resolve_split
from mmsurg.sources.check import check_dataset
from mmsurg.sources.formats.label_files import read_track
from tests.helpers import even_times, write_painted_video

EXPECTED = ["Access", "Access", None, "Résection totale", "Résection totale", "Access"]


def put(name, text):
    path = Path("root", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def names(video_id="case1", track="phase"):
    source = open_source("custom", "root")
    labels = source.read(video_id).labels[track]
    return [source.classes[track][label] if label >= 0 else None for label in labels]


def put_video(times, name="case1.mp4", **options):
    return write_painted_video(put(f"videos/{name}", ""), times, **options)


@pytest.mark.parametrize(
    "text",
    [
        "start,end,label\n0,2,Access\n3,5,Résection totale\n5,6,Access\n",
        "0,2,Access\n3,5,Résection totale\n5,6,Access",
        "0 2 Access\n3 5 Résection totale\n5 6 Access\n",
        "\ufeffStart;End;Phase\r\n0;1,5;Access\r\n2,25;5;Résection totale\r\n5;6;ACCESS \r\n;;\r\n",
        "Case 1, 2026,,\n\nStart time,End time,Label\n00:00:00,00:00:02,Access\n\n"
        '0:00:05,0:00:06,Access\n00:00:02.5,00:00:05,"Résection totale"\n',
        "label\tfrom (mm:ss)\tto (mm:ss)\tnotes\nAccess\t0:00\t0:02\tx\n"
        "Résection totale\t0:03\t0:05\t\naccess\t0:05\t0:06\t\n",
        "start_ms,end_ms,label\n0,2000,Access\n3000,5000,Résection totale\n5000,6000,Access\n",
        "start,duration,label\n0,2,Access\n3,2,Résection totale\n5,1,Access\n",
        "start (minute),end (minute),label\n0,0.03,Access\n0.04,0.08,Résection totale\n"
        "0.08,0.1,Access\n",
        '"","id","start","end","phase","name","notes"\n"1",7,0,2,"Access","Smith","a; b"\n'
        '"2",8,3,5,"Résection totale","Smith","c; d"\n"3",9,5,6,"Access","Jones","e; f"\n',
        "start,label\n0,Access\n2,-\n3,Résection totale\n5,Access\n",
        "frame,label\n0,Access\n1,Access\n3,Résection totale\n4,résection_totale\n5,Access\n",
        "1,Access\n2,Access\n3,\n4,Résection totale\n5,Résection totale\n6,Access\n",
        "Phase\nAccess\nAccess\n-1\nRésection totale\nRésection totale\nAccess\n\n",
        "second,phase\n0,0\n1,0.0\n2,-1\n3,1\n4,1\n5,0\n",
    ],
)
@pytest.mark.parametrize("has_list", [True, False])
def test_every_way_of_writing_the_labels_gives_the_same(text, has_list):
    put("labels/case1.csv", text)
    if has_list or text.startswith("second"):
        put("classes.txt", "\ufeffAccess\r\n\r\nRésection totale\r\n")
    assert [name and name.capitalize().replace("_", " ") for name in names()] == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start,end,label\n0,5,a\n4,9,b\n", "line 3: the row overlaps line 2"),
        ("start,end,label\n0,5,a\n\n9,6,b\n", "line 4: the row ends before it starts"),
        ("start,end,label\n0,12:30,a\n", "line 2: 12:30 could be hours or minutes"),
        ("start;end;label\n0;1,250;a\n", "line 2: is the comma in '1,250' a decimal one"),
        ("start,end,label\n0,1e12,a\n", "line 2: the labels run for"),
        ("start,end,label\n0,soon,a\n", "line 2: 'soon' is no time"),
        ("start,end,label\n-3,4,a\n", "line 2: '-3' is no time"),
        ("start,end,label\n0,4,a\n4,8,b,c\n", "line 3: more cells than the header"),
        ("O,4,a\n4,8,b\n", "line 1: 'O' is no time"),
        ("a\n\nb\n", "line 3: is the empty row above a frame"),
        ("0,4,Dissection\n4,8,Disection\n", "line 2: unknown label 'Disection'"),
        ("0,4,Dissection\n4,8,3\n", "line 2: unknown label '3'"),
        ("start,end,label\n#REF!,4,a\n", "line 2: '#REF!' is no time"),
        ("start (days),label\n0,a\n", "line 2: the unit of 'start .days.' is unknown"),
        ("start,end,phase,label\n0,1,a,x\n1,2,a,y\n", "line 2: the columns phase, label differ"),
        ("start,end,label\n0,5,\n", "line 2: no row has a label"),
        ("Frame\n0\n1\n", "line 2: no column holds labels"),
        ("start,end,label\n", "has no rows"),
        ("", "has no rows"),
        (b"\x00\x81\x02", "not text"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(text, message):
    put("labels/case1.csv", text)
    with pytest.raises(UserError, match=f"case1.csv.*{message}"):
        read_dataset("custom", "root")


def test_names_in_a_series_are_not_misspellings_and_a_list_is_binding():
    put("labels/case1.csv", "0,1,Anastomosis 10\n1,2,Anastomosis 2\n2,3,Suturing A\n3,4,Suturing B")
    classes = ["Anastomosis 2", "Anastomosis 10", "Suturing A", "Suturing B"]
    assert open_source("custom", "root").classes == {"phase": classes}
    put("classes/phase.txt", "\n".join(classes[1:]))
    with pytest.raises(UserError, match="line 2: unknown label 'Anastomosis 2'"):
        names()


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 50), st.integers(0, 2)), min_size=1))
def test_a_second_takes_the_row_that_holds_its_start(rows):
    spans, end = [], 0
    for gap, length, label in rows:
        spans.append((end + gap, end := end + gap + length, label))
    file = put("a.csv", "".join(f"{a / 10},{b / 10},{label}\n" for a, b, label in spans[::-1]))
    parsed, seconds = read_track(file, "phase"), np.arange(end // 10 + 2)
    expected = [next((c for a, b, c in spans if a <= 10 * t < b), -1) for t in seconds]
    assert parsed.values_at(parsed.class_ids(list("xyz")), seconds).tolist() == expected


@given(st.text('0123456789,;:.\t\n "-abe', max_size=40))
def test_any_text_is_read_or_refused_clearly(text):
    put("labels/case1.csv", text)
    try:
        assert read_dataset("custom", "root")["case1"].seconds >= 0
    except UserError as error:
        assert "case1.csv" in str(error)


def test_tracks_come_from_columns_and_from_folders():
    put("labels/case1.csv", "start,end,phase,step\n0,4,a,\n0,1,,x\n2,3,,y\n")
    put("labels/Event/CASE1.txt", "1,2,smoke")
    put("labels/case2.csv", "0,2,b")
    assert names() == ["a"] * 4 and names(track="step") == ["x", None, "y", None]
    assert names(track="event") == [None, "smoke", None, None]
    assert names("case2", "step") == [None, None]


@pytest.mark.parametrize(
    "times",
    [
        even_times(25, 6),
        even_times(Fraction(30000, 1001), 6),
        even_times(30, 3) + [3 + time for time in even_times(10, 3)],
    ],
    ids=["25", "29.97", "uneven"],
)
def test_a_label_for_each_frame_follows_the_videos_own_clock(times):
    put_video(times)
    put("labels/case1.csv", "".join(f"{n},frame {n}\n" for n in range(len(times))))
    on_screen = [sum(time <= second for time in times) - 1 for second in range(6)]
    assert names()[:6] == [f"frame {number}" for number in on_screen]


@pytest.mark.parametrize(
    ("text", "is_refused"),
    [
        ("0,5,a\n5,22,b", False),
        ("0,5,a\n5,23,b", True),
        ("0,5,a\n5,12,b", False),
        ("0,2,a\n2,5,b", True),
        ("0,1,a\n1,20,-1", False),
        ("start,label\n0,a\n3,b", False),
        ("time,label\n00:00:00,a\n00:00:05,b", False),
    ],
)
def test_labels_may_outlast_the_video_by_two_seconds(text, is_refused):
    put_video(even_times(5, 20))
    put("labels/case1.csv", text)
    surgery = read_dataset("custom", "root")["case1"]
    if is_refused:
        with pytest.raises(UserError, match=r"lasts 20 s, but .*case1\.csv, line 2,"):
            open_pictures(surgery)
    else:
        assert open_pictures(surgery).duration == 20


def test_a_recording_is_known_by_its_contents():
    for name in ("a", "b", "c"):
        put(f"labels/{name}.csv", "0,2,x")
    shutil.copy(put_video(even_times(5, 2), "a.mp4"), "root/videos/B.MP4")
    put_video(even_times(5, 2), "c.mp4", first_number=99)
    a, b, c = (surgery.digest for surgery in read_dataset("custom", "root").values())
    assert a == b != c
    Path("mine.json").write_text('{"train": ["a", "c"], "test": ["b"]}')
    assert "the same recording" in check_dataset("custom", "root", split="mine.json").problems[0]


def test_the_patient_is_the_column_so_named_and_long_numbers_stay_apart():
    for name in "abc":
        put(f"labels/{name}.csv", "0,2,x")
    rows = "7,50,a,202400000001\n8,51,b,202400000001\n9,50,c,202400000002\n"
    put("patients.csv", f"case_id,patient_age,video,patient_id\n{rows}")
    a, b, c = map(open_source("custom", "root").patient_of, "abc")
    assert a == b != c


def add_cases(numbers):
    """Cases 2n and 2n + 1 are one patient's."""
    for number in numbers:
        put(f"labels/case{number}.csv", "0,2,x")
    ids = [file.stem for file in Path("root/labels").iterdir()]
    rows = "".join(f"P{int(name[4:]) // 2};{name.upper()}.mp4\n" for name in ids)
    put("patients.csv", f"Our cases\nPatient ID;Video file\n{rows}")


def split(name=None):
    """As a run that starts to train."""
    subsets = resolve_split(source := open_source("custom", "root"), name)
    source.save_split()
    return subsets


def test_the_split_keeps_patients_together_and_never_reshuffles():
    add_cases(range(1, 50))
    first = split()
    assert [len({int(v[4:]) // 2 for v in ids}) for ids in first.values()] == [16, 4, 5]
    assert split({"name": "saved", "seed": 1}) != first == split()

    away = Path("root/labels/case8.csv").rename("away.csv")
    add_cases([0, *range(50, 70)])
    assert all("case8" not in ids for ids in split().values())
    away.rename("root/labels/case8.csv")
    add_cases([])
    later = split()
    assert all({*first[subset]} < {*later[subset]} for subset in first)
    assert sum(len({int(v[4:]) // 2 for v in ids}) for ids in later.values()) == 35
    assert "P1" not in Path("root/split_order.json").read_text()


@pytest.mark.parametrize("folds", [2, 5, 7])
def test_each_video_is_tested_in_one_fold(folds):
    add_cases(range(14))
    splits = [split(f"fold{k}of{folds}") for k in range(1, folds + 1)]
    assert sorted(v for s in splits for v in s["test"]) == sorted(f"case{n}" for n in range(14))
    assert all(all(s.values()) and sum(map(len, s.values())) == 14 for s in splits)


def test_a_formulas_error_is_no_patient_and_no_class():
    add_cases(range(2))
    put("patients.csv", "video,patient\ncase0,#DIV/0!\ncase1,P0")
    with pytest.raises(UserError, match="no patient for case0"):
        split()
    put("labels/case0.csv", "0,2,x\n2,3,#REF!")
    with pytest.raises(UserError, match="line 2: #REF! is no label"):
        _ = open_source("custom", "root").classes


def test_a_split_that_parts_a_patient_or_repeats_a_video_is_refused():
    add_cases(range(4))
    with pytest.raises(UserError, match="the patient of case0 and case1 is in both train and test"):
        split({"train": ["case0"], "test": ["case1"]})
    Path("mine.json").write_text(json.dumps({"train": ["case0"], "test": ["CASE0"]}, indent=1))
    with pytest.raises(UserError, match=r"mine\.json, line 3 and 6: case0 is in both"):
        split("mine.json")
    put("labels/case9.csv", "0,2,x")
    with pytest.raises(UserError, match="no patient for case9"):
        split()
