# The tiny SurgFUTR-TS of demo/ts_cholect50.py. It needs data.size=48 and data.num_frames=4.
_base_ = "surgfutr_ts.py"

title = "SurgFUTR-TS (tiny)"
model = dict(
    backbone=dict(embed_dims=96, depth=2, num_heads=3, drop_path_rate=0.0, pretrained=None),
    neck=dict(num_clusters=4, head_channels=16),
    cls_head=dict(readout=dict(head_channels=16)),
)
stages = dict(pretraining=dict(config="{{fileDirname}}/../../demo/ts_cholect50.py"))
