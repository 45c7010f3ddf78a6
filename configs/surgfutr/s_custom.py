_base_ = "baseline_custom.py"

model = dict(
    neck=dict(type="SinkhornStateNeck", num_clusters=25),
    cls_head=dict(readout=dict(type="StateGraph", heads=4, head_channels=64, pooling="max")),
)
