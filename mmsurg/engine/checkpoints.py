"""The record that a checkpoint carries about itself, and whether it fits a config.

docs/formats.md describes the record. It is JSON, with no path and no name of a video.
"""

import json
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmaction.registry import MODELS
from mmengine.logging import print_log
from mmengine.registry import DefaultScope
from torch import nn
from typing_extensions import Self

from mmsurg.datasets import SurgeryDataset
from mmsurg.datasets.feature_files import ABOUT_FILE, read_about
from mmsurg.engine.ranks import on_main
from mmsurg.engine.settings import flatten, lookup
from mmsurg.engine.stored_settings import plain_settings, safe_settings
from mmsurg.errors import UserError, listing
from mmsurg.evaluation.blind import fit_blind
from mmsurg.files import file_digest
from mmsurg.media.shrink import SHRINK_METHOD
from mmsurg.models.parts import with_defaults
from mmsurg.models.weights import load_exactly, local_copy, read_weight_file
from mmsurg.sources.label_rows import label_key
from mmsurg.version import __version__

FORMAT_VERSION = 1
# These shape training and not predictions, so a config may differ from a checkpoint in them.
_TRAINING_ONLY = {
    "loss_weights",
    "drop_path_rate",
    "ema_momentum",
    "top_k",
    "distill_temperature",
    "with_cp",
    "from_stage",
    "dropout",
}
_SET_IN_DATA = {"num_frames", "size"}
_LEAKS = (("chosen", "test"), ("trained", "test"), ("trained", "val"))


@dataclass(frozen=True)
class Checkpoint:
    """A weight file. `record` is None if mmsurg did not write it."""

    path: Path
    contents: dict[str, Any]
    record: dict[str, Any] | None
    digest: str

    @classmethod
    def read(cls, location: str | Path, *, foreign: bool = False) -> Self:
        path = local_copy(location)
        contents = read_weight_file(path, foreign=foreign)
        text = lookup(contents, "meta.mmsurg", None)
        record = json.loads(text) if text else None
        if record and record["format"] > FORMAT_VERSION:
            raise UserError(
                f"{path} was saved by mmsurg {record['mmsurg']} in a newer format. Upgrade mmsurg."
            )
        return cls(path, contents, record, file_digest(path))

    def build_model(self) -> Any:
        """The model in eval mode, from this file alone."""
        if self.record is None:
            raise UserError(f"{self.path} was not saved by mmsurg. Give a checkpoint that was.")
        with DefaultScope.overwrite_default_scope("mmaction"):
            model = MODELS.build(safe_settings(self.record["model"], self.path))
        self.load_into(model)
        model.record = self.record
        return model.eval()

    def load_into(self, model: nn.Module) -> None:
        load_exactly(model, self.contents["state_dict"], self.path)

    def require_model(self, settings: Mapping[str, Any], only: Iterable[str] | None = None) -> None:
        """Refuse settings under which the weights would load, perhaps, but mean something else."""
        if self.record is None:
            return
        stored = safe_settings(self.record["model"], self.path)
        own, saved = (plain_settings(with_defaults(s)) for s in (settings, stored))
        if only is None and own["type"] != saved["type"]:
            raise UserError(
                f"{self.path} holds a {saved['type']}, but the config builds a {own['type']}. "
                "Use the config that it was trained with."
            )
        if only is None and (own.get("backbone") is None) != (saved.get("backbone") is None):
            raise UserError(
                f"{self.path} was trained on features of your own. Give them as data.features."
                if own.get("backbone")
                else f"{self.path} makes its own features from videos. Leave data.features unset."
            )
        changes = [
            f"{'data' if name in _SET_IN_DATA else 'model'}.{name}={value}".replace(" ", "")
            for name, value in (dict.fromkeys(dict(flatten(own))) | dict(flatten(saved))).items()
            if (only is None or name.split(".")[0] in only)
            and _TRAINING_ONLY.isdisjoint(name.split("."))
            and lookup(own, name, None) != value
        ]
        if changes:
            raise UserError(
                f"{self.path} does not fit the config: it was trained with other settings. Use "
                f"its own config, or add --cfg-options {' '.join(changes)}"
            )

    def require_classes(self, classes: list[str]) -> None:
        if self.record and _names(self.record["task"]["classes"]) != _names(classes):
            raise UserError(
                f"{self.path} was trained on the classes {listing(self.record['task']['classes'])}"
                f", but the data has {listing(classes)}. Use its own dataset and data.track (for "
                "custom data, list its classes in classes.txt), or take only its backbone with "
                "model.backbone.pretrained."
            )

    def require_sampling(self, dataset: SurgeryDataset) -> None:
        if self.record and self.record["sampling"].keys().isdisjoint(dataset.picture_kinds):
            raise UserError(
                f"{self.path} was trained on {listing(self.record['sampling'])}, whose frames are "
                f"spaced unlike those of {listing(dataset.picture_kinds)}. Give this run the same "
                "pictures (data.prefer, data.videos)."
            )

    def require_task(self, task: Mapping[str, Any]) -> None:
        """The task's classes and settings must be those that the weights learned."""
        self.require_classes(task["classes"])
        saved = (self.record or {}).get("task", task)
        if differ := [k for k in task if k != "track" and _names(saved.get(k)) != _names(task[k])]:
            key = "protocol" if "protocol" in differ and "name" not in differ else differ[0]
            mend = f"Add --cfg-options data.protocol={saved.get(key)}" if key == "protocol" else ""
            raise UserError(
                f"{self.path} was trained for a task whose {key} is {saved.get(key)}, not "
                f"{task[key]}. {mend or 'Use the config and options that it was trained with.'}"
            )

    def leave_out_seen(self, *datasets: SurgeryDataset) -> None:
        """Take the videos that shaped these weights out of validation and testing."""
        for dataset in datasets if self.record else ():
            reasons = {
                video_id: f"{self.path.name} or an ancestor was {use} on"
                for use, subset in _LEAKS
                for video_id, own in dataset.subset_of.items()
                if own == subset
                and dataset.surgeries[video_id].digest in (self.record or {})[f"{use}_on"]
            }
            if reasons:
                dataset.leave_out(reasons)
                text = f"Left out of {dataset.subset}, since {dataset.describe_left_out()}."
                print_log(text, "current", logging.WARNING)


def _names(setting: Any) -> Any:
    """As plain data, in which a list of classes is equal however each is spelt."""
    plain = plain_settings(setting)
    return (
        [label_key(x) if isinstance(x, str) else x for x in plain]
        if isinstance(plain, list)
        else plain
    )


def feature_ancestors(dataset: SurgeryDataset) -> list[Checkpoint]:
    """Exported features stand for their encoder, as far as the videos that it has seen go."""
    folder = getattr(dataset, "feature_folder", None)
    about = read_about(folder) if folder else None
    return (
        [Checkpoint(folder / ABOUT_FILE, {}, about, about["encoder"])] if folder and about else []
    )


def read_on_main(location: str | Path) -> Checkpoint:
    """The checkpoint on every rank, though only rank 0 need have the file."""
    return on_main(lambda: Checkpoint.read(location))


def make_record(
    model: Mapping[str, Any],
    train: SurgeryDataset,
    val: SurgeryDataset | None,
    stages: Mapping[str, Checkpoint],
    ancestors: Iterable[Checkpoint],
) -> dict[str, Any]:
    records = [a.record for a in (*stages.values(), *ancestors) if a.record]

    def videos(dataset: SurgeryDataset | None, key: str) -> list[str]:
        own = [] if dataset is None else [s.digest for s in dataset.surgeries.values()]
        return sorted({*own, *(digest for record in records for digest in record[key])})

    normalisation = model.get("data_preprocessor") or {}
    return {
        "format": FORMAT_VERSION,
        "mmsurg": __version__,
        "model": plain_settings(model),
        "task": {key: value for key, value in train.metainfo.items() if key != "tracks"},
        "preprocessing": {
            "size": train.size,
            **SHRINK_METHOD,
            **{key: normalisation.get(key) for key in ("mean", "std")},
        },
        "sampling": {
            kind: {"videos": count, "offsets": train.offsets(kind)}
            for kind, count in train.picture_kinds.items()
        },
        "data": train.digest,
        "blind": fit_blind(train.task, train.times, train.targets),
        "trained_on": videos(train, "trained_on"),
        "chosen_on": videos(val, "chosen_on"),
        "stages": {name: stage.digest for name, stage in stages.items()},
    }
