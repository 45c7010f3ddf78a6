"""Pretrained frame encoders by name, each with its preprocessing, licence and training videos."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal

from mmsurg.errors import UserError, listing
from mmsurg.models.interfaces import Preprocessing

_IMAGENET = Preprocessing()


@dataclass(frozen=True, kw_only=True)
class NamedEncoder:
    """A frame encoder's architecture and weights, and what a user should know of them.

    Args:
        name: What `named_encoder` and the config option `encoder` know it by.
        backbone: The settings of a `TimmImageEncoder`.
        licence: The terms of the weights.
        parameters: How many it has, without a classifier.
        saw: What it was trained on, in words.
        saw_unlabelled: The public surgical videos among that, by dataset. It is "unknown" if the
            makers do not list them all.
        size: The side of a frame, in pixels.
        mean: Of red, green and blue, on a scale of 0 to 255.
        std: On the same scale.
    """

    name: str
    backbone: Mapping[str, Any]
    licence: str
    parameters: int
    saw: str
    saw_unlabelled: Mapping[str, Sequence[int]] | Literal["unknown"]
    size: int = _IMAGENET.size
    mean: Sequence[float] = _IMAGENET.mean
    std: Sequence[float] = _IMAGENET.std

    def options(self) -> dict[str, Any]:
        """The options for `load_config` that put it in the place of an HID-SSM config's encoder."""
        return {
            "model.backbone": {"_delete_": True, **self.backbone},
            "model.data_preprocessor.mean": list(self.mean),
            "model.data_preprocessor.std": list(self.std),
            "data.size": self.size,
        }


def _timm(model_name: str, pretrained: bool | str = True, **options: Any) -> dict[str, Any]:
    settings = {"model_name": model_name, "pretrained": pretrained, **options}
    return {"type": "TimmImageEncoder", **settings}


def _hub(repository: str, file: str) -> str:
    return f"https://huggingface.co/{repository}/resolve/main/{file}"


def _selfsupsurg(name: str, method: str) -> NamedEncoder:
    folder = "https://s3.unistra.fr/camma_public/github/selfsupsurg/models"
    return NamedEncoder(
        name=name,
        backbone=_timm("resnet50", f"{folder}/model_final_checkpoint_{method}_surg.torch"),
        licence="CC BY-NC-SA 4.0",
        parameters=23_508_032,
        saw="Cholec80's videos 1 to 40",
        saw_unlabelled={"cholec80": list(range(1, 41))},
    )


_UNSTATED = "None is known"
_SURGENET_VIDEOS = (
    "All of MultiBypass140, 76 videos of Cholec80, 30 of HeiChole, GraSP's 8 training and "
    "validation cases, and other surgical videos"
)
_ALL = (
    NamedEncoder(
        name="dinov2_small",
        backbone=_timm("vit_small_patch14_dinov2.lvd142m"),
        licence="Apache-2.0",
        parameters=21_628_800,
        saw="LVD-142M, general images",
        saw_unlabelled={},
    ),
    NamedEncoder(
        name="swin_tiny",
        backbone=_timm("swin_tiny_patch4_window7_224.ms_in1k"),
        licence="MIT",
        parameters=27_519_354,
        saw="ImageNet-1k, general images",
        saw_unlabelled={},
    ),
    _selfsupsurg("mocov2", "moco_v2"),
    _selfsupsurg("dino", "dino"),
    NamedEncoder(
        name="endovit",
        backbone=_timm("vit_base_patch16_224", _hub("egeozsoy/EndoViT", "pytorch_model.bin")),
        licence="Apache-2.0",
        parameters=85_798_656,
        saw=(
            "At least Cholec80's videos 1 to 40 but for 1, 4, 12, 13, 17, 27 and 35, and GraSP's 8 "
            "training and validation cases"
        ),
        saw_unlabelled="unknown",
        mean=tuple(255 * x for x in (0.3464, 0.2280, 0.2228)),
        std=tuple(255 * x for x in (0.2520, 0.2128, 0.2093)),
    ),
    NamedEncoder(
        name="surgenetxl",
        backbone=_timm(
            "caformer_s18",
            _hub("TimJaspersTue/SurgeNetModels", "SurgeNetXL_checkpoint_epoch0050_teacher.pth"),
            plain_relu=True,
        ),
        licence=_UNSTATED,
        parameters=23_237_888,
        saw=_SURGENET_VIDEOS,
        saw_unlabelled="unknown",
    ),
    NamedEncoder(
        name="pl_stitch",
        backbone=_timm("vit_base_patch16_224", _hub("visurg/PL-Stitch", "pl_lemon.pth")),
        licence=_UNSTATED,
        parameters=85_798_656,
        saw="Surgical videos from YouTube. Its makers list no benchmark dataset",
        saw_unlabelled={},
    ),
    NamedEncoder(
        name="surgenet_dino",
        backbone=_timm(
            "vit_small_patch16_224.dino",
            _hub("rlpddejong/SurgeNetXL_DINOv1-v3", "DINOv1_ViTs16_size224_SurgeNetXL.pth"),
        ),
        licence="CC BY-NC-SA",
        parameters=21_665_664,
        saw=_SURGENET_VIDEOS,
        saw_unlabelled="unknown",
    ),
)
ENCODERS: Mapping[str, NamedEncoder] = MappingProxyType({each.name: each for each in _ALL})
DEFAULT_ENCODER = "dinov2_small"


def named_encoder(name: str) -> NamedEncoder:
    """Letter case, hyphens and underscores are ignored."""
    for encoder in ENCODERS.values():
        if _bare(encoder.name) == _bare(name):
            return encoder
    raise UserError(f"There is no encoder {name!r}. Use one of: {listing(ENCODERS, 20)}.")


def _bare(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")
