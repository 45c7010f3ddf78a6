"""The setting `encoder`, which names one of `mmsurg.models.encoders`."""

import copy
from collections.abc import Mapping

from mmengine import Config

from mmsurg.dotted import lookup
from mmsurg.errors import UserError
from mmsurg.models import TimmImageEncoder
from mmsurg.models.encoders import ENCODERS, named_encoder
from mmsurg.models.interfaces import Preprocessing
from mmsurg.models.parts import class_of


def with_encoder(cfg: Config) -> Config:
    """Write out the named encoder's settings in `cfg`, in the place of its default encoder's.

    Weights, a size or a normalisation that the config has chosen are kept.
    """
    # A dict is a config's own variable.
    if isinstance(name := cfg.get("encoder"), Mapping | None) or cfg.get("resolved"):
        return cfg
    encoder, backbone = named_encoder(str(name)), lookup(cfg, "model.backbone")
    _require_default_encoder(backbone, encoder.name)
    is_chosen = backbone.get("pretrained", True) is not True
    kept = ("type", "pretrained") if is_chosen else ("type",)
    backbone.update({key: value for key, value in encoder.backbone.items() if key not in kept})
    if preprocessor := lookup(cfg, "model.data_preprocessor"):
        preprocessor.setdefault("mean", list(encoder.mean))
        preprocessor.setdefault("std", list(encoder.std))
    if lookup(cfg, "data.size", 0) in (None, Preprocessing().size):
        cfg.data.size = encoder.size
    cfg.setdefault("saw_unlabelled", copy.deepcopy(encoder.saw_unlabelled))
    cfg.pop("encoder")
    return cfg


def _require_default_encoder(backbone: Mapping | None, name: str) -> None:
    if backbone is None or not issubclass(class_of(backbone), TimmImageEncoder):
        raise UserError(
            f"encoder={name} is an image model, and this config's backbone is not. Use a config "
            "from hid_ssm/, or method=timm for SFPBench."
        )
    named = [encoder.backbone for encoder in ENCODERS.values()]
    model, weights = backbone.get("model_name"), backbone.get("pretrained")
    # The shipped configs' defaults are all among these architectures.
    architectures = {settings["model_name"].partition(".")[0] for settings in named}
    has_own_model = model and model.partition(".")[0] not in architectures
    if has_own_model or (weights is not True and weights in [s["pretrained"] for s in named]):
        raise UserError(
            f"encoder={name} is given, but model.backbone or the method has chosen "
            f"{model if has_own_model else weights}. Leave one of them out."
        )
