# Any timm image model, frame by frame. `encoder` names one of those in docs/encoders.md.
_base_ = "videomae_kinetics.py"

title = "timm image model"
model = dict(
    backbone=dict(
        _delete_=True, type="TimmClipBackbone", model_name="resnet50.a1_in1k", pretrained=True
    )
)
