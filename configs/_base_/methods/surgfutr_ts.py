_base_ = "_pretrained.py"

title = "SurgFUTR-TS"
model = dict(
    neck=dict(type="ActDynNeck", num_clusters=25),
    cls_head=dict(readout=dict(type="StateGraph", average=False)),
)
stages = dict(
    pretraining=dict(
        config="{{fileDirname}}/../../surgfutr/ts_{dataset}.py",
        hand_down=[
            *_base_.stages.pretraining.hand_down,
            "model.neck",
            "model.cls_head.readout.head_channels",
        ],
    )
)
