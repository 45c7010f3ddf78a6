"""The VideoMAEv2 ViT, giving its tokens and how much attention each one draws."""

from functools import lru_cache

import torch
import torch.nn.functional as F
from mmaction.models.backbones.vit_mae import VisionTransformer, get_sinusoid_encoding
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.models.tokens import Tokens
from mmsurg.models.weights import load_exactly, read_weight_file
from mmsurg.ops.attention import saliency
from mmsurg.ops.vit_blocks import in_groups, run_blocks


@MODELS.register_module()
class SalientVideoViT(VisionTransformer):
    """mmaction2's ViT, with its parameter names, for clips of any length. The default is ViT-S.

    `pretrained` is the path or URL of a model zoo or mmsurg checkpoint.
    """

    def __init__(
        self,
        *,
        embed_dims: int = 384,
        depth: int = 12,
        num_heads: int = 6,
        patch_size: int = 16,
        tubelet_size: int = 2,
        drop_path_rate: float = 0.1,
        pretrained: str | None = None,
    ) -> None:
        super().__init__(
            embed_dims=embed_dims,
            depth=depth,
            num_heads=num_heads,
            patch_size=patch_size,
            tubelet_size=tubelet_size,
            drop_path_rate=drop_path_rate,
            init_cfg=None,
        )
        self.tubelet_size, self.pretrained = tubelet_size, pretrained
        self.drop_rates = torch.linspace(0, drop_path_rate, depth).tolist()
        # Positions are computed for each input, and tokens are taken before the final norm.
        del self.pos_embed, self.fc_norm

    def init_weights(self) -> None:
        if self.pretrained:
            weights = read_weight_file(self.pretrained)["state_dict"]
            load_exactly(self, _backbone_weights(weights), self.pretrained)
            return
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.trunc_normal_(module.weight, std=0.02)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)

    def forward(self, clips: Tensor) -> Tokens:
        """Tokens for clips [B, 3, T, H, W]."""
        count = clips[0, 0].numel() // (self.tubelet_size * self.patch_size**2)
        groups = [self._tokens(group) for group in in_groups(clips, count)]
        return groups[0] if len(groups) == 1 else Tokens(*map(torch.cat, zip(*groups, strict=True)))

    def _tokens(self, clips: Tensor) -> Tokens:
        x = self._embed_patches(clips)
        grid = x.shape[1:4]
        x = x.flatten(1, 3) + position_code(grid.numel(), self.embed_dims, x.device)
        rates = self.drop_rates if self.training else [0.0] * len(self.blocks)
        x, projected = run_blocks(self.blocks, x, rates)
        return Tokens(
            x.unflatten(1, grid),
            saliency(projected[:, :, 0], projected[:, :, 1]).unflatten(1, grid),
        )

    def _embed_patches(self, clips: Tensor) -> Tensor:
        """[B, T, H, W, D]. One matrix product, which is faster than the equal convolution."""
        frames, patch = self.tubelet_size, self.patch_size
        if clips.shape[2] % frames or clips.shape[3] % patch or clips.shape[4] % patch:
            raise UserError(
                f"The ViT cannot tile clips of {list(clips.shape[2:])}. Make data.num_frames a "
                f"multiple of {frames} and data.size a multiple of {patch}."
            )
        tubes = clips.unfold(2, frames, frames).unfold(3, patch, patch).unfold(4, patch, patch)
        projection = self.patch_embed.projection
        return F.linear(
            tubes.movedim(1, 4).flatten(4), projection.weight.flatten(1), projection.bias
        )


@lru_cache(maxsize=8)
def position_code(count: int, width: int, device: torch.device) -> Tensor:
    return get_sinusoid_encoding(count, width).to(device)


def _backbone_weights(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The ViT's own tensors from a recognizer's checkpoint, or from a bare one."""
    bare = {key.removeprefix("backbone."): value for key, value in weights.items()}
    return {key: bare[key] for key in bare if key.startswith(("patch_embed.", "blocks."))}
