import shutil

import numpy as np
import pytest
import torch

from mmsurg import UserError
from mmsurg.engine import open_dataset
from mmsurg.sources import read_dataset
from tests.helpers import even_times, read_paint, tiny_config, write_painted_video

PLAIN = [dict(type="LoadClipFrames"), dict(type="PackClips")]
DECORD = [dict(type="DecordInit"), dict(type="DecordDecode"), dict(type="PackClips")]


def dataset(root, loop="train", **settings):
    clips = open_dataset(tiny_config(root), loop, **settings)
    clips.full_init()
    return clips


@pytest.mark.parametrize("pipeline", [PLAIN, DECORD], ids=["cache", "decord"])
def test_video_clips_show_the_papers_frames(own_phantom, pipeline):
    surgery = read_dataset("cholect50", own_phantom)["VID06"]
    write_painted_video(surgery.video, even_times(25, surgery.seconds))
    clips = dataset(own_phantom, "test", future=True, num_frames=8, size=48, pipeline=pipeline)
    for sample in (clips[index] for index in range(len(clips))):
        t = sample["data_samples"].time
        shown = [read_paint(clip.permute(1, 2, 3, 0).numpy()).tolist() for clip in sample["inputs"]]
        assert shown == [list(range(25 * s, 25 * s + 64, 8)) for s in (t - 4, t)]


def test_image_clips_repeat_the_four_labelled_frames(phantom):
    clips = dataset(phantom, prefer="images", num_frames=8, pipeline=PLAIN)
    info = clips.get_data_info(0)
    assert info["frame_inds"].tolist() == (info["time"] + np.arange(-4, 4).repeat(2)).tolist()
    assert (clips[0]["inputs"].shape, clips[0]["inputs"].dtype) == ((2, 3, 8, 32, 32), torch.uint8)
    assert clips.picture_kinds == {"images": 2}


def test_no_clip_touches_a_second_without_an_image(own_phantom):
    hole = int(dataset(own_phantom, prefer="images").videos["VID01"].times[2])
    (own_phantom / "videos" / "VID01" / f"{hole:06d}.png").unlink()
    clips = dataset(own_phantom, prefer="images")
    assert all(not t - 4 <= hole < t + 4 for t in clips.videos["VID01"].times)
    assert "1 labelled seconds have no frame" in clips.describe()


def test_a_samples_seed_decides_its_augmentation(phantom):
    clips = dataset(phantom)
    draws = [clips[0, seed]["inputs"] for seed in (0, 1, 2, 3, 0)]
    assert torch.equal(draws[0], draws[4])
    assert any(not torch.equal(draws[0], other) for other in draws[1:4])


def test_the_digest_follows_the_contents_and_not_the_place(phantom, own_phantom):
    assert dataset(phantom).contents_digest() == dataset(own_phantom).contents_digest()
    shutil.rmtree(own_phantom / "cholec80")
    assert dataset(phantom).contents_digest() != dataset(own_phantom).contents_digest()


def test_a_mistyped_option_is_named(phantom):
    with pytest.raises(UserError, match="no option frames"):
        dataset(phantom, frames=8)
