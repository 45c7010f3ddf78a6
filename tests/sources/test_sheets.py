"""Labels, patients and splits as a hospital keeps them."""

import base64
import datetime
import io
import json
import re
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from openpyxl import Workbook
from PIL import Image

from mmsurg import UserError
from mmsurg.cli import main
from mmsurg.evaluation import score_folders
from mmsurg.media import CachedFrames, open_frames
from mmsurg.sources import open_pictures, open_source, resolve_split
from mmsurg.sources.check import check_dataset
from tests.helpers import even_times, paint, read_paint
from tests.sources.test_custom import names, put, put_video

EXPECTED = {"Hélène 1": [*"AAABBB"], "case2": [*"BBAAAA"]}


def put_workbook(name, formats=None, **sheets):
    book = Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if formats and cell.is_date):
            cell.number_format = formats
    book.save(put(name, ""))


def put_images(folder, numbers):
    for number in numbers:
        Image.fromarray(paint(number)).save(put(f"{folder}/f_{number:05d}.png", ""))


def clock(seconds):
    return datetime.time(0, 0, seconds)


@pytest.fixture
def videos():
    put_video(even_times(5, 6), unicodedata.normalize("NFD", "Hélène 1.MP4"))
    put_video(even_times(5, 6), "case2.mp4", first_number=100)


def everything():
    return {video_id: names(video_id) for video_id in open_source("custom", "root").label_files}


@pytest.mark.parametrize("name", ["labels.csv", "labels/all.CSV", "Phases 2026.txt"])
@pytest.mark.parametrize(
    "text",
    [
        "video,start,end,phase\nHélène 1,0,3,A\nHélène 1,3,6,B\ncase2,0,2,B\ncase2,2,6,A\n",
        "\ufeffOur cases;;\r\n;;\r\nFile name;Start time;Surgical phase\r\nHélène 1.mp4;0;A\r\n"
        "case2.mp4;0;B\r\n;;\r\nhélène 1.MP4 ;2,5;B\r\nCASE2;00:00:02; a\r\n",
        "Case,Surgeon,Date,From,To,Label\nHélène 1,X,1.2.26,0,,A\n,X,1.2.26,3,6,B\n"
        "D:\\rec\\case2.avi,Y,2.2.26,0,2,B\n,,,2,,A\n",
        'video,start (min),duration,phase,notes\nHélène 1,0,0.05,A,"two\nlines"\nHélène 1,0.05,,B\n'
        "video,start (min),duration,phase,notes\ncase2,0,0.03,B\ncase2,0.03,0.07,A\nTotal,,0.2\n",
    ],
)
def test_one_sheet_may_hold_all_videos(videos, name, text):
    put(name, text)
    assert everything() == EXPECTED
    assert [*open_source("custom", "root").classes] == ["phase"]


@pytest.mark.parametrize("time", [float, str, clock, lambda s: datetime.timedelta(seconds=s)])
def test_a_workbook_gives_the_same(videos, time):
    own = {"Hélène 1": [(0, 3, "A"), (3, 6, "B")], "case2": [(0, 2, "B"), (2, 6, "A")]}
    rows = {v: [[time(a), time(b), c] for a, b, c in spans] for v, spans in own.items()}
    header, notes = ["Start", "End", "Phase"], [["Filled in by", "Dr X"]]
    together = [["Title"], [], ["Video", *header], *([v, *r] for v in rows for r in rows[v])]
    put("~$labels.xlsx", "Excel's lock file")
    for sheets in ({"All": together}, {v: [header, *rows[v]] for v in rows}):
        put_workbook("labels.xlsx", Notes=notes, **sheets)
        assert everything() == EXPECTED
    Path("root/labels.xlsx").unlink()
    for video_id in rows:
        put_workbook(f"labels/{video_id}.XLSX", Sheet1=[header, *rows[video_id]], Sheet2=[])
    assert everything() == EXPECTED


@pytest.mark.parametrize(("unit", "seconds"), [("", None), (" (mm:ss)", 150), (" (hh:mm)", 9000)])
def test_what_excel_took_for_hours_and_minutes_needs_a_unit(unit, seconds):
    rows = [[f"start{unit}", f"end{unit}", "label"], [0, datetime.time(2, 30), "A"]]
    put_workbook("labels/case1.xlsx", "h:mm", Sheet1=rows)
    if seconds:
        assert names() == ["A"] * seconds
    else:
        with pytest.raises(UserError, match=r"line 2: 2:30 could be hours or minutes"):
            names()


def test_each_videos_fault_is_named_with_its_line(videos):
    rows = [
        ["Hélène 1", 0, 4, "A"],
        ["Hélène 1", 3, 6, "B"],
        ["case2", 5, 2, "B"],
        ["c", 0, 1e12, "A"],
    ]
    put_workbook("labels.xlsx", Notes=[["x"]], All=[["video", "start", "end", "label"], *rows])
    problems = "\n".join(check_dataset("custom", "root").problems)
    assert "sheet All, line 3: the row overlaps line 2" in problems
    assert "sheet All, line 4: the row ends before it starts" in problems


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start,label\n0,A\n50,B\n4,C\n", "line 4: the row starts before line 3"),
        ("start,end,label\n0,1e12,A\n", "line 2: the labels run for .* the limit is 48"),
        ("start,label\n0,A\n0.02,B\n0.04,C\n".replace("0.0", "0.00"), "line 4.*Name the unit"),
        ("video,start,label\n,0,A\ncase1,1,B\n", "line 2: the row names no video"),
        ("start (min sec),label\n0,A\n0.20,B\n", "the unit of .* is unknown"),
        ("start (mm:ss),label\n0,A\n0.20,B\n", "line 3: '0.20' is not in mm:ss"),
        ("part,start,end,label\n1,0,5,A\n2,8,30,B\n", "start again with each 'part'"),
        ('start,label,notes\n0,A,"bleeds\n9,B,\n20,C,\n', "line 2: .*Close any open quote"),
        ('start,label,notes\n0,A,"bleeds\n9,B,\n20,C,"ok"\n', "line 2: .*Close any open quote"),
        ("Start,Ende,Phase\n0,9,A\n12,30,B\n", "not clear what 'Ende' holds"),
        ("start,label\n0,A\n9,B\n20,End of surgery\n", "line 4: if 'End of surgery' closes"),
        ("Beginn,Ende,Phase\nx,y,A\n", "line 1: it is not clear what column 1"),
        ("frame,label\n" + "".join(f"{i},x{i}\n" for i in range(600)), "over 500 different"),
    ],
    ids=lambda text: text[:24],
)
def test_doubtful_rows_are_refused(text, message):
    put_video(even_times(5, 30))
    put("labels/case1.csv", text)
    with pytest.raises(UserError, match=message):
        names()


def test_a_damaged_workbook_is_named():
    put("labels/case1.xlsx", "start,end,label")
    with pytest.raises(UserError, match=r"case1.xlsx: not a readable workbook"):
        names()


def test_merged_cells_hold_for_each_of_their_rows(videos):
    book = Workbook()
    rows = [["Hélène 1", 0, 3, "A"], [None, 3, 5, "B"], [None, 5, 6], ["case2", 0, 2, "B"]]
    for row in [["Our cases"], ["video", "start", "end", "phase"], *rows, [None, 2, 6, "A"]]:
        book.active.append(row)
    for cells in ("A1:D1", "A3:A5", "D4:D5", "A6:A7"):
        book.active.merge_cells(cells)
    book.save(put("labels.xlsx", ""))
    assert everything() == EXPECTED


def test_a_formula_that_was_never_worked_out_is_no_blank():
    put_workbook("labels/case1.xlsx", S=[["start", "end", "label"], [0, "=A2+3", "A"]])
    with pytest.raises(UserError, match="cell B2: the formula has no saved value"):
        names()


def test_names_that_excel_made_numbers_or_dates_find_their_videos():
    for number, name in enumerate(["001", "2026-03-01"]):
        put_video(even_times(5, 6), f"{name}.mp4", first_number=100 * number)
    put("videos/Thumbs.db", "")
    rows = [[1, 0, "A"], [datetime.datetime(2026, 3, 1), 0, "B"]]
    put_workbook("labels.xlsx", S=[["video", "start", "label"], *rows])
    assert everything() == {"1": ["A"] * 6, "2026-03-01": ["B"] * 6}
    assert "No labels name" not in str(check_dataset("custom", "root"))


def test_times_of_day_are_named_as_the_cause():
    put_video(even_times(5, 6))
    put("labels/case1.csv", "start,end,label\n09:30:00,09:30:06,A\n")
    assert "not as times of day" in check_dataset("custom", "root").problems[0]


@pytest.mark.parametrize("title", ["patient", "MRN", "Pat. ID", "Hospital number"])
@pytest.mark.parametrize("place", ["column", "sheet", "workbook"])
def test_a_patients_videos_stay_together(place, title):
    rows = [[f"v{i}", i // 4 if i % 2 else f"0 {i // 4}", i % 3, 0, 5, "A"] for i in range(24)]
    patients = [["Video", title], *(row[:2] for row in rows)]
    if place == "workbook":
        put_workbook("patients.xlsx", S=patients)
    header = [
        "video",
        title if place == "column" else "notes",
        "comment",
        "start",
        "end",
        "label",
    ]
    sheets = {"Patients": patients} if place == "sheet" else {}
    put_workbook("labels.xlsx", S=[header, *rows], **sheets)
    for ids in resolve_split(open_source("custom", "root"), None).values():
        assert len(ids) == 4 * len({int(video_id[1:]) // 4 for video_id in ids}) > 0


def test_a_table_of_patients_may_not_part_those_of_the_labels():
    put("labels.csv", "video,patient,start,end,label\na,7,0,5,A\nb,7,0,5,A\n")
    put("patients.csv", "video,patient\na,1\nb,2\n")
    with pytest.raises(UserError, match="a and b have two patients here"):
        resolve_split(open_source("custom", "root"), None)


@pytest.mark.parametrize(
    "text",
    [
        "video,split\n1,train\n2,train\n3,val\n4,test\n5,Excluded\n",
        "\ufeffOur split;\r\n;\r\nSet;Video name\r\nTraining ;VID01\r\nTRAIN;vid02\r\n"
        "Validation;video03\r\n;\r\nTest;04\r\n",
        "video01\ttrain\nvideo02\ttrain\nvideo03\tval\nvideo04\ttest",
        "Training set,Validation set,Test set\nvideo01,video03,video04\nvideo02,,\n",
        '\ufeff{"Train": "1, 2", "valid": [3], "test": ["VID04"]}',
    ],
)
def test_a_split_may_be_a_table(text):
    source = open_source("cholec80", put("split.txt", text).parent)
    expected = {"train": ["video01", "video02"], "val": ["video03"], "test": ["video04"]}
    assert resolve_split(source, "split.txt") == expected
    put_workbook("split.xlsx", S=[["train", "val", "test"], [1, 3, 4], [2]])
    assert resolve_split(source, "split.xlsx") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,split\n1,train\n2,tset\n", "line 3: 'tset' is no subset"),
        ("patient,split\n1,train\n2,test\n", "the rows name patients"),
        ("video,split\n1,train\n1,test\n", "line 2 and 3: video01 is in both"),
    ],
)
def test_a_wrong_split_table_names_its_line(text, message):
    with pytest.raises(UserError, match=message):
        resolve_split(open_source("cholec80", put("split.csv", text).parent), "split.csv")


def test_predictions_may_be_workbooks(videos):
    put("labels.csv", "video,start,phase\nHélène 1,0,A\nHélène 1,3,B\ncase2,0,B\ncase2,2,A\n")
    for video_id in EXPECTED:
        put_workbook(f"out/{video_id}.xlsx", S=[["second", "label"], *enumerate("aaabbb")])
    videos = score_folders("root", "root/out", "custom")["strict"]["per_video"]
    assert [videos[v]["accuracy"] for v in EXPECTED] == pytest.approx([100, 100 / 6])


@pytest.mark.parametrize("title", ["prediction", "y_pred", "AI phase", "model"])
def test_a_true_column_is_never_scored_as_the_prediction(title):
    put("labels.csv", "video,start,end,phase\na,0,2,A\na,2,4,B\nb,0,4,B\n")
    rows = [
        f"{v},{t},{truth},A,0.{t + 1}"
        for v, own in (("a", "AABB"), ("b", "BBBB"))
        for t, truth in enumerate(own)
    ]
    sheet = put("out/all.csv", "\n".join([f"video,second,phase,{title},p", *rows]))
    if "pred" not in title:
        with pytest.raises(UserError, match=r"is phase or \w+ the prediction"):
            score_folders("root", sheet, "custom")
        return
    for places in (("root", sheet.parent), ("root/labels.csv", sheet)):
        videos = score_folders(*places, "custom")["strict"]["per_video"]
        assert [videos[v]["accuracy"] for v in "ab"] == [50, 0]


def test_an_operation_may_be_split_over_files():
    for part in range(99, 102):
        put_video(even_times(25, 2.4), f"case1/Rec {part}.MOV", first_number=60 * (part - 99))
    put_images("videos/case1", [7])
    put(
        "labels/case1.csv", "frame,label\n" + "".join(f"{i},{'AB'[i >= 100]}\n" for i in range(180))
    )
    assert names() == [*"AAAABBBB"]
    frames = open_pictures(open_source("custom", "root").read("case1"))
    times, expected = [0, 2.39, 2.4, 5, 7.19], [0, 59, 60, 125, 179]
    assert read_paint(frames.at(times)).tolist() == expected
    assert CachedFrames(frames, 48).numbers(times).tolist() == expected


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (["p1", "p3"], "part 2 is missing"),
        (["p2", "p3"], "part 1 is missing"),
        (["Part3", "Part4"], "part 1 is missing"),
        (["end", "start"], "is unclear"),
    ],
)
def test_parts_in_no_sure_order_are_refused(parts, message):
    for part in parts:
        put_video(even_times(5, 1), f"case1/{part}.mp4")
    with pytest.raises(UserError, match=message):
        open_frames("root/videos/case1")


@pytest.mark.parametrize("seconds", [[0, 1, 2, 3, 4, 5], [0, 1, 4, 5]])
@pytest.mark.parametrize(("first", "step"), [(0, 1), (1, 1), (0, 25), (1, 25), (0, 30)])
@pytest.mark.parametrize("form", ["seconds", "starts", "frames"])
def test_frame_folders_are_aligned_however_they_are_numbered(seconds, first, step, form):
    put_images("frames/case1", [first + step * second for second in seconds])
    by_frame = "".join(f"{first + step * t},{'AB'[t >= 4]}\n" for t in range(6))
    texts = {"seconds": "0,4,A\n4,6,B", "starts": "start,label\n0,A\n4,B", "frames": by_frame}
    put("labels/case1.csv", texts[form])
    frames = open_pictures(open_source("custom", "root").read("case1"))
    assert names() == [*"AAAABB"] and frames.seconds().tolist() == seconds
    assert read_paint(frames.at([4])).tolist() == [first + 4 * step]


@pytest.mark.parametrize(
    ("numbers", "text", "message"),
    [
        ([0, 5, 10], "0,3,A", "how many numbers make a second"),
        ([0, 29, 59, 89], "0,3,A", "how many numbers make a second"),
        ([0, 30, 60, 90, 120, 149], "0,3,A", "120, 149, which does not say"),
        ([0, 1, 59, 100, 101], "0,3,A", "as a clock's do"),
        ([2, 3, 4], "0,3,A", "the images start at 2"),
        ([1, 2, 3], "0,A\n1,A\n2,B\n3,B", "one lacks its first second"),
        (range(200), "start,label\n0,A\n2,B\n5,C", "one image a second"),
        (range(200), "0,8,A", "lasts 200 s"),
        ([0, 1, 10**12], "0,3,A", "the limit is 48"),
    ],
)
def test_frame_folders_that_could_be_shifted_are_refused(numbers, text, message):
    put_images("frames/case1", numbers)
    put("labels/case1.csv", text)
    with pytest.raises(UserError, match=message):
        open_pictures(open_source("custom", "root").read("case1"))


def test_a_read_only_dataset_keeps_its_split_and_takes_new_videos(monkeypatch):
    for number in range(8):
        put(f"labels/v{number}.csv", "0,5,A")
    before = resolve_split(source := open_source("custom", "root"), None)
    source.save_split()
    put("labels/new.csv", "0,5,A")
    saved, replace = Path("root/split_order.json").read_text(), Path.replace

    def read_only(self, target):
        if "root" in Path(target).absolute().relative_to(Path.cwd()).parts:
            raise PermissionError(13, "Permission denied")
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", read_only)
    after = resolve_split(source := open_source("custom", "root"), None)
    source.save_split()
    assert {k: [v for v in ids if v != "new"] for k, ids in after.items()} == before
    assert Path("root/split_order.json").read_text() == saved
    assert "new" in json.dumps(json.loads(next(Path("work_dirs/splits").iterdir()).read_text()))


def test_the_preview_shows_the_frames_at_each_boundary():

    put_video(even_times(25, 20))
    put("labels/case1.csv", "start,label\n0,Access\n8,<b>Cut</b>\n")
    assert main(["check", "custom", "root", "--preview", "--out", "seen"]) == 0
    page = Path("seen/case1.html").read_text()
    section = page.split("00:00:08: Access &rarr; &lt;b&gt;Cut&lt;/b&gt;")[1].split("<h3>")[0]
    jpegs = map(base64.b64decode, re.findall('base64,(.*?)"', section))
    pictures = np.stack([Image.open(io.BytesIO(jpeg)) for jpeg in jpegs])
    assert read_paint(pictures).tolist() == [75, 175, 200, 325]
    assert Path("seen/case1.html").stat().st_mode & 0o077 == 0
