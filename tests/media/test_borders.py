"""Black borders are cut off, and nothing else is."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmsurg.media import CachedFeatures, CachedFrames, Shrink, open_frames
from mmsurg.media.borders import content_box
from mmsurg.media.cache_entries import list_entries
from tests.media.test_pruning import MeanColour


def tissue(height=120, width=160, low=60, high=220):
    coarse = np.random.default_rng(0).integers(low, high, (6, 8, 3), np.uint8)
    return cv2.resize(coarse, (width, height))


def padded(picture, rows=(0, 0), columns=(0, 0), black=0, noise=0.0):
    frame = np.pad(picture, (rows, columns, (0, 0)), constant_values=black)
    noisy = frame + np.random.default_rng(0).normal(0, noise, frame.shape)
    return noisy.clip(0, 255).round().astype(np.uint8)


def box(frame):
    return np.array([(part.start, part.stop) for part in content_box(frame)])


def round_picture():
    rows, columns = np.ogrid[:120, :160]
    return tissue() * (np.hypot(rows - 59.5, columns - 89.5) < 50)[..., None]


bars, blacks = st.tuples(st.integers(0, 50), st.integers(0, 50)), st.sampled_from([0, 16])


@given(bars, bars, blacks)
def test_bars_do_not_change_what_a_model_sees(rows, columns, black):
    found = Shrink(32, crop_borders=True)(padded(tissue(), rows, columns, black))
    np.testing.assert_array_equal(found, Shrink(32)(tissue()))


@given(bars, bars, blacks)
def test_a_round_picture_gives_its_bounding_box_between_any_bars(rows, columns, black):
    found = box(padded(round_picture(), rows, columns, black)) - [rows[:1], columns[:1]]
    np.testing.assert_allclose(found, [(10, 110), (40, 140)], atol=1)


def test_noise_captions_and_logos_in_the_bars_are_cut_off_with_them():
    frame = padded(tissue(480, 640), (40, 40), (160, 160), black=16, noise=1.5)
    for place in ((4, 100), (4, 130), (810, 500), (400, 545)):
        cv2.putText(frame, "12:34 CO2", place, cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 2)
    frame[300:440, 30:130] = (40, 90, 250)
    frame = cv2.imdecode(cv2.imencode(".jpg", frame)[1], cv2.IMREAD_COLOR)
    np.testing.assert_allclose(box(frame), [(40, 520), (160, 800)], atol=2)


def test_darkness_is_no_border():
    dark_edge, highlight, shaft = tissue(), np.zeros((120, 160, 3), np.uint8), tissue()
    shadow = np.broadcast_to(np.linspace(4, 20, 120, dtype=np.uint8)[:, None, None], shaft.shape)
    dark_edge[:, :60] = shadow[:, :60]
    highlight[20:50, 30:60], shaft[:, 60:80] = 255, 0
    for frame in (dark_edge, highlight, shaft, 0 * shaft, shadow):
        assert box(frame).tolist() == [[0, 120], [0, 160]]
    assert box(np.zeros((1, 1, 3), np.uint8)).tolist() == [[0, 1], [0, 1]]


def test_the_caches_keep_cropped_frames_apart():
    Path("images").mkdir()
    cv2.imwrite("images/0.png", padded(tissue(), columns=(40, 40)))
    plain, cropped = (
        CachedFrames(open_frames("images"), Shrink(32, crop), "cache") for crop in (False, True)
    )
    assert plain.at([0])[0, :, 0].max() < 5 and cropped.at([0]).min() > 50
    assert len({CachedFeatures(frames, MeanColour()).folder for frames in (plain, cropped)}) == 2
    holds = {entry.holds for entry in list_entries(plain.root)}
    assert holds == {"frames, 32 px", "frames, 32 px, cropped"}


@pytest.mark.parametrize("clip", ["VID05", "VID25"])
def test_real_frames_keep_their_box_over_time_and_between_bars(real_data, clip):
    frames = open_frames(real_data / "clips" / f"{clip}_32s.mp4").at(np.arange(0, 8))
    boxes = np.array([box(frame) for frame in frames])
    assert np.ptp(boxes, axis=0).max() <= 8 and boxes[0, 1, 0] > 40
    for frame, own in zip(frames[::4], boxes[::4], strict=True):
        found = box(padded(frame, (60, 60), (200, 200), black=16, noise=1))
        np.testing.assert_allclose(found - [[60], [200]], own, atol=8)
