# The forecaster on a SurgFUTR student's state. For another dataset, set data.name.
_base_ = "cholect50.py"

model = dict(
    backbone=dict(
        _delete_=True,
        type="ClipStateEncoder",
        num_frames=8,
        # The settings of the stage's model, but for its first weights and its losses.
        student=dict(
            type="SurgFUTRStudent",
            backbone=dict(type="SalientVideoViT", embed_dims=384, depth=12, num_heads=6),
            neck=dict(type="ActDynNeck", num_clusters=25),
            predictor=dict(type="GRUFeaturePredictor", hidden_channels=1024),
            cls_head=dict(type="StateChangeHead", num_classes=10, readout=dict(type="StateGraph")),
        ),
    )
)
stages = dict(
    encoder=dict(
        config="{{fileDirname}}/../surgfutr/ts_cholect50.py",
        hand_down=["data.size", "model.backbone.num_frames -> data.num_frames", "randomness"],
    )
)
