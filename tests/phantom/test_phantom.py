from dataclasses import replace

import numpy as np
import pytest

from mmsurg import UserError
from mmsurg.media import open_frames
from mmsurg.phantom import write_phantom
from mmsurg.phantom.scene import Scene
from mmsurg.phantom.script import Script, write_script
from mmsurg.sources import read_dataset


def scene(script, cues):
    return Scene(script, np.random.default_rng(0), width=96, height=54, cues=cues)


def test_images_and_video_show_the_same_moments(phantom):
    surgery = read_dataset("cholect50", phantom)["VID01"]
    seconds = np.arange(surgery.seconds)
    images, video = (
        open_frames(p).at(seconds).astype(int) for p in (surgery.images, surgery.video)
    )
    assert np.abs(images - video).mean() < 0.8 * np.abs(images[1:] - video[:-1]).mean()


def test_scripts_vary_and_use_every_verb():
    scripts = [write_script(np.random.default_rng(seed), 600) for seed in range(12)]
    assert len({tuple(dict.fromkeys(script.phases)) for script in scripts}) > 2
    assert len({action.parts[1] for script in scripts for action in script.actions}) == 10


@pytest.mark.parametrize("cues", [True, False])
def test_only_cues_let_the_picture_know_the_future(cues):
    script = write_script(np.random.default_rng(1), 100)
    action = next(a for a in script.actions if a.enters < a.start - 3 and a.leaves < a.end)

    def frame(time, *actions):
        return scene(Script(script.phases, list(actions)), cues).render(time)

    longer = replace(action, end=action.end + 30, leaves=action.leaves + 30, gone=action.gone + 30)
    shows_onset = (frame(action.start - 2, action) != frame(action.start - 2)).any()
    shows_end = (frame(action.end - 2, action) != frame(action.end - 2, longer)).any()
    assert shows_onset == shows_end == cues


def test_a_seed_repeats_and_no_folder_is_overwritten(tmp_path):
    def write(name, **settings):
        write_phantom("cholect50", name, videos=3, seconds=20, height=16, mp4=False, **settings)
        return {
            p.relative_to(tmp_path / name): p.read_bytes() for p in (tmp_path / name).rglob("*.*")
        }

    assert write("a") == write("b") == write("a") != write("c", seed=1)
    with pytest.raises(UserError, match="not empty"):
        write("a", seed=1)
