"""Clips at even steps, for SFP-I to SFP-III and for classifying clips."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mmaction.registry import TASK_UTILS

from mmsurg.errors import UserError, listing
from mmsurg.tasks import long_term, published
from mmsurg.tasks.clips import CLIP_SECONDS, Clips, Setting
from mmsurg.tasks.state_change import StateChangeSampler
from mmsurg.tasks.tracks import Tracks, covered, is_labelled, require_single_label


@TASK_UTILS.register_module()
@dataclass(frozen=True, kw_only=True)
class SlidingWindowSampler:
    """Chooses a clip every `stride` seconds.

    Args:
        target: "rsd", "transition", or the clip's most frequent "class".
        clip_seconds: The length of a clip.
        stride: Seconds from one clip to the next.
        horizons: For "transition", the minutes at which a wait is capped.
        unit: For "rsd", the minutes in which the paper reports, and a head regresses.
        published: How the paper chooses this dataset's clips: "state_change" or "windows".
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
        if self.target == "class" or (self.target == "transition" and rules):
            require_single_label(labels, setting.track)
        if rules == "state_change":
            times = StateChangeSampler()(tracks, has_frame, Setting("verb", setting.classes)).times
        elif rules == "windows":
            counts = {track: len(names) for track, names in setting.classes.items()}
            times = published.published_window_times(tracks, counts, length, self.stride)
        else:
            times = long_term.window_times(labels, length, self.stride)
        times = times[covered(has_frame & is_labelled(labels), times, length)]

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
