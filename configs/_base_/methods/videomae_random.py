_base_ = "videomae_kinetics.py"

title = "VideoMAEv2 (random)"
model = dict(backbone=dict(pretrained=None))
