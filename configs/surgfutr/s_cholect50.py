_base_ = "baseline_cholect50.py"

model = dict(
    neck=dict(type="SinkhornStateNeck", num_clusters=25, rounds=3),
    cls_head=dict(readout=dict(type="StateGraph", heads=4, head_channels=64)),
)
