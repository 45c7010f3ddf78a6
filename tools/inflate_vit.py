"""Turns a timm image ViT into initial weights for SalientVideoViT. Needs timm.

It is a stand-in for machines that cannot reach the model zoo, and has no knowledge of motion.
"""

import argparse
from pathlib import Path

import timm
import torch
from torch import Tensor

from mmsurg.models.backbones.salient_vit import position_code
from mmsurg.models.weights import write_weight_file

TUBELET, DEFAULT_TOKENS = 2, 784
# The fixed position code would drown an image ViT's small activations. Scaling everything that
# writes to the residual stream makes it quieter, and the layer norms undo the rest.
STREAM_SCALE = 10.0
WRITES_TO_STREAM = ("patch_embed.", "attn.proj.", "mlp.fc2.")
RENAMED = {
    "patch_embed.proj.": "patch_embed.projection.",
    "mlp.fc1.": "mlp.layers.0.0.",
    "mlp.fc2.": "mlp.layers.1.",
}


def inflate(image_weights: dict[str, Tensor]) -> dict[str, Tensor]:
    weights: dict[str, Tensor] = {}
    for key, value in image_weights.items():
        if any(part in key for part in WRITES_TO_STREAM):
            value = STREAM_SCALE * value
        for old, new in RENAMED.items():
            key = key.replace(old, new)
        if key.endswith("qkv.bias"):  # a bias on the keys has no effect
            query, _, values = value.chunk(3)
            weights |= {key.replace("qkv.", "q_"): query, key.replace("qkv.", "v_"): values}
        elif key.startswith(("patch_embed.", "blocks.")):
            weights[key] = value
    kernel, bias = "patch_embed.projection.weight", "patch_embed.projection.bias"
    weights[kernel] = torch.stack([weights[kernel] / TUBELET] * TUBELET, 2)
    weights[bias] -= position_code(DEFAULT_TOKENS, len(weights[bias]), weights[bias].device)[
        0
    ].mean(0)
    return weights


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="such as vit_small_patch16_224.dino")
    parser.add_argument("file", type=Path, help="for model.backbone.pretrained")
    args = parser.parse_args()
    write_weight_file(
        args.file, inflate(timm.create_model(args.model, pretrained=True).state_dict())
    )
