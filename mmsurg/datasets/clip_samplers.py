"""Registered wrappers that let a config choose a task's clips and targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from mmaction.registry import TASK_UTILS

from mmsurg.errors import UserError, listing
from mmsurg.sources.label_rows import label_key
from mmsurg.tasks import (
    CLIP_SECONDS,
    STATES,
    Clips,
    Setting,
    as_multi_label,
    long_term,
    published,
    short_term,
    state_change_targets,
    state_change_times,
)

Tracks = Mapping[str, np.ndarray]


@TASK_UTILS.register_module()
@dataclass(frozen=True, kw_only=True)
class StateChangeSampler:
    """SurgFUTR's Algorithm 2. See `mmsurg.tasks.state_change_times`."""

    window: int = 3
    stride_present: int = 10
    stride_absent: int = 100
    clip_seconds: ClassVar[int] = CLIP_SECONDS

    def task(self, setting: Setting) -> dict[str, Any]:
        """What a head, a metric and a checkpoint need to know of the targets."""
        return {"name": "state_change", "states": list(STATES)}

    def __call__(self, tracks: Tracks, has_frame: np.ndarray, setting: Setting) -> Clips:
        """The clips of one surgery. `has_frame` says which seconds have pictures."""
        labels = as_multi_label(tracks[setting.track], len(setting.names))
        labels = np.where(has_frame[:, None], labels, -1)
        times = state_change_times(labels, self.window, self.stride_present, self.stride_absent)
        return Clips(times, state_change_targets(labels, times), np.zeros_like(times))


@TASK_UTILS.register_module()
@dataclass(frozen=True, kw_only=True)
class SlidingWindowSampler:
    """Clips every `stride` seconds. The `target` is "rsd", "transition", or the clip's "class".

    `published` names the paper's way of choosing clips for this dataset: "state_change" or
    "windows". `unit` is the minutes in which it reports, and a head regresses, the duration.
    """

    target: str
    clip_seconds: int = CLIP_SECONDS
    stride: int = 20
    horizons: Sequence[float] = long_term.HORIZON_MINUTES
    unit: float = 5.0
    published: str | None = None

    def task(self, setting: Setting) -> dict[str, Any]:
        if min(self.clip_seconds, self.stride, self.unit, *self.horizons) <= 0:
            raise UserError("The lengths and horizons in data.clip_sampler must be positive.")
        tasks: dict[str, dict[str, Any]] = {
            "rsd": {"name": "rsd", "unit": self.unit},
            "transition": {"name": "transition", "horizons": list(self.horizons)},
            "class": {"name": "anticipation", "horizons": [0], "outputs": setting.names},
        }
        if self.target not in tasks:
            raise UserError(f"The sampler's target is one of {listing(tasks)}, not {self.target}.")
        needed = ["verb"] if self.published == "state_change" else ["phase", "step"]
        setting.is_published(self.published, *needed)
        return tasks[self.target] | {"protocol": setting.protocol, "seconds": self.clip_seconds}

    def __call__(self, tracks: Tracks, has_frame: np.ndarray, setting: Setting) -> Clips:
        labels, count, length = tracks[setting.track], len(setting.names), self.clip_seconds
        rules = self.published if setting.protocol == "published" else None
        if rules == "state_change":
            verbs = Setting("verb", setting.classes)
            times = StateChangeSampler()(tracks, has_frame, verbs).times
        elif rules == "windows":
            counts = {track: len(names) for track, names in setting.classes.items()}
            times = published.published_window_times(tracks, counts, length, self.stride)
        else:
            times = long_term.window_times(labels, length, self.stride)
        times = times[long_term.covered(has_frame & long_term.is_labelled(labels), times, length)]

        kept = np.ones(len(times), bool)
        if self.target == "rsd":
            targets = long_term.remaining_minutes(labels, times)
        elif self.target == "class":
            targets = np.eye(count, dtype=np.int8)[long_term.majority(labels, times, length)]
        else:
            if rules == "state_change":
                minutes, kept = published.coming_changes_countdown(labels, times, length, count)
            elif rules == "windows":
                minutes = published.next_class_countdown(labels, times, length, count)
            else:
                minutes = long_term.minutes_until(labels, times, count)
            targets = long_term.cap_at(minutes, self.horizons)
        return Clips(times, targets, np.zeros_like(times)).only(kept)


@TASK_UTILS.register_module()
@dataclass(frozen=True, kw_only=True)
class OnsetSampler:
    """Clips that end each of the `horizons` before one of the `classes` (default: all) starts.

    See `mmsurg.tasks.short_term`. `holes_are_quiet` is for labels that list only when something
    happens. `published` is "triplets" or "events". For events, the paper
    reads the track's `_first` twin and keeps each class's onsets `published_gaps` apart.
    """

    classes: Sequence[str] | None = None
    steady: int = 3
    holes_are_quiet: bool = False
    horizons: Sequence[int] = short_term.HORIZON_SECONDS
    clip_seconds: int = 3
    published: str | None = None
    published_gaps: Sequence[int] = (0, 30, 40)

    def task(self, setting: Setting) -> dict[str, Any]:
        if min(self.clip_seconds, *self.horizons) < 1 or self.steady < 0:
            raise UserError("The lengths and horizons in data.clip_sampler must be positive.")
        twin = [f"{setting.track}_first"] if self.published == "events" else []
        is_published = setting.is_published(self.published, *twin)
        events = [setting.names[column] for column in self._columns(setting)]
        return {
            "name": "anticipation",
            "horizons": list(self.horizons),
            "outputs": events if is_published else [*events, short_term.NO_EVENT],
            "has_none": not is_published,
            "is_told_horizon": is_published,
            "protocol": setting.protocol,
            "seconds": self.clip_seconds,
        }

    def __call__(self, tracks: Tracks, has_frame: np.ndarray, setting: Setting) -> Clips:
        rules = self.published if setting.protocol == "published" else None
        track = tracks[f"{setting.track}_first" if rules == "events" else setting.track]
        present = as_multi_label(track, len(setting.names))[:, self._columns(setting)]
        present = present.clip(0) if self.holes_are_quiet else present
        starts = short_term.onsets(present, self.steady)
        if rules == "events":
            starts = short_term.spaced_onsets(starts, self.published_gaps)
        horizons = [*self.horizons, *([7] if rules and setting.is_training else [])]
        clips = short_term.anticipation_clips(
            present, starts, horizons, self.clip_seconds, negatives=rules is None
        )
        return clips.only(long_term.covered(has_frame, clips.times, self.clip_seconds))

    def _columns(self, setting: Setting) -> list[int]:
        keys = [label_key(name) for name in setting.names]
        wanted = [self.classes] if isinstance(self.classes, str) else self.classes or setting.names
        if unknown := [name for name in wanted if label_key(str(name)) not in keys]:
            raise UserError(
                f"The {setting.track} track has no class {listing(unknown)}. Set "
                f"data.clip_sampler.classes to some of {listing(setting.names)}, or None for all."
            )
        return [keys.index(label_key(str(name))) for name in wanted]
