"""Phase scores as an mmengine metric."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mmaction.registry import METRICS
from mmengine.logging import print_log

from mmsurg.errors import UserError
from mmsurg.evaluation.metrics import SavingMetric, require_finite
from mmsurg.evaluation.prediction_files import (
    ABOUT_FILE,
    SCORES_FILE,
    prediction_file_name,
    save_predictions,
)
from mmsurg.evaluation.results import RESULTS_FILE, Results
from mmsurg.output_folder import OutputFolder
from mmsurg.reporting.phase_tables import flat_scores, score_tables
from mmsurg.scores.phase import Timeline, phase_scores
from mmsurg.sources import source_class
from mmsurg.tasks.phase import PhaseTask

BOTH = "val+test"


@dataclass(frozen=True)
class _Result:
    truth: np.ndarray
    prediction: np.ndarray
    total_probability: float
    video_id: str
    subset: str
    length: int
    seconds: np.ndarray


@METRICS.register_module()
class PhaseMetric(SavingMetric):
    """See `phase_scores`. A video may come in several samples, which are put together.
    A clip from `SurgicalClipDataset`, with its `video_id` and `time`, answers for its last second.

    If validation videos come with the test videos, only the scores under "val+test/" count them.
    """

    default_prefix = "phase"

    def __init__(
        self,
        *,
        out_dir: str | None = None,
        background: Sequence[int] = (),
        prefix: str | None = None,
    ) -> None:
        super().__init__(out_dir=out_dir, prefix=prefix)
        self.background = background

    def file_names(self, video_ids: Iterable[str]) -> list[str]:
        return [*map(prediction_file_name, video_ids), ABOUT_FILE, SCORES_FILE, RESULTS_FILE]

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            truth, probabilities = (sample[key].cpu().numpy() for key in ("gt_label", "pred_score"))
            if "seconds" in sample:
                about = {key: sample[key] for key in ("video_id", "subset", "length", "seconds")}
            else:
                about, probabilities = _place_of_clip(sample), probabilities[None]
                truth = truth if truth.size == 1 else truth.argmax()
            self.results.append(
                _Result(truth, probabilities.argmax(-1), probabilities.sum(), **about)
            )

    def compute_metrics(self, results: list[_Result]) -> dict[str, float]:
        require_finite(np.array([result.total_probability for result in results]))
        lengths = {r.video_id: 0 for r in results}
        for result in results:
            lengths[result.video_id] = max(lengths[result.video_id], result.length)
        videos = {name: Timeline(*np.full((2, length), -1)) for name, length in lengths.items()}
        for result in results:
            videos[result.video_id].truth[result.seconds] = result.truth
            videos[result.video_id].prediction[result.seconds] = result.prediction

        meta, subset = self.dataset_meta, results[0].subset
        groups = {subset: {r.video_id: videos[r.video_id] for r in results if r.subset == subset}}
        if len(groups[subset]) < len(videos):
            groups[BOTH] = videos
        relaxed_as = meta["dataset"] if meta["track"] == "phase" else None
        scores = {
            name: phase_scores(
                group, meta["classes"], dataset=relaxed_as, background=self.background
            )
            for name, group in groups.items()
        }
        if folder := self.folder:
            self._save(folder, videos, scores)
            with folder.writing(RESULTS_FILE) as file:
                self._as_results(videos, videos.keys() - groups[subset]).save(file)
        both = flat_scores(scores[BOTH]) if BOTH in scores else {}
        return flat_scores(scores[subset]) | {f"{BOTH}/{name}": both[name] for name in both}

    def _save(
        self, folder: OutputFolder, videos: dict[str, Timeline], scores: dict[str, dict]
    ) -> None:
        for name, group in scores.items():
            title = "Validation and test videos together, as the HID-SSM paper reports them"
            title = title if name == BOTH else f"The {name} videos"
            print_log(f"{title}:\n{score_tables(group, per_phase=name != BOTH)}", logger="current")
        meta = self.dataset_meta
        source = source_class(meta["dataset"])(folder.path)
        predictions = {video_id: video.prediction for video_id, video in videos.items()}
        save_predictions(folder, source, meta["track"], meta["classes"], predictions)
        about = {
            "left_out": self.about.get("left_out", {}),
            "checkpoint": folder.checkpoint or None,
        }
        folder.write_json(SCORES_FILE, scores | about)
        print_log(f"Saved the predictions, for `mmsurg score`, in {folder.path}", logger="current")

    def _as_results(self, videos: dict[str, Timeline], with_val: set[str]) -> Results:
        rows = []
        for video_id, video in videos.items():
            seconds = np.flatnonzero((video.truth >= 0) & (video.prediction >= 0))
            place = (np.full(len(seconds), video_id), seconds, np.zeros_like(seconds))
            rows.append((*place, video.truth[seconds], video.prediction[seconds]))
        about = self.about | {
            "task": self.task_settings | {"name": PhaseTask.name},
            "with_val": sorted(with_val),
        }
        return Results(about, *map(np.concatenate, zip(*rows, strict=True)))


def _place_of_clip(sample: dict) -> dict[str, Any]:
    if not {"video_id", "time"} <= sample.keys():
        raise UserError('PhaseMetric needs PackActionInputs(meta_keys=["video_id", "time"]).')
    time = sample["time"]
    return {
        "video_id": sample["video_id"],
        "subset": "scored",
        "length": time,
        "seconds": np.array([time - 1]),
    }
