"""A checkpoint file, and whether it fits a config. docs/formats.md describes its record."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from mmaction.registry import MODELS
from mmengine.registry import DefaultScope
from torch import nn

from mmsurg.checkpoints.stored_settings import safe_settings
from mmsurg.datasets import SurgeryDataset
from mmsurg.distributed.ranks import on_main
from mmsurg.dotted import flatten, is_under, lookup
from mmsurg.errors import UserError, listing
from mmsurg.files import file_digest
from mmsurg.media import Shrink
from mmsurg.models.parts import plain_settings, with_defaults
from mmsurg.models.surgfutr.published import use_published_state
from mmsurg.models.weights import load_exactly, local_copy, read_weight_file
from mmsurg.sources.formats.label_rows import label_key
from mmsurg.tasks.base import CONSTANT
from mmsurg.tasks.state_change import PRIORS, StateChangeTask

FORMAT_VERSION = 4
# These shape training and not predictions, so a config may differ from a checkpoint in them.
_TRAINING_ONLY = {
    *("loss_weights", "drop_path_rate", "ema_momentum", "top_k", "distill_temperature"),
    *("with_cp", "freeze_backbone", "dropout", "start_from_teacher", "balance_states"),
    *("transition_entropy", "chunk_frames"),
}
_SET_IN_DATA = {"num_frames", "size"}


@dataclass(frozen=True)
class Checkpoint:
    """A weight file. `record` is None if mmsurg did not write it."""

    path: Path
    contents: dict[str, Any]
    record: dict[str, Any] | None
    digest: str

    @classmethod
    def read(cls, location: str | Path) -> Self:
        path = local_copy(location)
        contents = read_weight_file(path)
        return cls(path, contents, _record_in(contents, path), file_digest(path))

    def require_record(self) -> dict[str, Any]:
        if self.record is None:
            raise UserError(f"{self.path} was not saved by mmsurg. Give a checkpoint that was.")
        return self.record

    @property
    def shrink(self) -> Shrink:
        """How the model's frames were prepared in training."""
        return Shrink.from_settings(self.require_record()["preprocessing"])

    def build_model(self) -> nn.Module:
        """The model in eval mode, from this file alone."""
        with DefaultScope.overwrite_default_scope("mmaction"):
            model = MODELS.build(safe_settings(self.require_record()["model"], self.path))
        self.load_into(model)
        return model.eval()

    def load_into(self, model: nn.Module) -> None:
        load_exactly(model, self.contents["state_dict"], self.path)

    def require_model(self, settings: Mapping[str, Any], only: Sequence[str] | None = None) -> None:
        """Refuse settings under which the weights would load, perhaps, but mean something else."""
        if self.record is None:
            return
        stored = safe_settings(self.record["model"], self.path)
        wanted, saved = (plain_settings(with_defaults(s)) for s in (settings, stored))
        if only is None and wanted["type"] != saved["type"]:
            raise UserError(
                f"{self.path} holds a {saved['type']}, but the config builds a {wanted['type']}. "
                "Use the config that it was trained with."
            )
        if only is None and (wanted.get("backbone") is None) != (saved.get("backbone") is None):
            raise UserError(
                f"{self.path} was trained on features of your own. Give them as data.features."
                if wanted.get("backbone")
                else f"{self.path} makes its own features from videos. Leave data.features unset."
            )
        names = dict.fromkeys(dict(flatten(wanted))) | dict(flatten(saved))
        changes = [
            f"{'data' if name in _SET_IN_DATA else 'model'}.{name}={value}".replace(" ", "")
            for name, value in names.items()
            if (only is None or is_under(name, only))
            and _TRAINING_ONLY.isdisjoint(name.split("."))
            and lookup(wanted, name) != value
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

    def require_crop(self, dataset: SurgeryDataset) -> None:
        if not self.record or dataset.feature_folder or "features" in self.record["sampling"]:
            return
        if (cropped := self.shrink.crop_borders) != dataset.shrink.crop_borders:
            raise UserError(
                f"{self.path} was trained on frames {'without' if cropped else 'with'} their black "
                f"borders. Use its own config, or add --cfg-options data.crop_borders={cropped}"
            )

    def require_task(self, task: Mapping[str, Any]) -> None:
        """The task's classes and settings must be those that the weights learned."""
        self.require_classes(task["classes"])
        saved = (self.record or {}).get("task", task)
        compared = (key for key in task if key not in ("dataset", "track"))
        if differ := [key for key in compared if _names(saved.get(key)) != _names(task[key])]:
            key = "protocol" if "protocol" in differ and "name" not in differ else differ[0]
            advice = "Use the config and options that it was trained with."
            if key == "protocol":
                advice = f"Add --cfg-options data.protocol={saved.get(key)}"
            raise UserError(
                f"{self.path} was trained for a task whose {key} is {saved.get(key)}, not "
                f"{task[key]}. {advice}"
            )


def _names(setting: Any) -> Any:
    """As plain data, in which a list of classes is equal however each is spelt."""
    plain = plain_settings(setting)
    if not isinstance(plain, list):
        return plain
    return [label_key(item) if isinstance(item, str) else item for item in plain]


def read_on_main(location: str | Path) -> Checkpoint:
    """The checkpoint on every rank, though only rank 0 need have the file."""
    return on_main(lambda: Checkpoint.read(location))


def read_record(location: str | Path) -> dict[str, Any] | None:
    """Of any weight file. It is None if mmsurg did not write the file."""
    return _record_in(read_weight_file(location, foreign=True), location)


def _record_in(contents: Mapping[str, Any], path: str | Path) -> dict[str, Any] | None:
    """With the model's settings as today's classes take them."""
    if not (text := lookup(contents, "meta.mmsurg")) or not (record := json.loads(text)):
        return None
    if record["format"] > FORMAT_VERSION:
        raise UserError(
            f"{path} was saved by mmsurg {record['mmsurg']} in a newer format. Upgrade mmsurg."
        )
    if record["format"] == 1:
        from_stage = record["model"].pop("from_stage", False)
        if record["model"]["type"] == "PhaseRecognizer":
            record["model"] |= {"freeze_backbone": from_stage, "task": record["task"]["name"]}
    if record["format"] < 3:
        use_published_state(record["model"])
        if record["task"]["name"] == StateChangeTask.name and CONSTANT in record.get("blind", {}):
            record["blind"] = {PRIORS: record["blind"][CONSTANT]}
    return record
