"""A scene as a video file or as 1 fps images."""

from pathlib import Path

import av
import cv2

from mmsurg.phantom.scene import Scene


def in_folder(file: Path) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


def write_images(
    folder: Path, scene: Scene, form: str = "{:06d}.png", *, first: int = 0, step: int = 1
) -> None:
    folder.mkdir(parents=True)
    for second in range(len(scene.script.phases)):
        picture = cv2.cvtColor(scene.render(second), cv2.COLOR_RGB2BGR)
        file = folder / form.format(first + step * second)
        file.write_bytes(cv2.imencode(file.suffix, picture)[1].tobytes())


def write_video(path: Path, scene: Scene, fps: int = 25) -> None:
    with av.open(str(in_folder(path).absolute()), "w") as container:
        stream = container.add_stream("libx264", fps, {"preset": "veryfast", "crf": "20"})
        stream.width, stream.height = scene.size.tolist()
        # PyAV converts with BT.601, and untagged HD would be read as BT.709.
        stream.codec_context.colorspace = 6
        for index in range(len(scene.script.phases) * fps):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(scene.render(index / fps))))
        container.mux(stream.encode())
