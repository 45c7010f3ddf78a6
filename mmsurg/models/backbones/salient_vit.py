"""The VideoMAEv2 ViT, giving its tokens and how much attention each one draws."""

from collections.abc import Callable
from functools import lru_cache, partial, reduce

import torch
import torch.nn.functional as F
from mmaction.models.backbones.vit_mae import Block, VisionTransformer, get_sinusoid_encoding
from mmaction.registry import MODELS
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from mmsurg.errors import UserError
from mmsurg.models.tokens import Tokens
from mmsurg.models.weights import load_exactly, read_weight_file
from mmsurg.ops import in_float32, self_attention

# Few enough to stay in a CPU's cache.
_TOKENS_AT_ONCE = 1600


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
        count = clips[0, 0].numel() // (self.tubelet_size * self.patch_size**2)
        at_once = _TOKENS_AT_ONCE // count if clips.is_cpu else len(clips)
        groups = [self._tokens(group) for group in clips.split(max(at_once, 1))]
        return groups[0] if len(groups) == 1 else Tokens(*map(torch.cat, zip(*groups, strict=True)))

    def _tokens(self, clips: Tensor) -> Tokens:
        x = self._embed_patches(clips)
        grid = x.shape[1:4]
        x = x.flatten(1, 3) + position_code(grid.numel(), self.embed_dims, x.device)
        for block in self.blocks:
            rate = getattr(block.drop_path, "drop_prob", 0.0) if self.training else 0.0
            if block is self.blocks[-1]:
                # Every clip needs a saliency, even one for which this branch is dropped.
                projected = _project(block, x)
                x = _add_branch(x, partial(_attend, block), rate, projected)
            else:
                x = _add_branch(x, partial(_project_and_attend, block), rate, x)
            x = _add_branch(x, partial(_feed_forward, block), rate, x)
        return Tokens(x.unflatten(1, grid), _saliency(projected).unflatten(1, grid))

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


def _add_branch(
    x: Tensor, branch: Callable[..., Tensor], drop_rate: float, given: Tensor
) -> Tensor:
    """A residual step with stochastic depth, in which a dropped clip is not worked on."""
    if not drop_rate:
        return x + branch(given)
    # Drawn on the CPU, so that a GPU is not waited for.
    kept, scale = (torch.rand(len(x)) >= drop_rate).nonzero()[:, 0], 1 / (1 - drop_rate)
    if len(kept) == len(x):
        return x.add(branch(given), alpha=scale)
    if not len(kept):
        # DDP waits for a gradient on every parameter.
        return x + 0 * branch(given[:1, :1])
    kept = kept.to(x.device, non_blocking=True)
    return x.index_add(0, kept, branch(given.index_select(0, kept)).to(x.dtype), alpha=scale)


def _project(block: Block, x: Tensor) -> Tensor:
    """Queries, keys and values: [B, N, 3, heads, channels]."""
    attention = block.attn
    bias = torch.cat([attention.q_bias, torch.zeros_like(attention.q_bias), attention.v_bias])
    projected = F.linear(block.norm1(x), attention.qkv.weight, bias)
    return projected.unflatten(-1, (3, attention.num_heads, -1))


def _attend(block: Block, projected: Tensor) -> Tensor:
    return block.attn.proj(self_attention(projected))


def _project_and_attend(block: Block, x: Tensor) -> Tensor:
    return _attend(block, _project(block, x))


def _feed_forward(block: Block, x: Tensor) -> Tensor:
    (widen, activate, _), narrow, _ = block.mlp.layers
    wide = F.linear(block.norm2(x), widen.weight, widen.bias)

    def finish(wide: Tensor) -> Tensor:
        return F.linear(activate(wide), narrow.weight, narrow.bias)

    if not wide.requires_grad:
        return finish(wide)
    # The activation, a quarter of what a block keeps, is worked out again. The product is not.
    return checkpoint(finish, wide, use_reentrant=False, preserve_rng_state=False)


@torch.no_grad()
@in_float32
def _saliency(projected: Tensor) -> Tensor:
    """[B, N]: attention's mean over heads and maximum over queries, scaled to sum 1."""
    queries, keys = projected[:, :, 0] * projected.shape[-1] ** -0.5, projected[:, :, 1]
    heads = zip(queries.unbind(2), keys.unbind(2), strict=True)
    total = reduce(Tensor.add_, ((query @ key.mT).softmax(-1) for query, key in heads))
    return F.normalize(total.amax(1), p=1, dim=-1)


def _backbone_weights(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The ViT's own tensors from a recognizer's checkpoint, or from a bare one."""
    bare = {key.removeprefix("backbone."): value for key, value in weights.items()}
    return {key: bare[key] for key in bare if key.startswith(("patch_embed.", "blocks."))}
