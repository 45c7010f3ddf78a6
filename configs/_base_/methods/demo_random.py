# The backbone of demo_ts.py alone, from random weights.
_base_ = "videomae_random.py"

title = "ViT (tiny, random)"
model = dict(backbone=dict(embed_dims=96, depth=2, num_heads=3, drop_path_rate=0.0))
