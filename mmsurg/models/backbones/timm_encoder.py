"""Any timm image model, as one feature vector a frame."""

from pathlib import Path
from typing import Any, Self

from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.models.weights import load_exactly, read_weight_file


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
        if self.pretrained is True:
            load_exactly(self.model, self._hub_weights(), self.model_name)
        elif self.pretrained:
            weights = self._file_weights(self.pretrained)
            classifier = self.model.pretrained_cfg.get("classifier")
            kept = {k: v for k, v in weights.items() if k.rpartition(".")[0] != classifier}
            load_exactly(self.model, kept, self.pretrained)

    def _hub_weights(self) -> dict[str, Tensor]:
        import timm

        try:
            return timm.create_model(self.model_name, pretrained=True, **self.options).state_dict()
        except Exception as error:  # The hub's errors have no common base.
            raise UserError(
                f"Cannot load the weights of {self.model_name} ({str(error).splitlines()[0]}). "
                "Fetch its model.safetensors from huggingface.co/timm on another machine, and give "
                "--cfg-options model.backbone.pretrained=FILE (None starts from random weights)."
            ) from error

    @staticmethod
    def _file_weights(location: str | Path) -> dict[str, Tensor]:
        weights = read_weight_file(location)["state_dict"]
        prefix = "backbone.model."
        ours = {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}
        return ours or weights

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # A batch is one video, so its statistics would show each frame the later ones.
        for module in self.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.eval()
        return self

    def forward(self, frames: Tensor) -> Tensor:
        return self.model(frames)
