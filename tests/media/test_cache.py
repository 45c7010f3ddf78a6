import multiprocessing
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from mmsurg import UserError
from mmsurg.media import CachedFrames, VideoFile, fill_caches, open_frames
from tests.helpers import cut_off, even_times, paint, read_paint, write_painted_video


@pytest.fixture
def video(tmp_path):
    return write_painted_video(tmp_path / "case.mp4", even_times(25, 6))


def cache_of(path, size=48):
    return CachedFrames(open_frames(path), size, "cache")


def test_one_pass_fills_it_and_later_passes_only_add(video, monkeypatch):
    passes, scan = [], VideoFile.scan
    monkeypatch.setattr(VideoFile, "scan", lambda s, t: passes.append(t.tolist()) or scan(s, t))
    cache = cache_of(video)
    assert fill_caches([(cache, np.array([4, 0, 2.0, 4]))]) == 3
    first = {file: file.read_bytes() for file in cache.folder.glob("*.*")}
    assert fill_caches([(cache_of(video), np.array([2, 3.0]))]) == 1
    assert read_paint(cache_of(video).at([3, 0, 4, 2])).tolist() == [75, 0, 100, 50]
    assert passes == [[0, 2, 4], [3]]
    assert first == {file: file.read_bytes() for file in first}


def test_a_replaced_video_is_never_served_stale(video):
    assert read_paint(cache_of(video).at([1])) == [25]
    write_painted_video(video, even_times(25, 6), first_number=1000)
    assert read_paint(cache_of(video).at([1])) == [1025]


def test_an_image_replaced_with_its_size_and_date_kept_is_noticed(tmp_path):
    (folder := tmp_path / "frames").mkdir()
    Image.fromarray(paint(1)).save(file := folder / "0.bmp")
    before = file.stat()
    assert read_paint(cache_of(folder).at([0])) == [1]
    Image.fromarray(paint(2)).save(file)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size
    assert read_paint(cache_of(folder).at([0])) == [2]


def test_sizes_do_not_mix(video):
    assert [cache_of(video, size).at([0]).shape[1] for size in (48, 24, 48)] == [48, 24, 48]


def test_processes_that_fill_at_once_decode_each_frame_once(video):
    context, times = multiprocessing.get_context("fork"), np.arange(0, 6, 0.2)
    jobs = [(cache_of(video), times)]
    workers = [context.Process(target=fill_caches, args=(jobs,)) for _ in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(60)
    assert [worker.exitcode for worker in workers] == [0] * 4
    assert len(list(jobs[0][0].folder.glob("*.bin"))) == 1
    assert read_paint(cache_of(video).at(times)).tolist() == list(range(0, 150, 5))


def test_only_its_owner_can_read_it(video):
    (cache := cache_of(video)).fill([0])
    assert all(p.stat().st_mode & 0o077 == 0 for p in (cache.folder, *cache.folder.iterdir()))


def test_a_cut_part_is_made_again_and_a_changed_one_is_refused(video):
    (cache := cache_of(video)).fill([0, 1])
    cut_off(cut := next(cache.folder.glob("*.bin")))
    assert read_paint(cache_of(video).at([0, 1])).tolist() == [0, 25]
    (part,) = set(cache.folder.glob("*.bin")) - {cut}
    part.write_bytes(part.read_bytes()[::-1])
    with pytest.raises(UserError, match=r"damaged\. Delete"):
        cache_of(video).at([0])


def test_space_is_checked_before_anything_is_written(video, monkeypatch, tmp_path):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(UserError, match="MMSURG_CACHE"):
        fill_caches([(cache_of(video), np.arange(5.0))])
    assert not (tmp_path / "cache").exists()
