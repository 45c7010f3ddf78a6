"""Live sources that stall, restart or outrun their reader. All are pipes or on the loopback."""

import os
import socket
import time
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

import av
import numpy as np
import pytest

from mmsurg import UserError
from mmsurg.media import live
from mmsurg.media.live import follow
from tests.helpers import read_paint
from tests.media.recordings import RATE, recorded


@contextmanager
def source_of(way, send, monkeypatch, header=""):
    """A pipe or an address to which `send` writes. It stays open unless that returns "close"."""
    done, server = Event(), socket.create_server(("127.0.0.1", 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    os.mkfifo(pipe := Path("pipe").absolute())

    def run():
        if way == "pipe":
            out = pipe.open("wb", buffering=0)
        else:
            (connection := server.accept()[0]).recv(9999)
            (out := connection.makefile("wb", 0)).write(f"HTTP/1.0 200 OK\r\n{header}\r\n".encode())
        with out:
            if send(out) != "close":
                done.wait(60)

    Thread(target=run, daemon=True).start()
    with server:
        yield str(pipe) if way == "pipe" else f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        done.set()


def numbers_of(frames):
    """Each frame's number, which must fit its time."""
    times, pictures = zip(*frames, strict=True)
    numbers = read_paint(np.stack(pictures)).tolist()
    assert numbers == [round(time * RATE) for time in times]
    return numbers


def pieces_of(data):
    """A transport stream's bytes, frame by frame."""
    Path("whole.ts").write_bytes(data)
    with av.open("whole.ts") as container:
        starts = [0, *[packet.pos for packet in container.demux(video=0) if packet.size][1:]]
    return [data[a:b] for a, b in zip(starts, [*starts[1:], len(data)], strict=True)]


@pytest.mark.parametrize("way", ["pipe", "address"])
def test_a_source_that_restarts_and_then_goes_quiet_inside_a_frame_loses_nothing(way, monkeypatch):
    second = pieces_of(recorded("mpegts", "mpeg2 plain", range(60, 120), shift=-60))
    data = recorded("mpegts", "mpeg2 plain", range(60)) + b"".join(second[:48]) + second[48][:188]
    notes = []
    with source_of(way, lambda out: out.write(data), monkeypatch) as source:
        numbers = numbers_of(follow(source, patience=1, notify=notes.append))
    assert numbers == [*range(108)]
    assert len(notes) == 2 and "start again at 2.4 s" in notes[0] and "Nothing has come" in notes[1]


def test_a_server_that_closes_ends_the_stream_unless_it_promised_more(monkeypatch):
    data, notes = recorded("mpegts", "h264", range(100)), []

    def send(out):
        out.write(data)
        return "close"

    with source_of("address", send, monkeypatch) as source:
        assert numbers_of(follow(source, notify=notes.append)) == [*range(100)]
    assert len(notes) == 1 and "closed the connection" in notes[0]
    Path("pipe").unlink()
    longer = source_of("address", send, monkeypatch, f"Content-Length: {2 * len(data)}\r\n")
    with longer as source, pytest.raises(UserError, match="broke off"):
        list(follow(source))


def test_a_pipe_to_which_nothing_is_ever_written_is_an_error():
    os.mkfifo("pipe")
    with pytest.raises(UserError, match=r"gave no frame.*--wait"):
        list(follow("pipe", patience=0))


def test_a_slow_reader_skips_ahead_of_a_live_source_and_says_so(monkeypatch):
    monkeypatch.setattr(live, "MOST_LAG_SECONDS", 0.3)
    pieces = pieces_of(recorded("mpegts", "h264 plain", range(100)))
    has_begun, is_sent, notes, frames = Event(), Event(), [], []

    def send(out):
        out.write(b"".join(pieces[:40]))
        has_begun.wait(60)
        for piece in pieces[40:]:
            out.write(piece)
            time.sleep(1 / RATE)
        is_sent.set()

    with source_of("pipe", send, monkeypatch) as source:
        for frame in follow(source, patience=2, notify=notes.append):
            frames.append(frame)
            has_begun.set()
            is_sent.wait(60)  # The first frame takes as long as the rest of the recording.
    assert numbers_of(frames)[0] == 0 and len(frames) < 60
    assert "slower than pipe" in notes[0] and "were skipped" in notes[1]


def test_a_slow_reader_gets_every_frame_of_a_finished_recording(monkeypatch):
    monkeypatch.setattr(live, "MOST_LAG_SECONDS", 0.5)
    Path("a.ts").write_bytes(recorded("mpegts", "h264", range(50)))
    notes = []
    frames = follow("a.ts", patience=0, notify=notes.append)
    first = next(frames)
    time.sleep(1)
    assert numbers_of([first, *frames]) == [*range(50)] and not notes
