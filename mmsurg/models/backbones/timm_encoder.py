"""Any timm image model, as one feature vector for each frame of a video or a clip."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import torch
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.models.backbones.foreign_weights import backbone_tensors
from mmsurg.models.interfaces import FrameEncoder, Preprocessing
from mmsurg.models.weights import load_exactly, read_weight_file
from mmsurg.ops.recompute import recomputed_in_chunks

# How the parameters are named in a checkpoint of mmsurg's own.
_OURS = "backbone.model."


def _pretrained_cfg(model_name: str) -> Any:
    import timm

    # Checked, because timm would also take an address here, even from a stored config.
    if timm.is_model(model_name) and ":" not in model_name:
        with suppress(RuntimeError):  # An unknown tag.
            return timm.get_pretrained_cfg(model_name) or timm.models.PretrainedCfg()
    raise UserError(f"timm has no model {model_name!r}. Correct model.backbone.model_name.")


@MODELS.register_module()
class TimmImageEncoder(FrameEncoder):
    """Any timm image model, without its classifier.

    Args:
        model_name: timm's name, with the tag of its weights, as in "resnet50.a1_in1k".
        size: The side of a frame.
        pretrained: True for the tag's weights from Hugging Face, a file or URL in a layout that
            timm or `foreign_weights` knows, or None for random weights.
        chunk_frames: Training keeps the activations of this many of a video's frames at a time,
            and computes them again for the backward pass. None keeps them all, which is quicker.
        with_cp: Activation checkpointing of each block, which also serves clips.
        plain_relu: Puts ReLU in place of a MetaFormer's StarReLU.
        max_min_pool: Adds each channel's greatest and least value over the frame, which makes the
            features three times as wide. A small instrument shows in these, and hardly in a mean.
        options: Passed to `timm.create_model`.

    Shape:
        Input: frames (N, 3, size, size). Output: features (N, D).
    """

    @classmethod
    def preprocessing(cls, settings: Mapping[str, Any]) -> Preprocessing:
        """As timm states it for the tag. A file's must follow from the name, tagged or not."""
        import timm

        tags = [_pretrained_cfg(name := settings["model_name"])]
        if isinstance(settings.get("pretrained"), str):
            tags += map(_pretrained_cfg, timm.list_pretrained(f"{name}.*"))
        if len({(tag.mean, tag.std) for tag in tags}) > 1:
            raise UserError(
                f"timm's weights for {name} differ in their normalisation, so that of "
                f"{settings['pretrained']} is unknown. Add the tag to model.backbone.model_name, "
                "or set model.data_preprocessor.mean and std, from 0 to 255."
            )
        mean, std = ([round(255 * x, 6) for x in values] for values in (tags[0].mean, tags[0].std))
        return Preprocessing(tags[0].input_size[-1], mean, std)

    def __init__(
        self,
        *,
        model_name: str,
        size: int = 224,
        pretrained: bool | str | None = None,
        chunk_frames: int | None = 16,
        with_cp: bool = False,
        plain_relu: bool = False,
        max_min_pool: bool = False,
        **options: Any,
    ) -> None:
        import timm  # A second of start-up that other models need not pay.

        super().__init__()
        if files := [key for key in options if key.startswith(("checkpoint", "pretrained"))]:
            raise UserError(f"{files[0]} is not taken. Give weights as model.backbone.pretrained.")
        self.model_name, self.pretrained = model_name, pretrained
        self.max_min_pool, self.chunk_frames = max_min_pool, chunk_frames
        options |= {"num_classes": 0}
        if _pretrained_cfg(model_name).fixed_input_size:
            options["img_size"] = size
        self.model = timm.create_model(model_name, pretrained=False, **options)
        for name, module in list(self.model.named_modules()):
            if plain_relu and type(module).__name__ == "StarReLU":
                parent, _, child = name.rpartition(".")
                setattr(self.model.get_submodule(parent), child, nn.ReLU())
        if with_cp:
            self.model.set_grad_checkpointing()

    def init_weights(self) -> None:
        # Not timm's own loading, which lets weights be missing when there is no classifier.
        if self.pretrained is True:
            load_exactly(self.model, self._converted(self._download()), self.model_name)
        elif self.pretrained:
            weights = read_weight_file(self.pretrained, foreign=True)["state_dict"]
            ours = {k.removeprefix(_OURS): v for k, v in weights.items() if k.startswith(_OURS)}
            load_exactly(
                self.model, ours or self._converted(backbone_tensors(weights)), self.pretrained
            )

    def _download(self) -> dict[str, Tensor]:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        place = self.model.pretrained_cfg.get("hf_hub_id", ""), "model.safetensors"
        try:
            # A node without a network would otherwise wait for the hub each time.
            cached = try_to_load_from_cache(*place)
            file = cached if isinstance(cached, str) else hf_hub_download(*place)
        except Exception as error:  # The hub's errors have no common base.
            raise UserError(
                f"Cannot download {self.model_name} ({' '.join(str(error).split())[:200]}). Fetch "
                "its model.safetensors from huggingface.co/timm on another machine, and give "
                "--cfg-options model.backbone.pretrained=FILE (None starts from random weights)."
            ) from error
        return read_weight_file(file)["state_dict"]

    def _converted(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """In timm's present layout, and without the classifier."""
        if convert := getattr(inspect.getmodule(self.model), "checkpoint_filter_fn", None):
            # It may fail on a key that the model lacks, which `load_exactly` will name.
            with suppress(KeyError):
                weights = convert(weights, self.model)
        # Distilled models have two classifiers.
        names = self.model.pretrained_cfg.get("classifier") or ()
        heads = {name.partition(".")[0] for name in ([names] if isinstance(names, str) else names)}
        ours = self.model.state_dict()
        return {k: v for k, v in weights.items() if k in ours or k.partition(".")[0] not in heads}

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # A batch is one video, so its statistics would show each frame the later ones.
        for module in self.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.eval()
        return self

    def forward(self, frames: Tensor) -> Tensor:
        if not (self.training and self.chunk_frames and len(frames) > self.chunk_frames):
            return self.features(frames)
        # Frames do not affect each other, so the gradients are those of one pass.
        return recomputed_in_chunks(self.features, [*self.parameters()], frames, self.chunk_frames)

    def features(self, frames: Tensor) -> Tensor:
        if not self.max_min_pool:
            return self.model(frames)
        patches = maps = self.model.forward_features(frames)
        if maps.ndim == 3:
            patches = maps[:, getattr(self.model, "num_prefix_tokens", 0) :]
        elif getattr(self.model, "output_fmt", "NCHW") == "NCHW":
            patches = maps.movedim(1, -1)
        patches = patches.flatten(1, -2)
        return torch.cat([self.model.forward_head(maps), patches.amax(1), patches.amin(1)], 1)


@MODELS.register_module()
class TimmClipBackbone(TimmImageEncoder):
    """Clips [B, 3, T, H, W] to a feature map [B, channels, T, 1, 1], each frame on its own."""

    def train(self, mode: bool = True) -> Self:
        # A batch of clips is drawn from many videos, so batch norm may learn.
        return nn.Module.train(self, mode)

    def forward(self, clips: Tensor) -> Tensor:
        features = self.model(clips.transpose(1, 2).flatten(0, 1)).unflatten(0, (len(clips), -1))
        return features.mT[..., None, None]
