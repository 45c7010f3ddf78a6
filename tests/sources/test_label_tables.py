"""Each sheet, column and row of a label table is read as meant, or refused with a way out."""

import datetime
import shlex
import shutil
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from mmsurg import UserError
from mmsurg.cli import main
from mmsurg.evaluation import score_folders
from mmsurg.sources import open_pictures, open_source
from mmsurg.sources.check import check_dataset
from mmsurg.sources.formats.label_files import read_label_file, read_sheet
from tests.helpers import even_times, write_painted_video
from tests.sources.test_custom import names, put
from tests.sources.test_sheets import put_images, put_workbook

WHOLE = [*"A" * 20, *"B" * 25, *"C" * 15]
WITH_GAPS = [*"A" * 10, *[None] * 10, *"B" * 10, *[None] * 15, *"C" * 5]


@pytest.fixture(scope="module")
def minute(tmp_path_factory):
    return write_painted_video(tmp_path_factory.mktemp("video") / "a.mp4", even_times(5, 60))


@pytest.fixture
def video(minute):
    """case1 lasts 60 s, at 5 frames a second."""
    shutil.copy(minute, put("videos/case1.mp4", ""))


def table(text, name="labels/case1.csv"):
    return put(name, text.replace("/", "\n"))


def follow_the_advice():
    """Run the command that the refusal ends in, and use its output in place of the labels."""
    with pytest.raises(UserError, match="\n  mmsurg convert ") as refusal:
        source = open_source("custom", "root")
        for video_id in source.label_files:
            source.read(video_id)
    assert main(shlex.split(str(refusal.value).splitlines()[-1])[1:]) == 0
    shutil.rmtree("root/labels")
    Path("converted").rename("root/labels")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("time,duration,phase/0,10,A/20,10,B/45,5,C", WITH_GAPS),
        ("STARTTIME,endtime,PhaseName/0,10,A/20,30,B/45,50,C", WITH_GAPS),
        ("start,end,duration (min),phase/0,10,0.2,A/20,30,0.2,B/45,50,0.1,C", WITH_GAPS),
        ("start (mm.ss),end,phase/0,0.1,A/0.2,0.3,B/0.45,0.5,C", WITH_GAPS),
        ("end_time,phase/0:00:20,A/0:00:45,B/0:01:00,C", WHOLE),
        ("start_frame end_frame label/1 100 A/101 225 B/226 300 C", WHOLE),
        ("# start (ms) end (ms) label/0 20000 A/20000 45000 B/45000 60000 C", WHOLE),
        ("phase start time end time/A 0 20/B 20 45/C 45 60", WHOLE),
        ("start_frame,end_frame,label/0,100,A/100,225,B/225,300,C", WHOLE),
        (
            "caseId,comment,frame,endFrame,sec,endSec/1,A,0,100,0,20/1,B,100,225,20,45/"
            "1,C,225,300,45,60",
            WHOLE,
        ),
        ("Begin - ss.msec,End - ss.msec,phase/0.0,20.0,A/20.0,45.0,B/45.0,60.0,C", WHOLE),
        ("start_frame,label/0,A/50,B", [*"A" * 10, *"B" * 50]),
        ("1 100 A/101 225 B/226 300 C", WHOLE),
        ("start,end,label/0,20000,A/20000,45000,B/45000,60000,C", WHOLE),
        ("start,label/00:00:00:00,A/00:00:19:04,B/00:00:45:00,C", WHOLE),
        ("start,end,phase/0,20.3,A/19.8,45.4,B/44.5,60,C", WHOLE),
        ("phase,start,end/D,---,---/A,0,20/E,,/B,20,45/F,NA,NA/C,45,60", WHOLE),
        ("phase,start,end/A,0,20/D,0,0/B,20,45/E,-1,-1/F,n.a.,n.a./C,45,60", WHOLE),
        ("time (end),phase/20,A/45,B/60,C", WHOLE),
        ("video,A end,D end,B (end),C end/case1,20,-,45,60", WHOLE),
        ("phase,start/A,0/D,\N{EN DASH}/B,20/C,45", WHOLE),
        ("time,phase,step/0,A,a/4,A,b/8,A,c/20,B,d/30,B,e/40,B,f/45,C,g/50,C,h", WHOLE),
        ("case,A,B,D,C/case1,0,20,-,45", WHOLE),
        ("case,patient,A,B,C,End of surgery/case1,7,0:00:00,0:00:20,0:00:45,0:01:00", WHOLE),
        ("file,Start of B (mm:ss),A start (mm:ss),C_start_sec/case1,0:20,0:00,45", WHOLE),
        ("video,A start,A end,B start,B end,C start,C end/case1,0,10,20,30,45,50", WITH_GAPS),
    ],
    ids=lambda text: text[:30] if isinstance(text, str) else "",
)
def test_an_ordinary_file_is_read(video, text, expected):
    table(text)
    assert names() == expected
    open_pictures(open_source("custom", "root").read("case1"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Start;Dauer;Phase/0;10;A/20;10;B/45;5;C", WITH_GAPS),
        ("time in,time out,phase/0,10,A/20,30,B/45,50,C", WITH_GAPS),
        ("Nr.,Fin,Début,Phase/1,10,0,A/2,30,20,B/3,50,45,C", WITH_GAPS),
        ("A,0,10/B,20,30/C,45,50", WITH_GAPS),
        ("x,0,10,A/x,20,30,B/x,45,50,C/y,0,60,A", None),
        ("start,end,phase,blood loss/0,20,A,5/20,45,B,250/45,60,C,10", WHOLE),
        ("start,end,phase,l'heure/0,20,A,9h00/20,45,B,9h01/45,60,C,9h02", WHOLE),
        ("start,end,duration,phase/0,20,7,A/20,45,7,B/45,60,7,C", WHOLE),
        ("start,end,phase,label/0,20,A,x/20,45,B,x/45,60,C,y", WHOLE),
        ("start,end,phase/0,20,A/20,45,B,oops/45,60,C", WHOLE),
        ("start,phase/0:00,A/0:20,B/0:45,C", WHOLE),
        ("start (mm:ss),phase/0,A/0.20,B/0.45,C", WHOLE),
        ("start (Sek),phase/0,A/20,B/45,C", WHOLE),
        ("start,phase/0,A/100,B/225,C", WHOLE),
        ("start,end,phase/0,0.333,A/0.333,0.75,B/0.75,1,C", WHOLE),
        ("start,end,phase/0:00:00,0:20:00,A/0:20:00,0:45:00,B/0:45:00,1:00:00,C", WHOLE),
        ("part,start,phase/1,0,A/1,20,B/2,45,C", WHOLE),
        ("start,phase,split/0,A,2/20,B,2/45,C,2", WHOLE),
        ("case,B,A,C/case1,20,0,45", WHOLE),
        ("start,phase,CVS score/0,A,2/20,B,0/45,C,6", WHOLE),
        ("end,phase,Uhrzeit/20,A,09:00:00/45,B,09:01:00/60,C,09:02:00", WHOLE),
        ("time,phase/20,A/45,B/60,C", WHOLE),
        ("start,end,phase/0.00,0.20,A/0.20,0.45,B/0.45,1.00,C", WHOLE),
        ("op,0,20,A/op,20,45,B/op,45,60,C", WHOLE),
    ],
    ids=lambda text: text[:30] if isinstance(text, str) else "",
)
def test_the_command_in_a_refusal_settles_it(video, text, expected):
    table(text, "labels/case1.csv")
    follow_the_advice()
    assert names("x" if expected is None else "case1") == (expected or WITH_GAPS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case,Start,Dissection,End/case1,0,20,60", "not clear what 'Dissection' holds"),
        ("start,end,Dauer/0,20,20/20,60,40", "not clear what 'Dauer' holds"),
        ("video,age,weight,height/case1,45,80,175", "times at which the phases start"),
        ("video,A duration,B duration/case1,0:00:10,0:00:50", "durations, but no starts"),
        ("video,A,B,Total/case1,0,20,60", "'Total' would start as the video ends"),
        ("start,phase,took/0,A,10 seconds/20,B,1 minute", "not clear what 'took' holds"),
        ("time,phase,Art/0,A,auf/9,A,zu/20,B,auf/50,B,zu", "line 3: the rows seem to start and"),
        ("time,event/0,A start/9,A end/20,B start/50,B end", "line 3: 'A end' seems to end"),
        ("video,start,phase/case1,0,A/#REF!,0,B", "line 3: #REF! is no video"),
        ("start,phase,patient/0,A,#WERT!/20,B,#WERT!", "line 2: #WERT! is no patient"),
        ("start,phase/0,A/9,#¿NOMBRE?/20,#¿NOMBRE?", "line 3: #¿NOMBRE. is no label"),
        ("0,20,A/start,end,phase/20,60,B", "line 1: it looks like a row of labels"),
        ("phase,start,end/# 1 A,0,20/B,20,60", "line 2: it looks like a row of labels"),
        ("start,end,phase,train,test/0,20,A,1,0/20,60,B,1,0", "'1' is no subset"),
        ("video,hospital id,from,to,phase/a,7,0,9,A/b,8,0,9,A", "--column 'patient=hospital id'"),
        ("Datei,Person/a,7/b,7/c,5", "no column has times"),
        ("phase,duration/A,20/B,40", "durations, but no starts"),
        ("start,end,phase/,20,A/20,60,B", "line 2: the row has no start"),
        ("start,end,phase/0,21,A/20,60,B", "line 3: the row overlaps line 2"),
        ("start_frame,end_frame,phase/0,110,A/100,300,B", "line 3: the row overlaps line 2"),
        ("frame,sec,phase/0,0,A/100,20,B/225,25,C", "'frame' does not agree"),
        ("time,phase/0,A/7,A/20,A/24,A/45,B", "does a row's label last until the next"),
        ("start,phase,step/0,A,a/9,,b/20,B,c", "line 3: the phase is blank"),
        ("start,phase/00:00:00:00,A/00:00:19:24,B", "line 3: the time has frame 24, at 5"),
        ("start at frame end label/0 300 A", "which words of .* belong to which column"),
        ("start,end,phase,checked/0,20,A,1/20,60,B,0", "--column presence=checked"),
        ("video,Name,start,phase/a,Li,0,A/a,Li,9,B/b,Ng,0,A", "--column patient=Name"),
        ("Aufnahme,start,end,phase/a,0,9,A/a,9,20,B/b,0,20,A", "--column video=Aufnahme"),
        ("video,case,start,phase/a,1,0,A/b,1,0,A", "--column patient=case"),
    ],
    ids=lambda text: text[:30],
)
def test_a_doubtful_file_is_refused(video, text, message):
    table(text)
    with pytest.raises(UserError, match=message):
        names()


def test_a_formulas_error_in_a_cell_that_is_not_used_does_no_harm():
    table("start,end,phase,notes/0,1,A,#REF!/1,2,#unsure?,x")
    assert names() == ["A", "#unsure?"]


def test_no_column_is_dropped_for_one_word_of_its_title():
    table("start,end,phase,surgeon action,CVS score,notes/0,1,A,cuts,low,x/1,2,B,clips,high,y")
    assert names(track="surgeon_action") == ["cuts", "clips"]
    assert names(track="cvs_score") == ["low", "high"]
    notes = "\n".join(check_dataset("custom", "root").notes)
    assert "'CVS score' is the track cvs_score" in notes and "'notes' is not read" in notes


def test_a_first_row_without_its_frame_is_no_title():
    with pytest.raises(UserError, match="line 1"):
        read_label_file(table(",A/1,A/2,A/3,B/4,B"))


def test_a_labels_sign_counts():
    table("start,end,label/0,1,-2/1,2,2/2,3,+2/3,4,-1/4,5,-0.5/5,6,0.5")
    assert names() == ["-2", "2", "2", None, names()[4], "0.5"] and names()[4] != "0.5"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_excels_encodings_are_read(encoding):
    put(
        "labels/case1.txt", "start\tend\tphase\r\n0\t1\tPreparação\r\n1\t2\tÅbne €".encode(encoding)
    )
    assert names() == ["Preparação", "Åbne €"]


@pytest.mark.parametrize("form", ["[h]:mm:ss", "h:mm", "mm:ss", "text"])
def test_minutes_that_excel_stored_as_hours_are_minutes(form):
    hours = [datetime.timedelta(hours=h, minutes=m) for h, m in ((0, 0), (12, 30), (45, 10))]
    if form == "text":
        table("start (mm:ss),end,phase/00:00,12:30,A/12:30,45:10:00,B/45:10:00,1:05:00,C")
    else:
        rows = [["start (mm:ss)", "end", "phase"], [*hours[:2], "A"], [*hours[1:], "B"]]
        put_workbook("labels/case1.xlsx", form, S=rows)
    assert names() == ["A"] * 750 + ["B"] * 1960 + ["C"] * (1190 if form == "text" else 0)


def test_the_video_shows_whether_excel_changed_short_times(video):
    rows = [[datetime.time(0, start), label] for start, label in ((0, "A"), (20, "B"), (45, "C"))]
    put_workbook("labels/case1.xlsx", "h:mm:ss", S=[["start (mm:ss)", "phase"], *rows])
    assert names() == WHOLE
    Path("root/videos/case1.mp4").unlink()
    follow_the_advice()
    assert names() == WHOLE[:46]


def test_a_unit_that_the_video_chose_is_printed_and_holds_for_all_tracks_and_for_scores(video):
    table("start,end,phase,event/0,100,A,/100,225,B,/225,300,C,/10,20,,smoke")
    assert names(track="event")[:6] == [None, None, "smoke", "smoke", None, None]
    assert "case1: The times are read in frames" in str(check_dataset("custom", "root").notes)
    Path("out").mkdir()
    Path("out/case1.csv").write_text("start,end,label\n0,30,A\n30,60,C")
    accuracy = score_folders("root", "out", "custom")["strict"]["accuracy"]["mean"]
    assert accuracy == pytest.approx(100 * 35 / 60)
    table("start,end,label/10,20,x", "labels/step/case1.csv")
    with pytest.raises(UserError, match=r"step/case1\.csv.*Name the unit"):
        names()


@pytest.mark.parametrize(("mark", "start"), [(":", 3603.6), (";", 3600)])
def test_a_timecode_at_29_97_runs_slow_unless_it_drops_frames(mark, start):
    file = table(f"start,label/00:00:00{mark}00,A/01:00:00{mark}00,B")
    assert main(["convert", str(file), "--out", "out", "--fps", str(30000 / 1001)]) == 0
    assert Path("out/case1.csv").read_text().splitlines()[-1] == f"{start},,B"


@pytest.mark.parametrize("rate", [24, 25, 30, Fraction(30000, 1001), 50])
def test_a_row_for_each_frame_may_stand_beside_an_image_for_each_second(rate):
    put_images("frames/case1", range(1, 21))
    table("frame,label/" + "".join(f"{n},{'AB'[n >= 9.5 * rate]}/" for n in range(int(20 * rate))))
    assert names() == [*"A" * 10, *"B" * 10]


def test_every_sheet_is_accounted_for():
    own = [["start", "end", "phase"], [0, 2, "A"]]
    put_workbook("labels.xlsx", a=own, b=[[0, 2, "B"]], Info=[["By", "Dr X"]], Notes=[[1, 2]])
    assert (names("a"), names("b")) == (["A"] * 2, ["B"] * 2)
    assert "Sheet Info is not read (notes)." in read_sheet(Path("root/labels.xlsx")).readings
    for sheet, message in (
        ([["Beginn", "Ende", "Phase"], [0, 2, "A"]], "sheet c, .*not clear what 'Beginn'"),
        ([["Aufnahme", "Person"], ["a", "X"], ["b", "X"]], "sheet c, .*lists the videos"),
    ):
        put_workbook("labels.xlsx", a=own, b=own, c=sheet)
        with pytest.raises(UserError, match=message):
            read_sheet(Path("root/labels.xlsx"))


def test_a_workbook_may_have_a_sheet_for_each_track_and_one_for_the_split():
    phases = [["video", "start", "end", "phase"], ["a", 0, 2, "A"], ["b", 0, 2, "B"]]
    tools = [["video", "start", "end", "Hook", "Bag"], ["a", 0, 2, 1, 0], ["b", 0, 2, 0, 1]]
    split = [["video", "split"], ["a", "Training"], ["b", "test"]]
    put_workbook("labels.xlsx", Phases=phases, Tools=tools, Split=split)
    assert open_source("custom", "root").read("b").labels["tool"].tolist() == [[1, 0]] * 2
    assert read_sheet(Path("root/labels.xlsx")).subsets == {"a": "train", "b": "test"}


def test_a_sheets_name_may_give_the_subset_and_no_sheet_of_videos_is_notes():
    a, b = ([["video", "start", "end", "phase"], [name, 0, 2, "A"]] for name in "ab")
    put_workbook("labels.xlsx", Train=a, Test=b, Notes=[["video", "patient"], ["a", 1], ["b", 2]])
    assert read_sheet(Path("root/labels.xlsx")).subsets == {"a": "train", "b": "test"}
    assert open_source("custom", "root").patient_of("b") == "2"
    put_workbook("labels.xlsx", a=[[0, 2, "A"]], b=[["A"]] * 5 + [["B"]] * 5)
    assert names("b") == [*"AAAAABBBBB"]


def test_a_second_sheet_of_a_split_is_not_passed_over():
    table("video,start,end,phase/a,0,2,A/b,0,2,A", "labels.csv")
    people = [["Datei", "Person"], ["a", "X"], ["b", "X"]]
    put_workbook("split.xlsx", S=[["train", "test"], ["a", "b"]], Kohorte=people)
    assert "sheet Kohorte, line 1" in check_dataset("custom", "root").problems[0]


def tools(video_id="case1", track="tool"):
    source = open_source("custom", "root")
    rows = source.read(video_id).labels[track]
    return [None if row[0] < 0 else {*np.array(source.classes[track])[row > 0]} for row in rows]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tool/case1", "start,end,File,Stop/0,2,1,0/2,3,1,1/3,4,0,1/4,6,0,0"),
        ("tool/case1", "start,Stop,File/0,FALSE,TRUE/2,TRUE,TRUE/3,TRUE,FALSE/4,FALSE,FALSE"),
        ("tool/case1", "start,end,label/0,3,File/2,4,Stop"),
        ("tool/case1", "0,2,File/2,3,File + Stop/3,4,Stop/4,6,none"),
        ("case1", "start,end,phase,Tool/0,6,A,/2,4,,Stop/0,3,,File"),
        ("case1", "start,end,phase,File presence,Stop/0,2,A,1,0/2,3,A,1,1/3,4,B,0,1/4,6,B,0,0"),
    ],
)
def test_tools_are_columns_of_0_and_1_or_rows_that_overlap(name, text):
    write_painted_video(put("videos/case1.mp4", ""), even_times(2, 6))
    file = table(text, f"labels/{name}.csv")
    expected = [{"File"}, {"File"}, {"File", "Stop"}, {"Stop"}, set(), set()]
    assert tools() == expected
    assert main(["convert", str(file), "--out", "out"]) == 0
    file.unlink()
    Path("out/case1.csv").rename("root/labels/case1.csv")
    assert tools() == expected


def test_one_tool_is_enough_and_a_row_may_be_unlabelled():
    table("second,Hook/0,1/1,/2,0", "labels/tool/case1.csv")
    assert tools() == [{"Hook"}, None, set()]
    table("start,end,Hook,Bag/0,1,1,/1,2,1,1", "labels/tool/case1.csv")
    assert tools() == [{"Hook"}, {"Hook", "Bag"}]
    table("start,end,Hook,Bag/0,1,1,/1,2,0,1", "labels/tool/case1.csv")
    with pytest.raises(UserError, match="line 2: Bag is blank"):
        tools()


def test_any_track_can_be_made_multi_label():
    table("start,end,Werkzeug/0,3,Haken/2,4,Zange")
    follow_the_advice()
    assert tools(track="werkzeug") == [{"Haken"}, {"Haken"}, {"Haken", "Zange"}, {"Zange"}]


def test_a_models_numbers_are_no_labels():
    for text in (
        "second,time,phase,p:phase:Start,p:phase:B,progress/0,00:00:00,B,0.0,1.0,1e-06",
        "frame,prediction,prob_0,Confidence,score/0,B,0.25,high,0.5",
    ):
        table(text)
        assert names() == ["B"] and [*open_source("custom", "root").classes] == ["phase"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"<worksheet", b'<!DOCTYPE w [<!ENTITY e "A">]><worksheet', "not a readable workbook"),
        (b"</sheetData>", b'</sheetData><mergeCells><mergeCell ref="A9:XFD99999"/>', "merges over"),
    ],
)
def test_a_workbook_cannot_expand_entities_or_fill_the_memory(old, new, message):
    put_workbook("plain.xlsx", S=[["start", "end", "label"], [0, 2, "A"]])
    file = put("labels/case1.xlsx", "")
    with zipfile.ZipFile("root/plain.xlsx") as plain, zipfile.ZipFile(file, "w") as changed:
        for name in plain.namelist():
            changed.writestr(name, plain.read(name).replace(old, new))
    with pytest.raises(UserError, match=message):
        read_sheet(file)
