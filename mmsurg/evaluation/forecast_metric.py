"""The forecaster's scores, on the clips that SFPBench scores a clip model on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmaction.registry import METRICS, TASK_UTILS

from mmsurg.errors import UserError
from mmsurg.evaluation.blind import fit_blind
from mmsurg.evaluation.metrics import SavingMetric, require_finite, save_and_show
from mmsurg.evaluation.results import Results
from mmsurg.tasks import Setting, long_term

COVERAGE = 0.8
# Minutes of remaining duration that count as much as one of waiting, in choosing a checkpoint.
_RSD_SCALE = 60


@METRICS.register_module()
class ForecastMetric(SavingMetric):
    """`tasks` gives, by name, the `track`, `clip_sampler` and `protocol` of some SFPBench tasks.

    Those whose track the dataset lacks are skipped. Accuracies, `coverage` and `widening` (by how
    much the intervals fall short of 80%) are over all labelled seconds. `error` joins the tasks.
    """

    default_prefix = "forecast"

    def __init__(self, *, tasks: Mapping[str, Mapping[str, Any]], **options: Any) -> None:
        super().__init__(**options)
        self.tasks = tasks

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            answers = {name: value.cpu().numpy() for name, value in sample["answers"].items()}
            require_finite(answers["remaining"])
            clips = {name: self._clips(name, sample, answers) for name in self._samplers()}
            self.results.append({"clips": clips, "seconds": self._seconds(sample, answers)})

    def compute_metrics(self, results: list[dict]) -> dict[str, float]:
        each = [video["seconds"] for video in results]
        seconds = {name: np.concatenate([video[name] for video in each]) for name in each[0]}
        misses = seconds.pop("misses")
        scores = {name: 100 * float(hits.mean()) for name, hits in seconds.items() if hits.size}
        scores["coverage"] = 100 * float((misses <= 1).mean())
        scores["widening"] = max(float(np.quantile(misses, COVERAGE)), 1e-3)

        errors = []
        for name, (sampler, setting) in self._samplers().items():
            rows = map(
                np.concatenate, zip(*(video["clips"][name] for video in results), strict=True)
            )
            task = {"dataset": self.dataset_meta["dataset"], "track": setting.track}
            task |= {"classes": setting.names, **sampler.task(setting)}
            tested = Results(self.about | {"task": task, "is_per_second": True}, *rows)
            if not len(tested.time):
                continue
            if task["name"] != "rsd":
                tested.about["blind"] = fit_blind(task, tested.time, tested.target)
            own = tested.plain_scores()
            scores |= {
                f"{name}/{key}".lstrip("/"): own[key] for key in tested.columns() if key in own
            }
            scale = _RSD_SCALE if task["name"] == "rsd" else 1
            errors.append(own.get(tested.columns()[0], own["MAE"]) / scale)
            if self.folder:
                save_and_show(tested, self.folder / name)
        if not errors:
            raise UserError("The videos are too short for a clip. Score longer ones.")
        return scores | {"error": float(np.mean(errors))}

    def _samplers(self) -> dict[str, tuple[Any, Setting]]:
        classes = self.dataset_meta["tracks"]
        # The model's "phase" is whichever track it was trained on.
        tracks = {"phase": self.dataset_meta["track"], "step": self.dataset_meta["step_track"]}
        return {
            name: (
                TASK_UTILS.build(dict(task["clip_sampler"])),
                Setting(tracks[task["track"]], classes, task.get("protocol", "standard")),
            )
            for name, task in self.tasks.items()
            if tracks.get(task["track"])
        }

    def _clips(self, name: str, sample: dict, answers: Mapping[str, np.ndarray]) -> list:
        (sampler, setting), tracks = self._samplers()[name], sample["tracks"]
        has_frame = np.isin(np.arange(len(tracks[setting.track])), sample["seconds"])
        times, targets, horizons = sampler(tracks, has_frame, setting)
        key = (
            "remaining" if sampler.target == "rsd" else f"minutes_until_{self.tasks[name]['track']}"
        )
        # A clip's last frame is that of the second before its end.
        prediction = answers[key][np.searchsorted(sample["seconds"], times - 1)]
        if prediction.shape != targets.shape:
            raise UserError(f"The forecaster's horizons are not those of the task {name}.")
        return [np.full(len(times), sample["video_id"]), times, horizons, targets, prediction]

    def _seconds(self, sample: dict, answers: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        truth = {name: value.cpu().numpy() for name, value in sample["truth"].items()}
        known = long_term.is_labelled(truth["label"])
        true, median, low, high = (
            np.log(values[known].clip(1e-20))
            for values in (
                truth["remaining"],
                *(answers[f"remaining{end}"] for end in ("", "_low", "_high")),
            )
        )
        # 1 at either end of the interval.
        misses = (true - median) / (np.where(true < median, low - 1e-9, high + 1e-9) - median)
        found = {"misses": misses}
        for name, key, labels in (
            ("phase", "", truth["label"]),
            ("step", "step_", truth.get("step")),
        ):
            if labels is not None:
                hits = answers[f"{key}probabilities"].argmax(-1) == labels
                found[f"{name}_accuracy"] = hits[labels >= 0]
        return found
