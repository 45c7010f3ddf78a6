"""A timm image ViT, giving each frame's patch tokens and how much attention each one draws."""

from typing import Any, Self

import torch
import torch.nn.functional as F
from mmaction.registry import MODELS
from torch import Tensor, nn
from xxhash import xxh3_128

from mmsurg.errors import UserError
from mmsurg.models.backbones.timm_encoder import TimmImageEncoder
from mmsurg.models.backbones.token_cache import token_cache, token_dtype
from mmsurg.models.tokens import Tokens
from mmsurg.ops.attention import saliency
from mmsurg.ops.precision import autocast_dtype


@MODELS.register_module()
class SalientImageViT(TimmImageEncoder):
    """A plain timm ViT, such as DINOv2, on each frame of a clip. It sees no motion.

    Args:
        num_frames: The frames of a clip. The recognizer fills it in.
        frozen: Keep the ViT's weights. On a CPU each frame is then encoded only once.
        adapter_channels: If given, each token passes through a trained layer of this width, which
            also tells it its frame's place in the clip.
        options: The arguments of `TimmImageEncoder`, such as `model_name` and `pretrained`.

    Shape:
        Input: clips (B, 3, T, size, size). Output: `Tokens` (B, T, H, W, D), as timm's
        `forward_features` gives them. Every frame has the same total saliency.
    """

    def __init__(
        self,
        *,
        num_frames: int = 8,
        frozen: bool = False,
        adapter_channels: int | None = None,
        **options: Any,
    ) -> None:
        from timm.models import VisionTransformer

        super().__init__(**options)
        if not isinstance(self.model, VisionTransformer):
            raise UserError(
                f"{self.model_name} is not a plain ViT, but a {type(self.model).__name__}. Name a "
                "model that timm builds as a VisionTransformer, such as DINO, DINOv2 or CLIP, or "
                "use TimmClipBackbone, which has no patch tokens."
            )
        self.frozen, self._key = frozen, ""
        self._options = {name: value for name, value in options.items() if name != "pretrained"}
        self.model.requires_grad_(not frozen)
        # These act only after pooling, and DDP would wait for their gradients.
        for unused in filter(None, (self.model.attn_pool, self.model.fc_norm)):
            unused.requires_grad_(False)
        self.adapter = None
        if adapter_channels:
            self.adapter = TokenAdapter(self.model.num_features, adapter_channels, num_frames)
        self.model.register_load_state_dict_post_hook(self._forget_key)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # Weights may be overwritten in place before a run starts, as when ranks share theirs.
        self._forget_key()
        self.model.train(mode and not self.frozen)
        return self

    def forward(self, clips: Tensor) -> Tokens:  # type: ignore[override]
        frames = clips.transpose(1, 2).flatten(0, 1)
        tokens, weights = self._encode_frozen(frames) if self.frozen else self._encode(frames)
        grid = (*clips.shape[:3:2], *self.model.patch_embed.dynamic_feat_size(clips.shape[3:]))
        tokens = tokens.reshape(*grid, -1)
        tokens = self.adapter(tokens) if self.adapter else tokens.float()
        return Tokens(tokens, weights.view(grid) / clips.shape[2])

    def _encode(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Tokens (N, patches, D) and their saliency (N, patches)."""
        attention, prefix, projected = self.model.blocks[-1].attn, self.model.num_prefix_tokens, []
        with attention.qkv.register_forward_hook(lambda *call: projected.append(call[-1])):
            tokens = self.model.forward_features(frames)
        queries, keys, _ = projected[0].unflatten(-1, (3, attention.num_heads, -1)).unbind(2)
        weights = saliency(attention.q_norm(queries), attention.k_norm(keys), prefix)
        return tokens[:, prefix:], weights

    @torch.no_grad()
    def _encode_frozen(self, frames: Tensor) -> tuple[Tensor, ...]:
        dtype = token_dtype.get() or autocast_dtype(frames.device)

        def encode(frames: Tensor) -> tuple[Tensor, Tensor]:
            tokens, weights = self._encode(frames)
            return tokens.to(dtype), weights

        is_mixed = dtype != torch.float32
        with torch.autocast(frames.device.type, dtype if is_mixed else None, enabled=is_mixed):
            if not frames.is_cpu or type(frames) is not Tensor:  # Or it is being exported.
                return encode(frames)
            return token_cache.get().encode(frames, encode, f"{self._weights_key()}-{dtype}")

    def _weights_key(self) -> str:
        """Equal for a student and its teacher, whose weights may have been rounded to bf16."""
        if not self._key:
            digest = xxh3_128(repr(sorted(self._options.items())).encode())
            for tensor in self.model.state_dict().values():
                digest.update(tensor.bfloat16().contiguous().view(torch.int16).numpy())
            self._key = digest.hexdigest()
        return self._key

    def _forget_key(self, *_: object) -> None:
        self._key = ""


class TokenAdapter(nn.Module):
    """One trained layer on each token, with a bias for each time step.

    Args:
        in_channels: The width of the ViT's tokens, D.
        out_channels: The width of the adapted tokens, C.
        num_frames: The time steps of a clip, T.

    Shape:
        Input: (B, T, H, W, D). Output: (B, T, H, W, C).
    """

    def __init__(self, in_channels: int, out_channels: int, num_frames: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_channels, out_channels)
        self.step_bias = nn.Parameter(torch.zeros(num_frames, 1, 1, out_channels))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = F.layer_norm(tokens, tokens.shape[-1:])
        projected = self.linear(tokens.to(autocast_dtype(tokens.device)))
        return F.gelu(projected + self.step_bias.to(projected.dtype))
