"""The VideoMAEv2 ViT, giving its tokens and how much attention each one draws."""

from collections.abc import Iterator
from functools import lru_cache, reduce

import torch
import torch.nn.functional as F
from mmaction.models.backbones.vit_mae import Attention, VisionTransformer, get_sinusoid_encoding
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.models.tokens import Tokens
from mmsurg.models.weights import load_exactly, read_weight_file
from mmsurg.ops import in_float32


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
        self.tubelet_size = tubelet_size
        self.pretrained = pretrained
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
        x = self._embed_patches(clips)
        grid = x.shape[1:4]
        x = x.flatten(1, 3) + position_code(grid.numel(), self.embed_dims, x.device)
        for block in self.blocks:
            query, key, value = _project(block.attn, block.norm1(x))
            x = x + block.drop_path(block.attn.proj(_attend(query, key, value)))
            x = x + block.drop_path(block.mlp(block.norm2(x)))
        return Tokens(x.unflatten(1, grid), _saliency(query, key).unflatten(1, grid))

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


def _project(attention: Attention, x: Tensor) -> tuple[Tensor, ...]:
    """Queries, keys and values, each [B, heads, N, channels]."""
    bias = torch.cat([attention.q_bias, torch.zeros_like(attention.q_bias), attention.v_bias])
    projected = F.linear(x, attention.qkv.weight, bias)
    return projected.unflatten(-1, (3, attention.num_heads, -1)).permute(2, 0, 3, 1, 4).unbind()


def _attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """[B, N, heads * channels]."""
    # On a CPU, torch's fused attention is the faster in float32 and by far the slower in bf16.
    if query.is_cpu and query.dtype == torch.bfloat16:
        heads = zip(_attention_maps(query, key), value.unbind(1), strict=True)
        return torch.cat([attention @ values for attention, values in heads], -1)
    return F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)


def _attention_maps(query: Tensor, key: Tensor) -> Iterator[Tensor]:
    """[B, N, N] for each head in turn: all at once, they would not fit the processor's cache."""
    for queries, keys in zip(query.unbind(1), key.unbind(1), strict=True):
        yield ((queries * queries.shape[-1] ** -0.5) @ keys.mT).softmax(-1)


@torch.no_grad()
@in_float32
def _saliency(query: Tensor, key: Tensor) -> Tensor:
    """[B, N]: attention's mean over heads and maximum over queries, scaled to sum 1."""
    total = reduce(Tensor.add_, _attention_maps(query, key))
    return F.normalize(total.amax(1), p=1, dim=-1)


def _backbone_weights(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The ViT's own tensors from a recognizer's checkpoint, or from a bare one."""
    bare = {key.removeprefix("backbone."): value for key, value in weights.items()}
    return {key: bare[key] for key in bare if key.startswith(("patch_embed.", "blocks."))}
