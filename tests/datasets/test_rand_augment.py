import numpy as np
import pytest
import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import RandAugment

from mmsurg.datasets import ClipRandAugment, rand_augment
from mmsurg.datasets.rand_augment import OPERATIONS, apply_operation
from mmsurg.media import open_frames


@pytest.fixture(scope="module")
def frame(phantom):
    return open_frames(phantom / "videos" / "VID01").at([15])[0]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_equals_torchvisions(frame, name, sign):
    magnitudes, is_signed = RandAugment._AUGMENTATION_SPACE[name]
    levels = magnitudes(11, *frame.shape[:2])
    magnitude = 0.0 if levels is None else float(levels[7]) * (sign if is_signed else 1)
    expected = RandAugment()._apply_image_or_video_transform(
        torch.tensor(frame).permute(2, 0, 1),
        name,
        magnitude,
        InterpolationMode.NEAREST,
        {"others": 0},
    )
    result = apply_operation(frame, name, 0.7 * sign)
    # torchvision truncates where OpenCV rounds, twice over in Color.
    assert np.abs(result - expected.permute(1, 2, 0).numpy().astype(int)).max() <= 2
    assert (result != frame).any()


@pytest.mark.parametrize("seed", range(20))
def test_one_draw_serves_all_frames_and_none_affects_another(frame, seed):
    def augment(frames):
        np.random.seed(seed)
        return ClipRandAugment()({"imgs": np.stack(frames)})["imgs"]

    first, _, last = augment([frame, frame // 3, frame])
    assert np.array_equal(first, last) and np.array_equal(first, augment([frame, 255 - frame])[0])


def test_two_operations_are_applied_on_average(frame, monkeypatch):
    calls = []
    monkeypatch.setattr(rand_augment, "apply_operation", lambda *call: calls.append(call[1:]))
    np.random.seed(0)
    for _ in range(1000):
        ClipRandAugment()({"imgs": [frame]})
    assert len(calls) == pytest.approx(2000, rel=0.05)
    assert set(calls) == {(name, strength) for name in OPERATIONS for strength in (0.7, -0.7)}
