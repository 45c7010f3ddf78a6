"""The files of annotation tools. Each sample holds Access at 2-20 s and Closure at 40-58 s."""

import csv
import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from mmsurg import UserError
from mmsurg.sources.formats.exports import read_export

TIMELINE = [("phase", "Access", 2, 20), ("phase", "Closure", 40, 58)]
ANVIL = """<?xml version="1.0" encoding="UTF-8"?>
<annotation><head><video src="D:\\films\\op1.mp4" master="true"/></head><body>
<track name="phase" type="primary">
<el index="0" start="2" end="20"><attribute name="type">Access</attribute></el>
<el index="1" start="40.0" end="58"><attribute name="type">Closure</attribute></el>
</track></body></annotation>"""
EAF = """<ANNOTATION_DOCUMENT><HEADER TIME_UNITS="milliseconds">
<MEDIA_DESCRIPTOR MEDIA_URL="file:///a/op1.wav" MIME_TYPE="audio/x-wav"/>
<MEDIA_DESCRIPTOR MEDIA_URL="file:///a/op1.mp4" MIME_TYPE="video/mp4" TIME_ORIGIN="2000"/></HEADER>
<TIME_ORDER><TIME_SLOT TIME_SLOT_ID="t1" TIME_VALUE="0"/>
<TIME_SLOT TIME_SLOT_ID="t2" TIME_VALUE="18000"/><TIME_SLOT TIME_SLOT_ID="t3" TIME_VALUE="38000"/>
<TIME_SLOT TIME_SLOT_ID="t4" TIME_VALUE="56000"/></TIME_ORDER><TIER TIER_ID="Phase">
<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a1" TIME_SLOT_REF1="t1" TIME_SLOT_REF2="t2">
<ANNOTATION_VALUE>Access</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a2" TIME_SLOT_REF1="t3" TIME_SLOT_REF2="t4">
<ANNOTATION_VALUE>Closure</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
</TIER></ANNOTATION_DOCUMENT>"""
BORIS = "Time,Behavior,Status\n2,Access,START\n20,Access,STOP\n40,Closure,START\n58,Closure,STOP\n"
AGGREGATED = "Observation id,Media file name,Subject,Behavior,Behavior type,Start (s),Stop (s)\n"
# At 25 frames a second.
REGIONS = [
    {"ranges": [{"start": 51, "end": 500}], "timelinelabels": ["Access"]},
    {"ranges": [{"start": 1001, "end": 1450}], "timelinelabels": ["Closure"]},
]
RESULT = [{"from_name": "videoLabels", "type": "timelinelabels", "value": v} for v in REGIONS]
UPLOAD = "/data/upload/3/0a1b2c3d-op1.mp4"
VIA_ATTRIBUTES = {"1": {"aname": "phase", "options": {"0": "Access", "1": "Closure"}}}


def task(*annotations, **data):
    return json.dumps([{"data": {"video": UPLOAD, **data}, "annotations": list(annotations)}])


SAMPLES = {
    "op1.anvil": ANVIL,
    "op1.eaf": EAF,
    "elan_seconds.txt": "Begin Time - ss.msec\tEnd Time - ss.msec\tDuration - ss.msec\tphase\n"
    "2.0\t20.0\t18.0\tAccess\n40.0\t58.0\t18.0\tClosure\n",
    "elan_msec.txt": '"#file:///op1.mp4 -- offset: 0"\n\n'
    "Begin Time - PAL\tBegin Time - msec\tEnd Time - PAL\tEnd Time - msec\tphase\n"
    "00:00:02:00\t2000\t00:00:20:00\t20000\tAccess\n00:00:40:00\t40000\t00:00:58:00\t58000\tClosure",
    "elan_rows.txt": "phase\t\t00:00:02.000\t2.0\t00:00:20.000\t20.0\t00:00:18.000\t18.0\tAccess\n"
    "phase\tDr A\t00:00:40.000\t40.0\t00:00:58.000\t58.0\t00:00:18.000\t18.0\tClosure\n",
    "elan_files.txt": "phase\t\t2.0\t20.0\tAccess\top1.eaf\t/a/op1.eaf\n"
    "phase\t\t40.0\t58.0\tClosure\top1.eaf\t/a/op1.eaf\n",
    "boris.csv": BORIS,
    "boris_offset.tsv": "Observation id\tone\n\nTime offset (s)\t-1,5\n\nTime\tBehavior\tStatus\n"
    "0,5\tAccess\tSTART\n18,5\tAccess\tSTOP\n38,5\tClosure\tSTART\n56,5\tClosure\tSTOP\n",
    "boris_8.csv": "Observation id;Time offset (s);Subject;Behavior;Behavior type;Time;Image index"
    "\r\na;0;;Access;START;2;50\r\na;0;;Access;STOP;20;500\r\n;;\r\n"
    "a;0;;Closure;START;40;1000\r\na;0;;Closure;STOP;58;1450\r\n",
    "boris_aggregated.csv": f"{AGGREGATED}a,C:/x/op1.mp4,No focal subject,Access,STATE,2,20\n"
    "a,C:/x/op1.mp4,No focal subject,Closure,STATE,40,58\n",
    "studio.json": task({"result": RESULT}, {"result": [], "was_cancelled": True}, fps=25),
    "studio_min.json": json.dumps([{"video": UPLOAD, "id": 1, "fps": 25, "videoLabels": REGIONS}]),
    "studio.csv": "annotation_id,annotator,fps,video,videoLabels\n"
    f'1,1,25,{UPLOAD},"{json.dumps(REGIONS).replace(chr(34), 2 * chr(34))}"\n',
    "via_segments.csv": "# Exported using VGG Image Annotator\n"
    "# CSV_HEADER = metadata_id,file_list,temporal_segment_start,temporal_segment_end,metadata\n"
    '"1_a","[""op1.mp4""]",2,20,"{""TEMPORAL-SEGMENTS"":""Access""}"\n'
    '"1_b","[""op1.mp4""]",40,58,"{""TEMPORAL-SEGMENTS"":""Closure""}"\n',
    "via_reordered.csv": "metadata,temporal_segment_end,# CSV_HEADER = metadata_id,"
    "temporal_segment_start,file_list\n"
    '"{""TEMPORAL-SEGMENTS"":""Access""}",20,1_a,2,"[""op1.mp4""]"\n'
    ",,# A comment,,\n"
    '"{""TEMPORAL-SEGMENTS"":""Closure""}",58,1_b,40,"[""op1.mp4""]"\n',
    "via.csv": f"# ATTRIBUTE = {json.dumps(VIA_ATTRIBUTES)}\n"
    "# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata\n"
    '"a","[""op1.mp4""]",0,"[2,20]","[]","{""1"":""0""}"\n'
    '"b","[""op1.mp4""]",0,"[3.5]","[2,1,1,9,9]","{""1"":""1""}"\n'
    '"c","[""op1.mp4""]",0,"[40,58]","[]","{""1"":""1""}"\n',
    "via.json": json.dumps(
        {
            "attribute": VIA_ATTRIBUTES,
            "file": {"7": {"fname": "op1.mp4"}},
            "view": {"1": {"fid_list": [7]}},
            "metadata": {
                "a": {"vid": "1", "z": [2, 20], "xy": [], "av": {"1": "0"}},
                "b": {"vid": "1", "z": [40, 58], "xy": [], "av": {"1": "1"}},
            },
        }
    ),
}


def put(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode())
    return Path(name)


def timeline(path, fps=None):
    return [span[1:5] for span in read_export(path, fps).spans]


@pytest.mark.parametrize("name", SAMPLES)
def test_every_tool_gives_the_same_timeline(name):
    export = read_export(put(name, SAMPLES[name]))
    assert [span[1:5] for span in export.spans] == TIMELINE and export.how
    assert {span.video for span in export.spans} < {"", "op1", "op1.mp4", "a", "one"}


@pytest.mark.parametrize(
    "text",
    [
        "start,end,behavior\n0,5,Access\n",
        "Time,Behavior,Status\n0,Access,checked\n",
        "case01\t00:00:02.000\t00:00:20.000\tAccess\n",
        "Begin time - minutes\tEnd time - minutes\tphase\n1\t2\tAccess\n",
        "VideoID;FrameNo;Phase\n7;0;1\n",
        "0 Access\n1 Closure\n",
        "",
    ],
)
def test_a_plain_table_is_no_export(text):
    assert read_export(put("annotations.csv", text)) is None and read_export(Path()) is None


def test_secondary_tracks_and_dependent_tiers_take_their_parents_times():
    tracks = """<track name="span" type="span" ref="phase"><el start="0" end="1"/></track>
    <track name="side" type="singleton" ref="phase"><el ref="1">
    <attribute name="hand">left</attribute><attribute name="tool">hook</attribute></el></track>
    <track name="step" type="subdivision" ref="phase"><el-group ref="0">
    <el><attribute name="a">x</attribute></el><el start="9"><attribute name="a">y</attribute></el>
    </el-group></track><track name="clip" type="primarypoint"><el time="7.4"/></track></body>"""
    assert timeline(put("a.anvil", ANVIL.replace("</body>", tracks)))[2:] == [
        ("span", "span", 2, 58),
        ("side_hand", "left", 40, 58),
        ("side_tool", "hook", 40, 58),
        ("step", "x", 2, 9),
        ("step", "y", 9, 20),
        ("clip", "clip", 7, 8),
    ]
    tier = """</TIER><TIER TIER_ID="side"><ANNOTATION><REF_ANNOTATION ANNOTATION_ID="b"
    ANNOTATION_REF="a2"><ANNOTATION_VALUE>left</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION></TIER>"""
    assert timeline(put("a.eaf", EAF.replace("</TIER>", tier)))[2:] == [("side", "left", 40, 58)]


def test_boris_gives_a_track_to_each_subject_category_modifier_and_to_events():
    header = "Subject,Behavior,Behavioral category,Modifier #1,Behavior type,Start (s),Stop (s)\n"
    rows = "Surgeon,cut,,left,STATE,1,4\n,Hook,Tool,None,STATE,2,5\n,clip,,,POINT,3.5,3.5\n"
    assert timeline(put("a.csv", header + rows + ",clip,,,POINT,3.9,3.9\n")) == [
        ("surgeon", "cut", 1, 4),
        ("surgeon_modifier_1", "left", 1, 4),
        ("tool", "Hook", 2, 5),
        ("event", "clip", 3, 4),
    ]


def test_a_boris_subject_is_a_patient_only_if_it_goes_with_the_video():
    def patients(*subjects):
        rows = "".join(f"o{n},{n}.mp4,{who},cut,STATE,1,4\n" for n, who in enumerate(subjects))
        return [
            v.get("patient")
            for v in read_export(put("a.csv", AGGREGATED + rows)).variables.values()
        ]

    assert patients("P1", "P1", "P2") == ["P1", "P1", "P2"]
    assert patients("surgeon", "surgeon") == patients("No focal subject", "") == [None, None]


def test_a_tier_of_notes_or_of_the_patient_is_no_track():
    header = "Begin Time - ss.msec\tEnd Time - ss.msec\tphase\tComments\tPatient ID\n"
    export = read_export(put("a.txt", f'{header}2\t20\tAccess\t"fog\tP7\n40\t58\tClosure\t\tP7'))
    assert [span[1:5] for span in export.spans] == TIMELINE
    assert export.variables == {"": {"patient_id": "P7"}}


def test_two_annotators_of_one_video_are_kept_apart():
    studio = read_export(put("a.json", task({"result": RESULT}, {"result": RESULT[:1]})), 25)
    assert [span.video[-1] for span in studio.spans] == ["1", "1", "2"]
    rows = "ann,op1.mp4,,cut,STATE,1,4\nbob,op1.mp4,,cut,STATE,2,4\n"
    assert [s.video for s in read_export(put("a.csv", AGGREGATED + rows)).spans] == ["ann", "bob"]


def test_a_boris_workbook_has_a_sheet_for_each_observation():
    book = Workbook()
    for sheet in (book.active, book.create_sheet()):
        for row in [["Observation id", sheet.title], *csv.reader(BORIS.splitlines())]:
            sheet.append(row)
    book.save("a.xlsx")
    assert timeline(Path("a.xlsx")) == 2 * TIMELINE


def test_an_mstcn_folder_has_labels_or_ids_for_each_frame():
    put("d/mapping.txt", "0 Closure\n1 Access\n")
    put("d/groundTruth/a.txt", "Access\nAccess\nAccess\nClosure\n")
    put("d/groundTruth/b.txt", "0\r\n1\r\n")
    export = read_export(Path("d"), 2)
    assert [span[:1] + span[2:5] for span in export.spans] == [
        ("a", "Access", 0, 1.5),
        ("a", "Closure", 1.5, 2),
        ("b", "Closure", 0, 0.5),
        ("b", "Access", 0.5, 1),
    ]
    assert export.classes == {"phase": ["Closure", "Access"]}
    with pytest.raises(UserError, match="mmsurg convert d --out converted --fps N"):
        read_export(Path("d"))


BOMB = (
    '<!DOCTYPE a [<!ENTITY x "Access"><!ENTITY y "&x;&x;">]>\n<annotation><body/>&y;</annotation>'
)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.anvil", BOMB, "entities"),
        ("a.eaf", '<!DOCTYPE a [<!ENTITY x SYSTEM "a.txt">]><a>&x;</a>', "entities"),
        ("a.anvil", ANVIL[:-30], "line 5: not valid XML"),
        ("a.anvil", ANVIL.replace('"58"', '"38"'), "line 5: 'Closure' runs from 40 to 38"),
        ("a.eaf", EAF.replace(' TIME_VALUE="38000"', ""), "line 9: .* no times of its own"),
        ("a.csv", BORIS.replace("58,Closure,STOP\n", ""), "line 4: 'Closure' starts and never"),
        ("a.csv", BORIS.replace("2,Access,START\n", ""), "line 2: 'STOP' of 'Access' is out of"),
        ("a.csv", BORIS.replace("20,", "soon,"), "line 3: 'soon' is no time"),
        (
            "a.csv",
            "Time,Behavior,Status,Side\n1,a,START,l\n2,a,STOP,r",
            "line 3: the column 'side'",
        ),
        ("a.txt", "Begin Time - PAL\tEnd Time - PAL\tphase\n", "line 1: export it again"),
        ("a.json", task({"result": RESULT}), "24 if the tag has none.* --fps N"),
        ("a.csv", SAMPLES["via_segments.csv"].replace("}", ""), "line 3: not a segment"),
        ("a.csv", AGGREGATED, "no labelled stretch"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(name, text, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read_export(put(name, text))


@given(st.sampled_from(sorted(SAMPLES)), st.data())
def test_a_damaged_file_is_read_or_refused_clearly(name, data):
    text = SAMPLES[name]
    at, length = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 12))
    text = text[:at] + data.draw(st.text('019,.:\t\n"-e[]{}<>', max_size=3)) + text[at + length :]
    try:
        export = read_export(put(name, text))
    except UserError as error:
        assert name in str(error)
    else:
        assert export is None or all(0 <= span.start <= span.end for span in export.spans)


def rows_of(file, separator):
    return list(csv.reader(file.read_text().splitlines(), delimiter=separator))


def test_real_anvil_files(real_data):
    files = sorted((real_data / "label_formats/anvil").glob("*.anvil"))
    for file in files:
        found = re.findall(r'start="(.*?)" end="(.*?)">\s*<.*?>(.*?)<', file.read_text())
        expected = [("operative_steps", label, float(a), float(b)) for a, b, label in found]
        assert timeline(file) == expected and len(expected) == 5
    assert len(files) == 6


def test_real_boris_files(real_data):
    folder = real_data / "label_formats/boris"
    events = rows_of(folder / "test_export_events_tabular.csv", ",")[-8:]
    pairs = zip(events[::2], events[1::2], strict=True)
    expected = [(start[4], start[5], float(start[0]), float(stop[0])) for start, stop in pairs]
    for suffix in ("csv", "xlsx"):
        assert timeline(folder / f"test_export_events_tabular.{suffix}") == expected

    (file,) = folder.glob("*.tsv")
    rows, found = rows_of(file, "\t")[1:], timeline(file)
    states = [
        (row[9].replace("No focal subject", "phase"), row[10], float(row[14]), float(row[15]))
        for row in rows
        if row[13] == "STATE"
    ]
    assert [span for span in found if "event" not in span[0]] == states
    seconds = {int(float(row[14])) for row in rows if row[13] == "POINT"}
    assert {span[2:] for span in found if "event" in span[0]} == {(s, s + 1) for s in seconds}


def test_a_real_elan_export(real_data):
    header, *rows = rows_of(file := real_data / "label_formats/elan/test.txt", "\t")
    assert timeline(file) == [
        (tier, label, float(row[0][6:]), float(row[1][6:]))
        for row in rows
        for tier, label in zip(header[2:], row[2:], strict=True)
        if label
    ]


def test_real_cataract101_tables(real_data):
    folder = real_data / "label_formats/cataract101"
    export, names = read_export(folder), dict(rows_of(folder / "phases.csv", ";")[1:])
    assert [(span.video, round(span.start * 25), span.label) for span in export.spans] == [
        (f"case_{video}", int(frame), names[phase])
        for video, frame, phase in rows_of(folder / "annotations.csv", ";")[1:]
    ]
    lengths = {f"case_{row[0]}": int(row[1]) for row in rows_of(folder / "videos.csv", ";")[1:]}
    assert {span.video: round(span.end * 25) for span in export.spans} == lengths
    assert (
        read_export(folder / "videos.csv").spans == read_export(folder / "phases.csv").spans == []
    )


def test_real_mstcn_files(real_data):
    def frames(spans):
        return [span.label for span in spans for _ in range(round(15 * (span.end - span.start)))]

    folder = real_data / "label_formats/mstcn"
    export = read_export(folder, 15)
    for video in ("S1_Cheese_C1", "S1_Coffee_C1", "S1_Tea_C1"):
        own = [span for span in export.spans if span.video == video]
        assert frames(own) == (folder / f"{video}.txt").read_text().split()
        results = folder / "results" / video
        assert frames(read_export(results, 15).spans) == results.read_text().split("\n")[1].split()
    # This mapping.txt belongs to another dataset.
    assert not export.classes and "mapping.txt lacks" in " ".join(export.how)
