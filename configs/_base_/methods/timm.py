# Any timm image model, frame by frame. The methods beside it change the name and the weights.
_base_ = "videomae_kinetics.py"

title = "timm image model"
model = dict(
    backbone=dict(
        _delete_=True, type="TimmClipBackbone", model_name="resnet50.a1_in1k", pretrained=True
    )
)
