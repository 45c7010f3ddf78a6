"""Any timm image model, as one feature vector for each frame of a video or a clip."""

import inspect
from typing import Any

from mmaction.registry import MODELS
from torch import Tensor, nn
from typing_extensions import Self

from mmsurg.errors import UserError
from mmsurg.models.backbones.foreign_weights import backbone_tensors
from mmsurg.models.weights import load_exactly, read_weight_file

# How the parameters are named in a checkpoint of mmsurg's own.
_OURS = "backbone.model."


@MODELS.register_module()
class TimmImageEncoder(nn.Module):
    """[n, 3, size, size] to [n, channels]. `options` go to `timm.create_model`.

    `pretrained` is True for the weights that `model_name` names on Hugging Face, a file or URL
    in a layout that timm or `foreign_weights` knows, or None for random weights. `with_cp` trades
    time for memory. `plain_relu` puts ReLU in place of a MetaFormer's StarReLU.
    """

    def __init__(
        self,
        *,
        model_name: str,
        size: int = 224,
        pretrained: bool | str | None = None,
        with_cp: bool = False,
        plain_relu: bool = False,
        **options: Any,
    ) -> None:
        import timm  # A second of start-up that other models need not pay.

        super().__init__()
        # Checked, because timm would also take an address here, even from a stored config.
        if not timm.is_model(model_name) or ":" in model_name:
            raise UserError(f"timm has no model {model_name!r}. Correct model.backbone.model_name.")
        if files := [key for key in options if key.startswith(("checkpoint", "pretrained"))]:
            raise UserError(f"{files[0]} is not taken. Give weights as model.backbone.pretrained.")
        self.model_name, self.pretrained = model_name, pretrained
        options |= {"num_classes": 0}
        if getattr(timm.get_pretrained_cfg(model_name), "fixed_input_size", False):
            options["img_size"] = size
        self.model = timm.create_model(model_name, pretrained=False, **options)
        for name, module in list(self.model.named_modules()) if plain_relu else ():
            if type(module).__name__ == "StarReLU":
                parent, _, own = name.rpartition(".")
                setattr(self.model.get_submodule(parent), own, nn.ReLU())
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
            weights = convert(weights, self.model)
        own, classifier = self.model.state_dict(), str(self.model.pretrained_cfg.get("classifier"))
        head = classifier.partition(".")[0]
        return {k: v for k, v in weights.items() if k in own or k.partition(".")[0] != head}

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # A batch is one video, so its statistics would show each frame the later ones.
        for module in self.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.eval()
        return self

    def forward(self, frames: Tensor) -> Tensor:
        return self.model(frames)


@MODELS.register_module()
class TimmClipBackbone(TimmImageEncoder):
    """Clips [B, 3, T, H, W] to a feature map [B, channels, T, 1, 1], each frame on its own."""

    def train(self, mode: bool = True) -> Self:
        # A batch of clips is drawn from many videos, so batch norm may learn.
        return nn.Module.train(self, mode)

    def forward(self, clips: Tensor) -> Tensor:
        features = self.model(clips.transpose(1, 2).flatten(0, 1)).unflatten(0, (len(clips), -1))
        return features.mT[..., None, None]
