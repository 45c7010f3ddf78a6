"""Keeping the videos that shaped some weights, and their patients, out of the scores."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from mmengine.logging import print_log

from mmsurg.datasets import SurgeryDataset

# How a video was used, and a subset that it must then stay out of.
_LEAKS = (("chosen", "test"), ("trained", "test"), ("trained", "val"))


def leave_out_seen(
    record: Mapping[str, Any], file: str, datasets: Iterable[SurgeryDataset]
) -> None:
    """`record` has the `trained_on` and `chosen_on` of the weights or features in `file`."""
    for dataset in datasets:
        reasons = {}
        for use, subset in _LEAKS:
            seen, reason = {*record[f"{use}_on"]}, f"{file} or an ancestor was {use} on"
            for video_id in (v for v, its in dataset.subset_of.items() if its == subset):
                if seen & dataset.digests_of(video_id):
                    reasons[video_id] = reason
                elif any(seen & dataset.digests_of(v) for v in dataset.same_patient(video_id)):
                    reasons[video_id] = f"{reason} the patient of"
        is_by_bytes = record["format"] == 1 and record.get("task", {}).get("dataset") == "custom"
        if is_by_bytes and dataset.subset == "test":
            text = (
                f"{file} is from mmsurg 0.3 or earlier, and knows its videos by their bytes. If "
                "any has been converted or anonymised since, keep it out of the test yourself."
            )
            print_log(text, "current", logging.WARNING)
        if reasons:
            dataset.leave_out(reasons)
            text = f"Left out of {dataset.subset}, since {dataset.describe_left_out()}."
            print_log(text, "current", logging.WARNING)
