_base_ = "_pretrained.py"

title = "SurgFUTR-S"
model = dict(
    neck=dict(type="SinkhornStateNeck", num_clusters=25),
    cls_head=dict(readout=dict(type="StateGraph")),
)
stages = dict(
    pretraining=dict(
        config="{{fileDirname}}/../../surgfutr/s_{dataset}.py",
        hand_down=[
            *_base_.stages.pretraining.hand_down,
            "model.neck",
            "model.cls_head.readout.head_channels",
        ],
    )
)
