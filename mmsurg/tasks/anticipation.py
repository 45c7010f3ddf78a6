"""SFP-IV and SFP-V: which event starts in a few seconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mmaction.registry import TASK_UTILS

from mmsurg.errors import UserError, listing
from mmsurg.scores.resampling import Draws, Scores
from mmsurg.scores.sfpbench import anticipation_scores
from mmsurg.sources.formats.label_rows import label_key
from mmsurg.tasks import short_term
from mmsurg.tasks.base import ClipTask, register_task
from mmsurg.tasks.clips import Clips, Setting
from mmsurg.tasks.outputs import Decoded, Panel, Strips, Values, name_each
from mmsurg.tasks.tracks import Tracks, as_multi_label, covered


@register_task
class AnticipationTask(ClipTask):
    """The probability that each of the `outputs` starts. At horizon 0 it classifies the clip."""

    name, title = "anticipation", "Anticipation"

    @property
    def classes(self) -> list[str]:
        return list(self["outputs"])

    @property
    def told_horizons(self) -> Sequence[int]:
        return self["horizons"] if self.settings.get("is_told_horizon") else ()

    @property
    def _is_ahead(self) -> bool:
        return self["horizons"] != [0]

    def head_settings(self) -> dict[str, Any]:
        head = {"type": "AnticipationHead", "outputs": len(self.classes)}
        return head | {"is_told_horizon": bool(self.told_horizons)}

    def stock_label(self, target: np.ndarray) -> np.ndarray | int:
        return target if self._is_ahead else int(target.argmax())

    def scores(self, prediction: np.ndarray, target: np.ndarray, draws: Draws, **on: Any) -> Scores:
        events = self.classes[:-1] if self.settings.get("has_none") else self.classes
        return anticipation_scores(prediction, target, on["horizon"], events, draws)

    def score_columns(self) -> list[str]:
        return ["mAP", "F1", "Acc"]

    def output_columns(self, output: str) -> list[str]:
        columns = [f"p:{'event' if self._is_ahead else self.track}:{c}" for c in self.classes]
        return [f"{column}:in_{h}s" for h in self.told_horizons for column in columns] or columns

    def decode(self, values: Values) -> Decoded:
        ids = self._nearest(values).argmax(-1)
        return {"event" if self._is_ahead else self.track: (ids, self.classes)}

    def captions(self, values: Values) -> list[Sequence[str]]:
        if not self._is_ahead:
            return super().captions(values)
        texts = [f"Starting soon: {name}" for name in self.classes]
        if self.settings.get("has_none"):
            texts[-1] = "Nothing starts soon"
        return [name_each(self.decode(values)["event"][0], texts)]

    def panels(self, values: Values, truth: np.ndarray | None) -> list[Panel]:
        panels = super().panels({"probabilities": self._nearest(values)}, truth)
        if self._is_ahead:
            panels.append(Strips("Chance of starting soon", self._nearest(values), self.classes))
        return panels

    def notes(self) -> list[str]:
        if self.settings.get("has_none", True):
            return []
        return [
            "The answers are conditional on an event: the model cannot say that none is coming."
        ]

    @staticmethod
    def _nearest(values: Values) -> np.ndarray:
        """[seconds, classes]. A model that is told the horizon is read at its first."""
        probabilities = values["probabilities"]
        return probabilities[:, 0] if probabilities.ndim == 3 else probabilities


@TASK_UTILS.register_module()
@dataclass(frozen=True, kw_only=True)
class OnsetSampler:
    """Clips that end each of the `horizons` before one of the `classes` (default: all) starts.

    See `mmsurg.tasks.short_term`. `holes_are_quiet` is for labels that list only when something
    happens. `published` is "triplets" or "events". For events, the paper
    reads the track's `_first` twin and keeps each class's onsets `published_gaps` apart.
    """

    classes: Sequence[str | int] | None = None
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
            "name": AnticipationTask.name,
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
        return clips.only(covered(has_frame, clips.times, self.clip_seconds))

    def _columns(self, setting: Setting) -> list[int]:
        keys = [label_key(name) for name in setting.names]
        wanted = [self.classes] if isinstance(self.classes, str) else self.classes or setting.names
        if unknown := [name for name in wanted if label_key(str(name)) not in keys]:
            raise UserError(
                f"The {setting.track} track has no class {listing(unknown)}. Set "
                f"data.clip_sampler.classes to some of {listing(setting.names)}, or None for all."
            )
        return [keys.index(label_key(str(name))) for name in wanted]
