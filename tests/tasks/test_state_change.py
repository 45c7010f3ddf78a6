import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmsurg import UserError
from mmsurg.sources.public.cholect50_classes import TRIPLET_PARTS
from mmsurg.tasks import frame_offsets, state_change_targets, state_change_times


def algorithm_2(labels, w, stride_present, stride_absent):
    length, taken = len(labels), []

    def holds(start, stop, value):
        return (labels[start:stop] == value).all(0)

    def is_free(t):
        return all(abs(t - other) > w for other in taken)

    for before, after in ((0, 1), (1, 0)):
        for t in range(w, length - w):
            if (holds(t - w, t, before) & holds(t, t + w, after)).any() and is_free(t):
                taken.append(t)
    for value, stride in ((1, stride_present), (0, stride_absent)):
        for a in range(0, length, stride):
            for t in range(a + w, min(a + stride, length) - w):
                if holds(t - w, t + w + 1, value).any() and is_free(t):
                    taken.append(t)
                    break
    return sorted(t for t in taken if 4 <= t < length - 3 and (labels[t - 4 : t + 4] >= 0).all())


ROWS = st.sampled_from([[0, 0], [0, 1], [1, 0], [1, 1], [-1, -1]])


@settings(max_examples=300)
@given(
    runs=st.lists(st.tuples(ROWS, st.integers(1, 14)), max_size=12),
    window=st.integers(1, 5),
    strides=st.tuples(st.integers(1, 20), st.integers(1, 40)),
)
def test_it_equals_the_loops_written_out(runs, window, strides):
    labels = np.array([row for row, length in runs for _ in range(length)], int).reshape(-1, 2)
    times = state_change_times(labels, window, *strides)
    assert times.tolist() == algorithm_2(labels, window, *strides)
    assert state_change_targets(labels, times).shape == (len(times), 2)


def test_a_timeline_worked_out_by_hand():
    labels = np.zeros((40, 2), int)
    labels[8:30, 0] = 1
    # The onset at 8, the end at 30, one steady moment in each of [10, 20) and [20, 30), and the
    # first free background moment, 3, which is then dropped for want of a whole clip.
    times = state_change_times(labels)
    assert times.tolist() == [8, 13, 23, 30]
    assert state_change_targets(labels, times).tolist() == [[2, 3], [0, 3], [0, 3], [1, 3]]


def test_a_single_label_track_is_read_as_one_hot():
    steps = np.repeat([0, 2, -1, 1, 0], 12)
    one_hot = np.where(steps[:, None] < 0, -1, np.eye(3, dtype=int)[steps])
    assert state_change_times(steps, 4, 90, 50).tolist() == algorithm_2(one_hot, 4, 90, 50)


def test_the_known_counts_on_real_labels(real_data):
    verb_of_triplet = np.eye(10, dtype=int)[[verb for _, verb, _ in TRIPLET_PARTS]]
    videos = np.load(real_data / "cholect50_triplets" / "fold1.npz")
    tracks = [(videos[name] @ verb_of_triplet > 0).astype(int) for name in videos]
    targets = np.concatenate([state_change_targets(t, state_change_times(t)) for t in tracks])
    assert len(targets) == 2837
    assert np.bincount(targets.ravel()).tolist() == [3798, 772, 854, 22946]


def test_a_target_across_a_hole_is_refused():
    with pytest.raises(UserError, match="unlabelled"):
        state_change_targets(np.repeat([0, -1, 0], 5), [8])


def test_frame_offsets():
    assert (frame_offsets("video", 8) * 25).round(6).tolist() == list(range(0, 64, 8))
    assert frame_offsets("images", 8).tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert all(frame_offsets(k, n).max() < 4 for k in ("video", "images") for n in (4, 16, 20))
    with pytest.raises(UserError, match="multiple of 4"):
        frame_offsets("images", 6)
