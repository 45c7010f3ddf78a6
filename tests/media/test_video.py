import subprocess
import sys
from bisect import bisect_right
from fractions import Fraction
from itertools import accumulate

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmsurg import UserError
from mmsurg.media import CachedFrames, open_frames
from mmsurg.media.live import follow
from tests.helpers import cut_off, even_times, paint, read_paint, write_painted_video
from tests.media.recordings import write_colour

_gaps = np.random.default_rng(0).choice([20, 40, 40, 100, 330], 90)
TIMES = {
    "25": even_times(25, 8),
    "29.97": even_times(Fraction(30000, 1001), 8),
    "50": even_times(50, 8),
    "variable": list(accumulate((Fraction(int(gap), 1000) for gap in _gaps), initial=Fraction(0))),
}
CASES = [
    *((rate, start, "mp4", "bframes=3") for rate in TIMES for start in (0, Fraction(37, 10))),
    ("25", 10, "ts", "bframes=3"),
    ("variable", 2, "mkv", "bframes=3"),
    ("50", 0, "mov", "bframes=3:open-gop=1"),
]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: "-".join(map(str, case)))
def painted(request, tmp_path_factory):
    rate, start, suffix, x264 = request.param
    path = tmp_path_factory.mktemp("video") / f"painted.{suffix}"
    return write_painted_video(path, TIMES[rate], start=start, x264=x264), TIMES[rate]


def test_the_painted_videos_have_b_frames(painted):
    with av.open(str(painted[0])) as container:
        stamps = [packet.pts for packet in container.demux(video=0) if packet.pts is not None]
    assert stamps != sorted(stamps)


@given(milliseconds=st.lists(st.integers(0, 7900), min_size=1, max_size=8))
def test_any_times_in_any_order_give_the_frame_on_screen(painted, milliseconds):
    path, shown_from = painted
    times = [ms / 1000 for ms in milliseconds]
    expected = [bisect_right(shown_from, Fraction(ms, 1000)) - 1 for ms in milliseconds]
    frames = open_frames(path)
    cached = CachedFrames(frames, 48)
    assert read_paint(frames.at(times)).tolist() == expected
    assert read_paint(cached.at(times)).tolist() == expected
    assert cached.numbers(times).tolist() == expected


def test_each_frame_appears_exactly_at_its_time(painted):
    path, shown_from = painted
    pictures = open_frames(path).at([float(time) for time in shown_from])
    assert (pictures.dtype, pictures.shape[1:]) == (np.uint8, (48, 192, 3))
    assert read_paint(pictures).tolist() == list(range(len(shown_from)))


def test_millisecond_timestamps_do_not_make_a_frame_late(tmp_path):
    path = write_painted_video(tmp_path / "ntsc.mkv", TIMES["29.97"])
    numbers = read_paint(open_frames(path).at([float(time) for time in TIMES["29.97"]]))
    assert numbers.tolist() == list(range(len(numbers)))


@pytest.mark.parametrize("time", [-0.1, 8.0, 100.0, float("nan")])
def test_a_time_outside_the_video_is_refused(tmp_path, time):
    frames = open_frames(write_painted_video(tmp_path / "short.mp4", TIMES["25"]))
    assert frames.duration == pytest.approx(8)
    with pytest.raises(UserError, match=r"no frame at|finite"):
        frames.at([1.0, time])


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})]
)
def test_a_cut_off_video_is_refused_on_opening(tmp_path, name, options):
    path = write_painted_video(tmp_path / name, even_times(25, 20), options=options)
    cut_off(path)
    with pytest.raises(UserError, match=rf"{name}.*cut off.*again"):
        open_frames(path)


def test_an_avi_is_read_if_whole_and_refused_if_cut_off(tmp_path):
    path = write_painted_video(tmp_path / "a.avi", even_times(25, 20), x264="bframes=0")
    assert read_paint(open_frames(path).at([19, 3])).tolist() == [475, 75]
    cut_off(path, 0.2)
    with pytest.raises(UserError, match="cut off at"):
        open_frames(path)


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "size", "options"),
    [
        ("b_frames.AVI", "libx264", "yuv420p", (192, 48), {"bf": "3"}),
        ("xvid.avi", "mpeg4", "yuv420p", (192, 48), {"bf": "2"}),
        ("mjpeg.avi", "mjpeg", "yuvj422p", (192, 48), {}),
        ("mpeg1.mpg", "mpeg1video", "yuv420p", (192, 48), {"bf": "2"}),
        ("mpeg2.MPG", "mpeg2video", "yuv420p", (192, 48), {"bf": "2"}),
        ("h264.mpg", "libx264", "yuv420p", (192, 48), {}),
        ("interlaced.mpg", "mpeg2video", "yuv420p", (192, 64), {"flags": "+ildct+ilme"}),
        ("interlaced.mts", "libx264", "yuv420p", (192, 64), {"flags": "+ildct+ilme"}),
        ("open_groups.ts", "mpeg2video", "yuv420p", (192, 48), {"bf": "2", "g": "12"}),
        ("ten_bit.MOV", "libx264", "yuv422p10le", (192, 48), {}),
        ("ten_bit_hevc.mkv", "libx265", "yuv420p10le", (192, 64), {"x265-params": "keyint=20"}),
        ("prores.mov", "prores_ks", "yuv422p10le", (192, 48), {}),
        ("odd_size.MP4", "libx264", "yuv444p", (193, 47), {}),
        ("vp9.webm", "libvpx-vp9", "yuv420p", (191, 49), {"deadline": "realtime"}),
    ],
)
def test_videos_as_recorders_write_them(tmp_path, name, codec, pixels, size, options):
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream(codec, 25, options)
        (stream.width, stream.height), stream.pix_fmt = size, pixels
        for number in range(200):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(paint(number))))
        container.mux(stream.encode())
    frames = open_frames(tmp_path / name)
    assert frames.duration == pytest.approx(8, abs=0.1)
    assert frames.verify() == []
    for numbers in (np.arange(0, 200, 25), np.arange(199), np.array([70, 71, 190])):
        pictures = frames.at(numbers / 25)
        assert pictures.shape[1:] == (*size[::-1], 3)
        assert read_paint(pictures).tolist() == numbers.tolist()


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_rotated_video_is_upright(tmp_path, degrees):
    stored = np.ascontiguousarray(np.rot90(paint(1234), -degrees // 90))
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 25)
        stream.height, stream.width = stored.shape[:2]
        stream.set_display_rotation(degrees)
        for _ in range(3):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(stored)))
        container.mux(stream.encode())
    assert read_paint(open_frames(tmp_path / "a.mp4").at([0])).tolist() == [1234]


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    with av.open(str(file := tmp_path / "a.mkv"), "w") as container:
        container.metadata["title"] = "Helene"
        stream = container.add_stream("libx264", 25, width=192, height=48)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(paint(7))) + stream.encode())
    file.write_bytes(file.read_bytes().replace(b"Helene", "Hélène".encode("cp1252")))
    assert read_paint(open_frames(file).at([0])).tolist() == [7]
    assert len([*follow(str(file), patience=0)]) == 1


def test_a_reader_that_is_dropped_does_not_hang_with_pyavs_log_on(tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (12, 480, 854, 3), np.uint8)
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "superfast"}, width=854, height=480)
        for picture in noise:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode())
    code = (
        "import av, gc, sys; from mmsurg.media import open_frames; av.logging.set_level(16)\n"
        "gc.freeze()\n"
        "for _ in range(20): next(open_frames(sys.argv[1])._decode()); gc.collect()"
    )
    assert (
        subprocess.run([sys.executable, "-c", code, tmp_path / "a.mp4"], timeout=60).returncode == 0
    )


def test_a_cut_off_file_is_an_error_when_followed_too(tmp_path):
    write_painted_video(file := tmp_path / "a.mkv", even_times(25, 20))
    cut_off(file)
    with pytest.raises(UserError, match="cut off"):
        list(follow(str(file), patience=0))


@given(numbers=st.sets(st.integers(0, 89), min_size=1, max_size=12))
def test_skimming_gives_the_bits_of_a_plain_pass(painted, numbers):
    video = open_frames(painted[0])
    moments = np.array([float(painted[1][number]) + 1e-3 for number in sorted(numbers)])
    skimmed, plain = (
        [(number, frame.to_ndarray().tobytes()) for number, frame in frames]
        for frames in (video._skim(moments, 0.0), video._select(moments))
    )
    assert skimmed == plain


def test_damage_in_the_middle_is_an_error_and_not_repeated_frames(real_data, tmp_path):
    data = bytearray((real_data / "clips" / "VID05_32s.mp4").read_bytes())
    data[1_000_000:1_003_000] = bytes(3000)
    (tmp_path / "hurt.mp4").write_bytes(data)
    frames = open_frames(tmp_path / "hurt.mp4")
    with pytest.raises(UserError, match=r"hurt.mp4.*damaged.*after \d+\.\d s"):
        frames.at(np.arange(32))
    assert len(frames.verify()) == 1


def test_real_frames_equal_decords(real_data):
    decord = pytest.importorskip("decord")
    path = real_data / "clips" / "VID25_current_3s.mp4"
    reader = decord.VideoReader(str(path))
    expected = np.stack([reader.next().asnumpy() for _ in range(51)])[[50, 0, 25]].astype(int)
    assert np.abs(open_frames(path).at([2, 0, 1]) - expected).mean() < 1.5


@pytest.mark.parametrize(
    ("size", "matrix", "tag"),
    [
        ((1280, 720), (0.2126, 0.0722), None),
        ((1280, 720), (0.299, 0.114), 6),
        ((854, 480), (0.299, 0.114), None),
        ((720, 576), (0.299, 0.114), None),
        ((720, 576), (0.2126, 0.0722), 1),
    ],
)
def test_colours_follow_the_tag_or_else_the_size(tmp_path, size, matrix, tag):
    path = write_colour(tmp_path / "a.mp4", size, matrix, tag)
    for picture in (open_frames(path).at([0])[0], next(follow(str(path), patience=0))[1]):
        assert picture[5, 5].tolist() == pytest.approx([180, 60, 50], abs=3)
