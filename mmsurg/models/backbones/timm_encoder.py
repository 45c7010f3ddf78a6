"""Any timm image model, as one feature vector a frame."""

from typing import Any, Self

from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.models.weights import load_exactly, read_weight_file

# How the parameters are named in a checkpoint of mmsurg's own.
_OURS = "backbone.model."


@MODELS.register_module()
class TimmImageEncoder(nn.Module):
    """[n, 3, size, size] to [n, channels]. `options` go to `timm.create_model`.

    `pretrained` is True for the weights that `model_name` names on Hugging Face, a file or URL
    with timm's parameter names, or None for random weights. `with_cp` trades time for memory.
    """

    def __init__(
        self,
        *,
        model_name: str,
        size: int = 224,
        pretrained: bool | str | None = None,
        with_cp: bool = False,
        **options: Any,
    ) -> None:
        import timm  # A second of start-up that other models need not pay.

        super().__init__()
        # Checked, because timm would also take an address here, even from a stored config.
        if not timm.is_model(model_name) or ":" in model_name:
            raise UserError(f"timm has no model {model_name!r}. Correct model.backbone.model_name.")
        self.model_name, self.pretrained = model_name, pretrained
        self.options = options | {"num_classes": 0}
        if getattr(timm.get_pretrained_cfg(model_name), "fixed_input_size", False):
            self.options["img_size"] = size
        self.model = timm.create_model(model_name, pretrained=False, **self.options)
        if with_cp:
            self.model.set_grad_checkpointing()

    def init_weights(self) -> None:
        if not self.pretrained:
            return
        weights = (
            None if self.pretrained is True else read_weight_file(self.pretrained)["state_dict"]
        )
        ours = {k.removeprefix(_OURS): v for k, v in (weights or {}).items() if k.startswith(_OURS)}
        load_exactly(self.model, ours or self._through_timm(weights), str(self.pretrained))

    def _through_timm(self, weights: dict[str, Tensor] | None) -> dict[str, Tensor]:
        """timm fetches the weights if there are none, and converts older layouts."""
        import timm

        overlay = {"state_dict": weights} if weights else {}
        try:
            return timm.create_model(
                self.model_name, pretrained=True, pretrained_cfg_overlay=overlay, **self.options
            ).state_dict()
        except Exception as error:  # The hub's errors have no common base.
            raise UserError(
                f"Cannot load {self.pretrained if weights else 'weights'} into {self.model_name} "
                f"({' '.join(str(error).split())[:200]}). Fetch its model.safetensors from "
                "huggingface.co/timm, on another machine if need be, and give --cfg-options "
                "model.backbone.pretrained=FILE (None starts from random weights)."
            ) from error

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # A batch is one video, so its statistics would show each frame the later ones.
        for module in self.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.eval()
        return self

    def forward(self, frames: Tensor) -> Tensor:
        return self.model(frames)
