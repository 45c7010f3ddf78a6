"""Videos with the faults that recorders and converters leave. Each frame shows its number."""

import io
from types import SimpleNamespace

import av
import numpy as np

from tests.helpers import paint

RATE = 25
CODECS = {
    "h264": ("libx264", {"x264-params": "bframes=3:b-adapt=0:keyint=24:scenecut=0"}),
    "h264 open": ("libx264", {"x264-params": "b-adapt=0:keyint=24:scenecut=0:open-gop=1"}),
    "h264 plain": ("libx264", {"x264-params": "bframes=0:keyint=24"}),
    "hevc": ("libx265", {"preset": "ultrafast", "x265-params": "keyint=24:log-level=none"}),
    "mpeg2": ("mpeg2video", {"bf": "2", "g": "12"}),
    "mpeg2 plain": ("mpeg2video", {"g": "12"}),
    "mpeg4": ("mpeg4", {"bf": "2", "g": "12"}),
    "wmv": ("wmv2", {}),
    "mjpeg": ("mjpeg", {"strict": "-1"}),
}


def recorded(form, codec, numbers, *, shift=0, options=None, sound=0, seekable=True):
    """The bytes of a video that shows picture n at `(n + shift) / RATE` seconds.

    `sound` is the length of a silent sound track, in seconds.
    """
    data = io.BytesIO()
    file = data if seekable else SimpleNamespace(write=data.write)
    with av.open(file, "w", form, options or {}) as container:
        name, settings = CODECS[codec]
        stream = container.add_stream(name, RATE, dict(settings), width=192, height=64)
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if sound:
            track = container.add_stream("mp3", 22050, layout="mono")
            silence = np.zeros((1, 22050 * sound), np.int16)
            samples = av.AudioFrame.from_ndarray(silence, "s16p", "mono")
            samples.rate, samples.pts = 22050, 0
            container.mux([*track.encode(samples), *track.encode()])
        for number in numbers:
            frame = av.VideoFrame.from_ndarray(paint(number))
            frame.pts = number + shift
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return data.getvalue()


def write_packed_avi(path, numbers, b_frames):
    """As Xvid writes it: a B-frame shares the packet of a P-frame, and the start has a hole."""
    placeholder = bytes.fromhex("000001b6505f")
    with av.open(str(path), "w") as container:
        settings = {"bf": str(b_frames), "g": "1000", "sc_threshold": "1000000000"}
        stream = container.add_stream("mpeg4", RATE, settings, width=192, height=64)
        coded = []
        for place, number in enumerate(numbers):
            frame = av.VideoFrame.from_ndarray(paint(number))
            frame.pts = place
            coded += map(bytes, stream.encode(frame))
        first, *rest = [*coded, *map(bytes, stream.encode())]
        group_start = b"\0\0\1\xb3"
        packets = [first.replace(group_start, b"\0\0\1\xb2DivX503b1393p" + group_start, 1)]
        for start in range(0, len(rest), b_frames + 1):
            p_frame, *following = rest[start : start + b_frames + 1]
            packets += [p_frame + following[0], *following[1:], placeholder]
        slots = [0, *numbers[1 + b_frames :], *range(numbers[-1] + 1, numbers[-1] + 1 + b_frames)]
        for slot, data in zip(slots, packets, strict=True):
            packet = av.Packet(data)
            packet.stream, packet.time_base = stream, stream.codec_context.time_base
            packet.pts = packet.dts = slot
            packet.is_keyframe = slot == 0
            container.mux(packet)
    return path


def write_streams(path, *streams):
    """Each is (width, frames, is_default). Stream i shows the number i."""
    with av.open(str(path), "w", options={"default_mode": "passthrough"}) as container:
        added = [container.add_stream("libx264", 5, width=w, height=48) for w, _, _ in streams]
        for stream, (_, _, is_default) in zip(added, streams, strict=True):
            stream.disposition = int(is_default)
        for index, (stream, (_, frames, _)) in enumerate(zip(added, streams, strict=True)):
            for _ in range(frames):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(paint(index))))
            container.mux(stream.encode())
    return path


def write_colour(path, size, matrix, tag=None):
    """Two seconds of RGB 180, 60, 50, coded with the luma weights of red and blue in `matrix`."""
    (red, blue), (r, g, b) = matrix, np.array([180, 60, 50]) / 255
    luma = red * r + (1 - red - blue) * g + blue * b
    planes = (
        16 + 219 * luma,
        128 + 112 * (b - luma) / (1 - blue),
        128 + 112 * (r - luma) / (1 - red),
    )
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 1, {"preset": "ultrafast", "qp": "5"})
        (stream.width, stream.height), stream.pix_fmt = size, "yuv444p"
        if tag:
            stream.codec_context.colorspace = tag
        pixels = np.ones((3, *size[::-1]), np.uint8) * np.uint8(np.round(planes))[:, None, None]
        for _ in range(2):
            frame = av.VideoFrame.from_ndarray(pixels, "yuv444p")
            frame.colorspace = stream.codec_context.colorspace
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
