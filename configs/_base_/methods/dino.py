_base_ = "timm.py"

title = "DINO (ResNet-50, Cholec80)"
encoder = "dino"
