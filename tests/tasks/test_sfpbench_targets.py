"""Each target on a timeline that is small enough to work out in full."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmsurg import UserError
from mmsurg.sources import open_source, read_surgeries, resolve_split
from mmsurg.tasks import (
    OnsetSampler,
    Setting,
    SlidingWindowSampler,
    Task,
    frame_offsets,
    long_term,
    published,
    short_term,
    state_change_times,
)

INF = np.inf
# Labels start at 10 s. Phase 2 is skipped, and phase 1 returns.
PHASES = np.repeat([-1, 0, 1, 3, 1, 4], [10, 30, 30, 180, 30, 20])
CLASSES = {"phase": "abcde", "step": "abcde", "event": "xyz", "event_first": "xyz", "verb": "uv"}


def clips(sampler, tracks, track="phase", protocol="standard", training=False, has_frame=None):
    has_frame = np.ones(len(tracks[track]), bool) if has_frame is None else has_frame
    return sampler(tracks, has_frame, Setting(track, CLASSES, protocol, training))


def test_sfp_1_counts_from_the_last_frame_to_the_end_of_the_labels():
    tracks = {"phase": np.r_[PHASES, [-1] * 50]}
    times, minutes, _ = clips(SlidingWindowSampler(target="rsd"), tracks)
    assert times.tolist() == list(range(14, 300, 20))
    np.testing.assert_allclose(60 * minutes, range(287, 0, -20), rtol=1e-6)


def test_a_clip_needs_its_labels_and_frames_but_the_target_needs_no_frames():
    labels, has_frame = PHASES.copy(), np.arange(300) < 100
    labels[33] = -1
    has_frame[50] = False
    sampler = SlidingWindowSampler(target="rsd")
    times, minutes, _ = clips(sampler, {"phase": labels}, has_frame=has_frame)
    assert times.tolist() == [14, 74, 94] and (60 * minutes).round().tolist() == [287, 227, 207]


def test_sfp_2_with_a_skipped_phase_and_one_that_returns():
    times, targets, _ = clips(SlidingWindowSampler(target="transition"), {"phase": PHASES})
    seconds = {
        14: [0, 27, INF, 57, 267],
        54: [INF, 0, INF, 17, 227],
        74: [INF, 177, INF, 0, 207],
        234: [INF, 17, INF, 0, 47],
        254: [INF, 0, INF, INF, 27],
        294: [INF, INF, INF, INF, 0],
    }
    for time, waits in seconds.items():
        expected = np.minimum(waits, [[120], [180], [300]])
        np.testing.assert_allclose(60 * targets[times == time][0], expected, rtol=1e-6)


@given(st.lists(st.integers(-1, 3), min_size=1, max_size=40))
def test_minutes_until_equal_a_search_forwards(labels):
    found = long_term.minutes_until(np.array(labels), np.arange(len(labels)) + 1, 4)
    rests = [labels[now:] for now in range(len(labels))]
    expected = [[rest.index(k) if k in rest else INF for k in range(4)] for rest in rests]
    np.testing.assert_allclose(60 * found, expected, rtol=1e-6)


def test_the_published_countdown_goes_to_the_next_index_whichever_class_comes():
    found = published.next_class_countdown(PHASES, np.array([14, 43, 54, 74, 254]), 4, 5)
    expected = [
        [0, 27, INF, INF, INF],
        [INF, 0, 28, INF, INF],
        [INF, 0, 17, INF, INF],
        [INF, INF, INF, 0, 177],
        [INF, 0, 27, INF, INF],
    ]
    np.testing.assert_allclose(60 * found, expected, rtol=1e-6)


def test_cholect50s_published_countdown_gives_the_nth_change_to_c_plus_n():
    found, kept = published.coming_changes_countdown(PHASES, np.array([14, 74, 294]), 4, 7)
    expected = [[0, 27, 57, 237, 267, INF, INF], [INF, INF, INF, 0, 177, 207, INF]]
    np.testing.assert_allclose(60 * found[:2], expected, rtol=1e-6)
    assert kept.tolist() == [True, True, False]


def test_published_windows_are_chosen_by_what_follows():
    phases = np.repeat([1, 4, 2, 3], [140, 20, 80, 200])
    steps = np.repeat([1, 2, 3, 0], [130, 60, 20, 230])
    sampler = SlidingWindowSampler(target="rsd", clip_seconds=8, published="windows")
    # Of the starts 100, 120 ... 320: at 140 the phase is the last id, and from 200 no step follows.
    times = clips(sampler, {"phase": phases, "step": steps}, protocol="published").times
    assert times.tolist() == [108, 128, 168, 188]
    with pytest.raises(UserError, match="no benchmark for this data"):
        SlidingWindowSampler(target="rsd").task(Setting("phase", CLASSES, "published"))


def events(length, **spans):
    present = np.zeros((length, 3), np.int8)
    for name, own in spans.items():
        for start, end in own:
            present[start:end, "xyz".index(name)] = 1
    return present


def test_sfp_4_with_two_onsets_in_one_second_a_flicker_and_a_start_too_early():
    track = events(100, x=[(20, 30), (32, 40)], y=[(20, 24), (45, 47)], z=[(5, 9)])
    times, targets, horizons = clips(OnsetSampler(), {"event": track}, "event")
    # Quiet seconds, more than 15 from the start at 45, are 61 to 99. Two are spread over them.
    assert (times + horizons).tolist() == [5, *[20] * 3, 70, *[90] * 3]
    assert horizons.tolist() == [1, 1, 3, 5] * 2
    assert targets.tolist() == [[0, 0, 1, 0], *[[1, 1, 0, 0]] * 3, *[[0, 0, 0, 1]] * 4]


@pytest.mark.parametrize(("training", "ahead"), [(True, [1, 3, 5, 7]), (False, [1, 3, 5])])
def test_published_sfp_4_has_no_negatives_and_trains_on_seven_seconds(training, ahead):
    sampler, track = (
        OnsetSampler(classes=["Y", "x"], published="triplets"),
        events(60, x=[(20, 30)]),
    )
    found = clips(sampler, {"event": track}, "event", "published", training)
    assert (20 - found.times).tolist() == ahead and found.targets.tolist() == [[0, 1]] * len(ahead)


def test_sfp_5_looks_across_holes_and_keeps_its_clips_out_of_them():
    track = events(24, x=[(12, 13)], y=[(20, 24)])
    track[17:20] = -1
    assert np.argwhere(short_term.onsets(track, 0)).tolist() == [[12, 0], [20, 1]]
    found = clips(OnsetSampler(steady=0), {"event": track}, "event")
    assert found.times.tolist() == [11, 9, 7, 17, 15]


def test_published_sfp_5_reads_the_first_record_and_spaces_its_onsets():
    def at(*seconds):
        return [(second, second + 1) for second in seconds]

    first = events(260, x=at(100, 102), y=at(20, 48, 50, 80, 132), z=at(20, 58, 60, 141, 200))
    tracks = {"event": events(260), "event_first": first}
    found = clips(OnsetSampler(steady=0, published="events"), tracks, "event", "published")
    starts = {int(t + 1): row.tolist() for t, row, a in zip(*found, strict=True) if a == 1}
    x, y, z = np.eye(3).tolist()
    assert starts == {20: [0, 1, 1], 50: y, 60: z, 100: x, 102: x, 132: y, 200: z}


@given(st.sampled_from(["video", "images"]), st.integers(1, 8), st.integers(1, 12))
def test_no_frame_is_at_or_after_the_clips_end(kind, fours, seconds):
    offsets = frame_offsets(kind, 4 * fours, seconds)
    assert offsets[0] >= 0 and offsets[-1] < seconds and (np.diff(offsets) >= 0).all()
    assert frame_offsets(kind, 8, 8).tolist() == list(range(8))


@pytest.mark.parametrize(
    ("centre", "paper", "always_h", "constant", "clock"),
    [
        ("strasbourg", [11899, 3433, 6521], [0.325, 0.102], 32.2, 23.7),
        ("bern", [7555, 2207, 4308], [0.324, 0.106], 22.3, 17.7),
    ],
)
def test_multibypass140s_known_answers(real_data, centre, paper, always_h, constant, clock):
    source = open_source("multibypass140", real_data / "multibypass140")

    def build(target, track, ids):
        sampler = SlidingWindowSampler(target=target, clip_seconds=8, published="windows")
        setting, surgeries = (
            Setting(track, source.classes, "published"),
            read_surgeries(source, ids, None),
        )
        found = [sampler(s.labels, np.ones(s.seconds, bool), setting) for s in surgeries.values()]
        return [np.concatenate(field) for field in zip(*found, strict=True)][:2]

    split = resolve_split(source, f"{centre}_fold0")
    train, val, test = (build("rsd", "phase", ids) for ids in split.values())
    assert [len(times) for times, _ in (train, val, test)] == pytest.approx(paper, rel=0.01)
    rsd = Task.from_settings({"name": "rsd"})
    blind = rsd.fit_blind(*train).items()
    errors = [np.abs(rsd.predict_blind(*fitted, test[0]) - test[1]).mean() for fitted in blind]
    assert errors == [pytest.approx(constant, abs=0.05), pytest.approx(clock, rel=0.01)]
    for track, expected in zip(("phase", "step"), always_h, strict=True):
        task = Task.from_settings({"name": "transition", "protocol": "published"})
        (fitted,) = task.fit_blind(*build("transition", track, split["train"])).values()
        error = np.abs(build("transition", track, split["test"])[1] - fitted).mean()
        assert error == pytest.approx(expected, abs=6e-4)


def test_algorithm_2_on_grasps_training_cases_is_near_table_1(real_data):
    cases = json.loads((real_data / "psi_ava" / "runs.json").read_text())
    counts = {
        case: len(state_change_times(np.repeat(*np.array(tracks["step"]).T), 4, 90, 50))
        for case, tracks in cases.items()
    }
    assert [counts.pop("CASE007"), sum(counts.values())] == pytest.approx([427, 3191], rel=0.05)
