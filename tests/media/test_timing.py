"""Each frame at its own time, whatever the container did to the timestamps."""

from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmsurg import UserError
from mmsurg.media import CachedFrames, open_frames, timeline
from mmsurg.media.live import follow
from tests.helpers import read_paint
from tests.media.recordings import RATE, recorded, write_packed_avi, write_streams

FRAGMENTS = {"movflags": "frag_keyframe+empty_moov"}
FORMS = [
    *(("mp4", codec, None) for codec in ("h264", "h264 open", "mpeg4")),
    ("mp4", "h264", FRAGMENTS),
    *(("matroska", codec, None) for codec in ("h264", "mjpeg")),
    *(("mpegts", codec, None) for codec in ("h264", "h264 plain", "hevc", "mpeg2")),
    *(("avi", codec, None) for codec in ("h264", "h264 plain", "mpeg4", "mjpeg")),
    ("flv", "h264", None),
]


def saved(data, name="video.bin"):
    Path(name).write_bytes(data)
    return Path(name)


def assert_shows(path, numbers, live=True):
    """Picture n is on screen from n / RATE until the next, unless that is over a second later."""
    video, ticks = open_frames(path), np.arange(numbers[-1] + 1)
    place = np.searchsorted(numbers, ticks, side="right") - 1
    shown, following = np.array(numbers)[place], np.r_[numbers[1:], numbers[-1] + 1][place]
    has = (ticks == shown) | (following - shown <= RATE)
    assert video.duration == pytest.approx(len(ticks) / RATE, abs=0.002)
    assert video.has(ticks / RATE).tolist() == has.tolist()
    assert video.verify() == []
    for asked in (ticks[has], video.seconds() * RATE, ticks[-3:-2]):
        assert read_paint(video.at(asked / RATE)).tolist() == shown[asked].tolist()
    if live:
        frames = list(follow(str(path), patience=0, notify=lambda _: None))
        assert [round(time * RATE) for time, _ in frames] == numbers
        assert read_paint(np.stack([picture for _, picture in frames])).tolist() == numbers
    return video


@pytest.mark.parametrize(("form", "codec", "options"), FORMS)
@settings(max_examples=3)
@given(steps=st.lists(st.sampled_from([2, 3, 20, 40, 300]), min_size=2, max_size=4))
def test_dropped_frames_and_gaps_move_no_other_frame(form, codec, options, steps):
    pauses = [length for step in steps for length in (*[1] * 13, step)]
    numbers = np.cumsum([0, *pauses, *[1] * 13]).tolist()
    assert_shows(saved(recorded(form, codec, numbers, options=options)), numbers)


def test_a_gap_is_named_and_cannot_be_asked_for():
    video = open_frames(saved(recorded("mp4", "h264", [*range(50), *range(150, 200)])))
    assert video.seconds().tolist() == [0, 1, 6, 7]
    assert video.notes() == [
        "The video has no frames from 2.0 to 6.0 s. Those seconds are left out."
    ]
    for frames in (video, CachedFrames(video, 48)):
        with pytest.raises(UserError, match="no frame at 3 s"):
            frames.at([3])


def test_one_frame_a_second_has_no_gaps_even_if_some_are_late():
    video = open_frames(saved(recorded("matroska", "h264", [0, 26, 50, 77, 100, 150, 175])))
    assert video.seconds().tolist() == [0, 1, 2, 3, 4, 6, 7]


@pytest.mark.parametrize("b_frames", [1, 2, 3])
@pytest.mark.parametrize("gap", [0, 100])
def test_packed_b_frames_are_on_time(b_frames, gap):
    numbers = [*range(50), *range(50 + gap, 97 + gap)]
    assert_shows(write_packed_avi(Path("xvid.avi"), numbers, b_frames), numbers)


def test_a_real_xvid_file_gives_the_frames_of_a_plain_pass(real_data):
    with av.open(str(path := real_data / "xvid_sample.avi")) as container:
        plain = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    video = open_frames(path)
    assert (video.duration, video.verify()) == (len(plain) / 25, [])
    for numbers in (np.arange(len(plain)), np.arange(0, len(plain), 25), np.array([101])):
        np.testing.assert_array_equal(video.at(numbers / 25), plain[numbers])


def test_a_stream_that_was_copied_out_of_an_avi_is_put_in_order():
    source = saved(recorded("avi", "h264", numbers := [*range(60)]))
    with av.open(str(source)) as old, av.open("copy.mp4", "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in (packet for packet in old.demux(video=0) if packet.size):
            packet.stream, packet.pts = stream, packet.dts
            new.mux(packet)
    assert_shows(Path("copy.mp4"), numbers, live=False)


@pytest.mark.parametrize(
    ("codecs", "starts"),
    [
        (["h264"] * 3, [0, 0, 0]),
        (["h264 plain", "h264", "h264 plain"], [0, 30, 40]),
        (["mpeg2"] * 3, [0, 0, 0]),
        # So far back that FFmpeg takes it for a wrap of the clock.
        (["h264 open"] * 3, [90_000, 0, 0]),
    ],
)
def test_transport_streams_that_were_joined_byte_by_byte_play_one_after_another(codecs, starts):
    parts = [
        recorded("mpegts", codec, range(50 * part, 50 * part + 50), shift=start - 50 * part)
        for part, (codec, start) in enumerate(zip(codecs, starts, strict=True))
    ]
    video = assert_shows(saved(b"".join(parts)), [*range(150)])
    assert video.notes() == ["The timestamps start again at 2.0, 4.0 s. Time is counted on."]
    assert video.numbers_at(np.arange(6)).tolist() == [*range(0, 150, 25)]


@pytest.mark.parametrize(
    ("form", "options"), [("mp4", None), ("mp4", FRAGMENTS), ("matroska", None), ("flv", None)]
)
def test_joined_files_of_which_ffmpeg_would_lose_a_part_are_refused(form, options):
    with pytest.raises(UserError, match="joined from several files"):
        open_frames(saved(3 * recorded(form, "h264", range(50), options=options)))


@pytest.mark.parametrize(("form", "options"), [("mpegts", None), ("mp4", FRAGMENTS)])
def test_a_file_without_a_stated_length_is_refused_if_it_ends_inside_a_packet(form, options):
    whole = recorded(form, "h264", range(100), options=options)
    with av.open(str(saved(whole))) as container:
        packet = [*container.demux(video=0)][60]
    with pytest.raises(UserError, match="cut off"):
        open_frames(saved(whole[: packet.pos + 7]))


def test_a_transport_stream_that_ends_inside_a_frame_or_lacks_frames_is_noticed():
    whole = recorded("mpegts", "mpeg2", range(100))
    with av.open(str(saved(whole))) as container:
        packets = [*container.demux(video=0)]
    assert open_frames("video.bin").notes() == []
    assert packets[70].is_keyframe and packets[73].pts > packets[74].pts
    with pytest.raises(UserError, match="cut off"):
        open_frames(saved(whole[: packets[70].pos + 188]))
    (note,) = open_frames(saved(whole[: packets[74].pos])).notes()
    assert "trimmed there, or is cut off" in note


@pytest.mark.parametrize(("form", "codec"), [("asf", "wmv"), ("flv", "h264")])
def test_a_longer_sound_track_neither_looks_like_a_cut_nor_hides_one(form, codec):
    whole = recorded(form, codec, range(100), sound=7)
    assert_shows(saved(whole), [*range(100)], live=False)
    with av.open("video.bin") as container:
        cut = [*container.demux(video=0)][60].pos
    with pytest.raises(UserError, match="cut off"):
        open_frames(saved(whole[:cut]))


def test_an_avi_that_was_written_to_a_pipe_is_whole():
    piped = recorded("avi", "mpeg4", range(50), seekable=False)
    assert_shows(saved(piped), [*range(50)], live=False)


@pytest.mark.parametrize("codec", ["h264", "h264 open", "hevc", "mpeg2"])
def test_a_capture_that_starts_between_key_frames_counts_from_the_next(codec):
    whole = recorded("mpegts", codec, range(100))
    with av.open(str(saved(whole))) as container:
        packets = [packet for packet in container.demux(video=0) if packet.size]
    key = next(packet for packet in packets[2:] if packet.is_keyframe)
    first = round((key.pts - packets[0].pts) * key.time_base * RATE)
    video = open_frames(saved(whole[packets[2].pos :]))
    assert video.verify() == [] and "between two key frames" in video.notes()[0]
    assert read_paint(video.at([0, 1, 2])).tolist() == [first, first + RATE, first + 2 * RATE]
    live = np.stack([picture for _, picture in follow("video.bin", patience=0)])
    assert read_paint(live).tolist() == [*range(first, 100)]


def test_a_large_file_is_read_through_only_once(monkeypatch):
    monkeypatch.setattr(timeline, "_BYTES_WORTH_A_RECORD", 0)
    path = saved(recorded("mpegts", "h264", [*range(30), *range(90, 120)]))
    first = timeline.read_timeline(path)
    monkeypatch.setattr(timeline, "open_video", None)
    # Under another name for the file, only the record on disk can answer.
    assert timeline.read_timeline(path.absolute()) == first and first.gaps


@pytest.mark.parametrize(
    ("streams", "chosen", "notes"),
    [
        ([(96, 10, False), (192, 10, True)], 1, 1),
        ([(384, 1, True), (192, 10, False)], 1, 0),
        ([(192, 10, True), (96, 10, False), (96, 1, False)], 0, 1),
    ],
)
def test_the_main_stream_is_read_and_other_videos_are_named(streams, chosen, notes):
    video, told = open_frames(write_streams(Path("a.mkv"), *streams)), []
    assert read_paint(video.at([0, 1])).tolist() == [chosen] * 2 and len(video.notes()) == notes
    pictures = [picture for _, picture in follow("a.mkv", patience=0, notify=told.append)]
    assert read_paint(np.stack(pictures)).tolist() == [chosen] * 10 and told == video.notes()


@pytest.mark.parametrize(
    "streams", [[(192, 10, True), (192, 10, False)], [(96, 10, True), (192, 10, False)]]
)
def test_two_cameras_in_one_file_are_refused(streams):
    with pytest.raises(UserError, match=r"stream 0 .* and stream 1 \(192 x 48\).* -map 0:v:N"):
        open_frames(write_streams(Path("a.mkv"), *streams))
