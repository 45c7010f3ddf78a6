_base_ = "_pretrained.py"

title = "SurgFUTR-Lite"
model = dict(predictor=dict(type="GRUFeaturePredictor", hidden_channels=1024))
stages = dict(
    pretraining=dict(
        config="{{fileDirname}}/../../surgfutr/lite_{dataset}.py",
        hand_down=[*_base_.stages.pretraining.hand_down, "model.predictor"],
    )
)
