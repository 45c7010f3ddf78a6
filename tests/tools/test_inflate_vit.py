import runpy

import torch
from timm.models import VisionTransformer

from mmsurg.models import SalientVideoViT
from tests.helpers import REPO


def test_a_still_clip_gives_the_image_models_tokens():
    torch.manual_seed(0)
    tool = runpy.run_path(str(REPO / "tools" / "inflate_vit.py"))
    bare = dict(class_token=False, global_pool="", pos_embed="none", final_norm=False)
    image_model = VisionTransformer(32, embed_dim=24, depth=2, num_heads=2, **bare).eval()
    for parameter in image_model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    torch.save(tool["inflate"](image_model.state_dict()), "inflated.pth")
    model = SalientVideoViT(embed_dims=24, depth=2, num_heads=2, pretrained="inflated.pth").eval()
    model.init_weights()
    images = torch.randn(2, 3, 32, 32)
    tokens = model(torch.stack([images] * 2, 2)).features.flatten(1, 3) / tool["STREAM_SCALE"]
    # What is left of the position code makes the difference.
    torch.testing.assert_close(tokens, image_model.forward_features(images), rtol=0, atol=0.3)
