"""The forecaster's scores, on the clips that SFPBench scores a clip model on."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from mmaction.registry import METRICS, TASK_UTILS

from mmsurg.errors import UserError
from mmsurg.evaluation.metrics import SavingMetric, require_finite, save_and_show
from mmsurg.evaluation.results import RESULTS_FILE, Results
from mmsurg.tasks import ClipSampler, ClipTask, Setting
from mmsurg.tasks.base import clip_task
from mmsurg.tasks.forecast import ForecastTask

COVERAGE = 0.8
# Minutes of remaining duration that count as much as one of waiting, in choosing a checkpoint.
_MINUTES_IN_UNIT = {"remaining": 60}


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

    def file_names(self, video_ids: Iterable[str]) -> list[str]:
        return [str(Path(name, RESULTS_FILE)) for name in self.tasks]

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            answers = {name: value.cpu().numpy() for name, value in sample["answers"].items()}
            require_finite(answers["remaining"])
            clips = {name: self._clips(name, sample, answers) for name in self._clip_tasks}
            self.results.append({"clips": clips, "seconds": self._seconds(sample, answers)})

    def compute_metrics(self, results: list[dict]) -> dict[str, float]:
        each = [video["seconds"] for video in results]
        seconds = {name: np.concatenate([video[name] for video in each]) for name in each[0]}
        misses = seconds.pop("misses")
        scores = {name: 100 * float(hits.mean()) for name, hits in seconds.items() if hits.size}
        scores["coverage"] = 100 * float((misses <= 1).mean())
        scores["widening"] = max(float(np.quantile(misses, COVERAGE)), 1e-3)

        errors = []
        for name, (task, _, _, output) in self._clip_tasks.items():
            columns = zip(*(video["clips"][name] for video in results), strict=True)
            about = self.about | {"task": task.settings, "is_per_second": True}
            tested = Results(about, *map(np.concatenate, columns))
            if not len(tested.time):
                continue
            if output != ForecastTask.blind_target:
                # A wait's best constant is its horizon, so this learns nothing from the test.
                blind = task.fit_blind(tested.time, tested.target)
                about["blind"] = {key: fitted.tolist() for key, fitted in blind.items()}
            found, shown = tested.plain_scores(), task.score_columns()
            scores |= {f"{name}/{key}".lstrip("/"): found[key] for key in shown if key in found}
            errors.append(found.get(shown[0], found["MAE"]) / _MINUTES_IN_UNIT.get(output, 1))
            if self.folder:
                save_and_show(tested, self.folder, str(Path(name, RESULTS_FILE)))
        if not errors:
            raise UserError("The videos are too short for a clip. Score longer ones.")
        return scores | {"error": float(np.mean(errors))}

    @cached_property
    def _clip_tasks(self) -> dict[str, tuple[ClipTask, ClipSampler, Setting, str]]:
        """Each task, its sampler, the sampler's setting, and the output that answers it."""
        meta, found = self.dataset_meta, {}
        # The model's "phase" is whichever track it was trained on.
        tracks = {"phase": meta["track"], "step": meta["step_track"]}
        for name, options in self.tasks.items():
            if track := tracks.get(options["track"]):
                sampler = TASK_UTILS.build(dict(options["clip_sampler"]))
                setting = Setting(track, meta["tracks"], options.get("protocol", "standard"))
                task = clip_task(sampler, meta["dataset"], setting)
                if not (output := task.forecaster_output(options["track"])):
                    raise UserError(f"A forecaster cannot answer the task {name}. Remove it.")
                found[name] = task, sampler, setting, output
        return found

    def _clips(self, name: str, sample: dict, answers: Mapping[str, np.ndarray]) -> list:
        (_, sampler, setting, key), tracks = self._clip_tasks[name], sample["tracks"]
        has_frame = np.isin(np.arange(len(tracks[setting.track])), sample["seconds"])
        times, targets, horizons = sampler(tracks, has_frame, setting)
        # A clip's last frame is that of the second before its end.
        prediction = answers[key][np.searchsorted(sample["seconds"], times - 1)]
        if prediction.shape != targets.shape:
            raise UserError(f"The forecaster's horizons are not those of the task {name}.")
        return [np.full(len(times), sample["video_id"]), times, horizons, targets, prediction]

    def _seconds(self, sample: dict, answers: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        truth = {name: value.cpu().numpy() for name, value in sample["truth"].items()}
        known = truth["label"] >= 0
        minutes = truth["remaining"], *(answers[f"remaining{end}"] for end in ("", "_low", "_high"))
        true, median, low, high = (np.log(values[known].clip(1e-20)) for values in minutes)
        # 1 at either end of the interval.
        misses = (true - median) / (np.where(true < median, low - 1e-9, high + 1e-9) - median)
        found = {"misses": misses}
        for name, prefix, target in (("phase", "", "label"), ("step", "step_", "step")):
            if target in truth:
                hits = answers[f"{prefix}probabilities"].argmax(-1) == truth[target]
                found[f"{name}_accuracy"] = hits[truth[target] >= 0]
        return found
