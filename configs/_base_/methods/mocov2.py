_base_ = "timm.py"

title = "MoCo v2 (ResNet-50, Cholec80)"
encoder = "mocov2"
