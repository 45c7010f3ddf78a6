import csv
import html
import http.server
import json
import os
import re
import shutil
import subprocess
import threading
import time
from functools import partial
from pathlib import Path

import av
import numpy as np
import pytest

from mmsurg import Predictor
from mmsurg.apis import evaluate
from mmsurg.cli import main
from mmsurg.media.live import shown_name
from mmsurg.prediction.answers import Prediction
from mmsurg.prediction.report import write_report
from mmsurg.prediction.timeline_files import write_csv, write_subtitles, write_timeline
from mmsurg.tasks import Task
from tests.helpers import cut_off, even_times, write_painted_video

NAMES = ["<script>document.title='ran'</script>", "=1+1", "Plain"]
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")


def forecast():
    """Ten seconds of class 0, a gap of two, and eight of class 1, with class 2 due at the end."""
    task = {
        "name": "forecast",
        "dataset": "custom",
        "track": "phase",
        "classes": NAMES,
        "horizons": [2, 5],
    }
    waits = np.full((20, 2, 3), [[2.0], [5.0]])
    waits[15:, :, 2] = 1
    values = {
        "probabilities": np.repeat([[0.9, 0.1, 0], [0.2, 0.8, 0]], 10, 0),
        "minutes_until_phase": waits,
        **{
            f"remaining{end}": np.full(20, v)
            for end, v in (("", 7.2), ("_low", 5.0), ("_high", 9.0))
        },
    }
    for rows in values.values():
        rows[10:12] = np.nan
    return Prediction(Task.from_settings(task), values)


def test_the_csv_json_and_subtitles_of_a_worked_example():
    write_csv(Path("a.csv"), forecast())
    rows = list(csv.DictReader(Path("a.csv").read_text("utf-8-sig").splitlines()))
    assert [int(row["second"]) for row in rows] == [*range(10), *range(12, 20)]
    assert (rows[-1]["phase"], rows[-1]["next_phase"], rows[0]["next_phase"]) == (
        "'=1+1",
        "Plain",
        "",
    )
    assert (rows[-1]["p:phase:=1+1"], rows[-1]["minutes_until:phase:Plain:within_5"]) == (
        "0.8",
        "1.0",
    )

    write_timeline(Path("a.json"), forecast(), "a.mp4", "")
    timeline = json.loads(Path("a.json").read_text())
    assert timeline["segments"]["phase"] == [
        {"start": 0, "end": 10, "label": NAMES[0]},
        {"start": 12, "end": 20, "label": "=1+1"},
    ]
    assert timeline["remaining"][9:13] == [7.2, None, None, 7.2]

    write_subtitles(Path("a.srt"), forecast())
    with av.open("a.srt") as subtitles:
        cues = [(p.pts, p.duration, bytes(p).decode()) for p in subtitles.demux() if p.size]
    assert [cue[:2] for cue in cues] == [(0, 10000), (12000, 3000), (15000, 5000)]
    assert cues[2][2] == "=1+1\nNext: Plain\nAbout 7 min left (5 to 9)" and "<" not in cues[0][2]


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
def test_in_a_browser_a_click_seeks_the_video_and_names_stay_text():
    video = write_painted_video(Path("<b>a #1.mp4"), even_times(5, 20))
    write_report(page := Path("report.html").absolute(), forecast(), video, truth=np.ones(20, int))
    probe = """<script>
        const report = () => document.body.dataset.seen = JSON.stringify([
            video.currentTime, document.title, document.getElementById("caption").textContent,
            document.querySelector("td").textContent,
        ]);
        video.onseeked = report;
        addEventListener("load", () => {
            const box = timeline.getBoundingClientRect();
            const clientX = box.left + 0.825 * box.width;
            timeline.dispatchEvent(new MouseEvent("click", {clientX}));
            report();
        });
    </script>"""
    page.write_text(page.read_text() + probe)
    flags = (
        "headless no-sandbox disable-gpu disable-quic no-first-run disable-background-networking"
    )
    flags += " disable-component-update disable-sync virtual-time-budget=3000 dump-dom"
    command = [
        CHROMIUM,
        *(f"--{flag}" for flag in flags.split()),
        "--user-data-dir=profile",
        page.as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    second, title, caption, cell = json.loads(html.unescape(re.search('data-seen="(.*?)"', dom)[1]))
    assert second == pytest.approx(16.5, abs=0.1) and caption == forecast().captions()[16]
    assert (title, cell) == ("<b>a #1.mp4: mmsurg report", NAMES[0])
    assert re.search('<label id="picker"[^>]* hidden', dom), "the video did not load"
    assert "not a medical device" in dom and "http" not in page.read_text().replace(
        "http-equiv", ""
    )


def test_one_bad_video_loses_no_other_and_nothing_holds_a_path_or_a_picture(
    models, tmp_path, capsys
):
    model, folder = models("forecaster"), tmp_path / "Smith"
    folder.mkdir()
    for name in ("a.mp4", "a.MOV", "c.mp4"):
        shutil.copy(model.video, folder / name)
    cut_off(
        write_painted_video(folder / "b.mp4", even_times(25, 20), options={"movflags": "faststart"})
    )
    (folder / "c.csv").write_text("start,end,label\n0,30,preparation\n")
    assert (
        main(
            ["predict", str(model.checkpoint), str(folder), "--out", "out", "--labels", str(folder)]
        )
        == 1
    )
    assert re.search(r"b\.mp4: the video is .*cut off (at|after) \d", capsys.readouterr().err)
    assert sorted({file.stem for file in Path("out").glob("[!.]*")}) == ["a", "a-2", "c"]
    texts = {file.name: file.read_text() for file in Path("out").iterdir()}
    assert not any(
        word in text for text in texts.values() for word in ("Smith", str(tmp_path), "base64")
    )
    assert "True phase" in texts["c.html"] and "True phase" not in texts["a.html"]

    assert (
        main(
            ["predict", str(model.checkpoint), str(folder / "c.mp4"), "--out", "out", "--pictures"]
        )
        == 0
    )
    assert Path("out/c.html").read_text().count("data:image/jpeg") == 8
    assert (
        main(["predict", str(model.checkpoint), str(folder / "c.mp4"), "--out", str(folder)]) == 1
    )
    assert (folder / "c.csv").read_text().startswith("start,end,label")


def as_transport_stream(video):
    with av.open(str(video)) as source, av.open("whole.ts", "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in (packet for packet in source.demux(video=0) if packet.size):
            packet.stream = stream
            target.mux(packet)
    return Path("whole.ts").read_bytes()


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def address():
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(QuietHandler, directory=".")
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://me:hunter2@127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("way", ["growing file", "pipe", "address"])
def test_live_prints_what_predict_gives(models, way, address, capsys, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    model = models("causal")
    data, source = as_transport_stream(model.video), "live.ts"

    def record():
        with open("live.ts", "ab") as file:
            for start in range(0, len(data), step := len(data) // 5 + 1):
                file.write(data[start : start + step])
                file.flush()
                time.sleep(0.2)

    if way == "address":
        source = f"{address}/whole.ts"
    else:
        (os.mkfifo if way == "pipe" else Path.touch)(Path("live.ts"))
        threading.Thread(target=record, daemon=True).start()
    capsys.readouterr()
    assert main(["predict", str(model.checkpoint), source, "--live", "--wait", "2"]) == 0
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    expected = Predictor.from_checkpoint(model.checkpoint).predict(model.video)
    np.testing.assert_allclose(
        [line["probabilities"] for line in lines], expected.probabilities, atol=1e-4
    )
    assert lines[5]["phase"] == expected.classes[expected.probabilities[5].argmax()]


def test_no_message_holds_a_streams_password(models, address, capsys, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for live in (["--live"], []):
        assert (
            main(["predict", str(models("causal").checkpoint), f"{address}/no?key=hunter2", *live])
            == 1
        )
        assert "hunter2" not in "".join(capsys.readouterr())
    assert shown_name("rtsp://me:a@b@camera:554/key?token=1") == "rtsp://camera:554"
    assert (
        shown_name("http://me:a/b@camera") == shown_name("http://c?password=p@ss") == "http://..."
    )


def test_a_namesake_overwrites_nothing_and_a_datasets_own_labels_give_the_truth(models):
    model = models("rsd")
    labels = f"{model.cfg.data.root}/labels"
    assert main(["predict", str(model.checkpoint), str(model.video), "--labels", labels]) == 0
    assert "True phase" in (report := Path("predictions/video06.html").read_text())
    write_painted_video(Path("video06.mp4"), even_times(25, 2))
    assert main(["predict", str(model.checkpoint), "video06.mp4"]) == 1
    assert Path("predictions/video06.html").read_text() == report


def test_clusters_reach_the_visualizer_tensorboard_and_the_report(models):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    model = models("student")
    cfg = model.cfg.copy()
    cfg.merge_from_dict(
        {
            "work_dir": "run",
            "default_hooks.visualization": dict(enable=True, interval=7, out_dir="shown"),
            "visualizer.vis_backends": [dict(type="TensorboardVisBackend")],
        }
    )
    evaluate(cfg, model.checkpoint)
    events = EventAccumulator(str(next(Path("run").rglob("events.*")))).Reload()
    assert sorted(events.Tags()["images"]) == sorted(f.stem for f in Path("shown").glob("*.png"))
    image = events.Images(events.Tags()["images"][0])[0]
    assert (image.width, image.height) == (2 * 224, 224)
    assert main(["predict", str(model.checkpoint), str(model.video), "--pictures"]) == 0
    assert Path("predictions/video06.html").read_text().count("data:image/jpeg") == 8
