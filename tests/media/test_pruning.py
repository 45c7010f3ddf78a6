"""`mmsurg cache`, and what becomes of the folders of release 0.3."""

import json
import multiprocessing
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmsurg.cli import main
from mmsurg.media import CachedFeatures, CachedFrames, fill_features, open_frames
from tests.helpers import paint, read_paint
from tests.media.recordings import recorded, write_colour, write_packed_avi, write_streams


class MeanColour:
    channels, batch_size, key, key_of_0_3 = 3, 4, "key", "key of 0.3"

    def moments(self, kind):
        return np.zeros(1)

    def __call__(self, frames):
        return 1 + frames.mean((1, 2, 3), dtype=np.float32)


def put(name, first=0):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(recorded("mp4", "h264", range(first, first + 50)))
    return Path(name)


def cached(path):
    (frames := CachedFrames(open_frames(path), 48, "cache")).fill(frames.source.seconds())
    fill_features([features := CachedFeatures(frames, MeanColour())], MeanColour())
    return frames, features


@pytest.fixture
def command(capsys):
    def run(*options, status=0):
        capsys.readouterr()
        assert main(["cache", "--dir", "cache", "--json", *options]) == status
        entries = json.loads(capsys.readouterr().out or "[]")
        return sorted((Path(e["source"] or "").name, e["state"]) for e in entries)

    return run


def test_new_dates_or_permissions_make_no_second_copy(command):
    video = put("a.mp4")
    folders = [cache.folder for cache in cached(video)]
    video.chmod(0o600)
    os.utime(video, (0, 0))
    assert command() == [("a.mp4", "current")] * 2
    assert [cache.folder for cache in cached(video)] == folders


def test_a_video_behind_a_link_is_kept_and_is_chosen_by_either_path(command):
    Path("videos").mkdir()
    (link := Path("videos/case01.mp4")).symlink_to(put("recorder/0930.mp4").absolute())
    cached(link)
    assert command("--prune") == []
    for place in ("videos", "recorder", str(link)):
        assert command("--video", place) == [("0930.mp4", "current")] * 2
    Path("recorder/0930.mp4").unlink()
    assert command("--prune") == [("0930.mp4", "gone")] * 2


def test_the_list_gives_each_folders_video_and_size(capsys):
    frames, _ = cached(video := put("a.mp4"))
    assert main(["cache", "--dir", "cache"]) == 0
    (row,) = [line for line in capsys.readouterr().out.splitlines() if "frames, 48 px" in line]
    size = sum(file.stat().st_size for file in frames.folder.iterdir())
    assert row.startswith(str(video.resolve())) and f"{size / 1000:.2f}kB" in row


def test_pruning_deletes_what_no_run_will_read_and_nothing_else(command):
    kept, _ = cached(put("kept.mp4"))
    gone, _ = cached(put("gone.mp4"))
    cached(put("changed.mp4"))
    Path("gone.mp4").unlink()
    put("changed.mp4", first=100)
    own = [gone.folder / "notes.txt", Path("cache/frames/0.bin"), Path("elsewhere/000000.npy")]
    for file in own:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    Path("cache", f"features-v2-{'0' * 24}").symlink_to(Path("elsewhere").absolute())
    assert command("--prune") == [("changed.mp4", "changed")] * 2 + [("gone.mp4", "gone")] * 2
    assert command() == [("kept.mp4", "current")] * 2
    assert read_paint(kept.at([1])) == [25]
    assert len(command("--prune", "--all")) == 2
    left = {file for file in Path("cache").rglob("*") if file.is_file() and file.suffix != ".lock"}
    assert left == {*own[:2]} and own[2].exists()


def test_entries_are_chosen_by_video_and_by_age(command):
    old = [cache.folder for cache in cached(put("old.mp4"))]
    cached(put("used.mp4"))
    cached(put("patient/a.mp4"))
    for file in Path("cache").glob("f*/*"):
        os.utime(file, (0, 0))
    cached("used.mp4")
    assert command("--video", "patient") == [("a.mp4", "current")] * 2
    assert len(command("--prune", "--video", "patient")) == 2
    assert command("--prune", "--older-than", "30") == [("old.mp4", "current")] * 2
    assert not any(folder.exists() for folder in old)
    for mistake in (["--video", "none"], ["--video", ""], ["--older-than", "-1"], ["--dir", ""]):
        command("--prune", *mistake, status=1)
    assert command() == [("used.mp4", "current")] * 2


def test_what_a_running_job_uses_is_kept(command):
    cached(put("idle.mp4"))
    context = multiprocessing.get_context("fork")
    is_ready, may_go_on = context.Event(), context.Event()

    def job():
        frames, features = cached(put("busy.mp4"))
        is_ready.set()
        may_go_on.wait(60)
        assert read_paint(frames.at([1])) == [25] and features.read().shape == (2, 3)

    (process := context.Process(target=job)).start()
    assert is_ready.wait(60)
    assert command("--prune", "--all", status=1) == [("idle.mp4", "current")] * 2
    may_go_on.set()
    process.join(60)
    assert process.exitcode == 0
    assert command("--prune", "--all") == [("busy.mp4", "current")] * 2


def images(orientation):
    Path("images").mkdir()
    for second in range(2):
        (tags := Image.Exif())[0x0112] = orientation if second else 1
        Image.fromarray(paint(second)).save(f"images/{second}.jpg", exif=tags)
    return Path("images")


def transport_stream(*parts):
    Path("a.ts").write_bytes(b"".join(recorded("mpegts", "h264", part) for part in parts))
    return Path("a.ts")


BT601, BT709 = (0.299, 0.114), (0.2126, 0.0722)
READ_RIGHTLY = {
    "mp4": lambda: put("a.mp4"),
    "images": lambda: images(1),
    "BT.601 in HD": lambda: write_colour(Path("a.mp4"), (1280, 720), BT601, tag=6),
}
MISREAD = {
    "Xvid": lambda: write_packed_avi(Path("a.avi"), [*range(49)], 2),
    "gap": lambda: transport_stream([*range(25), *range(100, 125)]),
    "restart": lambda: transport_stream(range(30), range(30)),
    "stream": lambda: write_streams(Path("a.mkv"), (96, 10, False), (192, 10, True)),
    "untagged HD": lambda: write_colour(Path("a.mp4"), (1280, 720), BT709),
    "turned images": lambda: images(3),
}


@pytest.mark.parametrize("kind", READ_RIGHTLY | MISREAD)
def test_folders_of_0_3_are_used_unless_it_misread_the_recording(kind, command):
    frames, features = cached(path := (READ_RIGHTLY | MISREAD)[kind]())
    earlier = [Path("cache", frames.name_of_0_3), features.folder_for(MeanColour.key_of_0_3)]
    for cache, folder in zip((frames, features), earlier, strict=True):
        (cache.folder.rename(folder) / "source.json").unlink()
    shutil.rmtree(next(Path("cache").glob("digests-*")))
    assert command() == [("", "unknown")] * 2 and command("--prune") == []

    frames = CachedFrames(open_frames(path), 48, "cache")
    missing = [frames.missing([0]).size, len(CachedFeatures(frames, MeanColour()).missing())]
    assert missing == [kind in MISREAD] * 2
    assert command("--prune") == [(path.name, "outdated")] * 2 * (kind in MISREAD)
