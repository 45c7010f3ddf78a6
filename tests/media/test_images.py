import numpy as np
import pytest
from PIL import Image

from mmsurg import UserError
from mmsurg.media import open_frames
from tests.helpers import cut_off, paint, read_paint


def save(folder, names):
    for name, number in names.items():
        Image.fromarray(paint(number)).save(folder / name)
    return folder


def test_an_image_stands_for_one_second_and_no_longer(tmp_path):
    frames = open_frames(save(tmp_path, {"0.png": 0, "1.JPG": 1, "2.png": 2, "10.jpeg": 10}))
    assert read_paint(frames.at([10.5, 0, 2.99, 1, 0])).tolist() == [10, 0, 2, 1, 0]
    assert frames.has([-1, 2.99, 3, 9.99, 10, 11]).tolist() == [0, 1, 0, 0, 1, 0]
    with pytest.raises(UserError, match="no frame at 3 s"):
        frames.at([3])


def test_numbering_may_start_at_one_and_litter_is_ignored(tmp_path):
    save(tmp_path, {"video07_000001.png": 5, "video07_000001.jpg": 9, "video07_000002.jpg": 6})
    (tmp_path / "._video07_000003.png").write_bytes(b"resource fork")
    (tmp_path / "Thumbs.db").write_bytes(b"")
    frames = open_frames(tmp_path, first_number=1)
    assert frames.duration == 2
    assert read_paint(frames.at([0, 1])).tolist() == [5, 6]


def test_pictures_are_rgb_whatever_their_mode(tmp_path):
    Image.new("RGBA", (4, 2), (200, 100, 0, 255)).save(tmp_path / "0.png")
    assert open_frames(tmp_path).at([0])[0, 0, 0].tolist() == [200, 100, 0]


def test_two_recordings_in_a_folder_are_refused(tmp_path):
    with pytest.raises(UserError, match="both claim to be image 1"):
        open_frames(save(tmp_path, {"a_1.png": 0, "b_1.png": 1}))


@pytest.mark.parametrize("name", ["0.png", "0.jpg"])
def test_a_cut_off_image_is_named(tmp_path, name):
    cut_off(save(tmp_path, {name: 1234}) / name, 0.7)
    with pytest.raises(UserError, match=name):
        open_frames(tmp_path).at([0])


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize(
    ("orientation", "store"),
    [(2, np.fliplr), (3, lambda x: x[::-1, ::-1]), (6, np.rot90), (8, lambda x: np.rot90(x, -1))],
)
def test_an_image_is_turned_as_its_exif_tag_says(tmp_path, suffix, orientation, store):
    (tags := Image.Exif())[0x0112] = orientation
    Image.fromarray(store(paint(1234))).save(tmp_path / f"0.{suffix}", exif=tags)
    pictures = open_frames(tmp_path).at([0])
    assert pictures.shape == (1, 48, 192, 3) and read_paint(pictures) == [1234]
