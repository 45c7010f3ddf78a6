_base_ = "timm.py"

title = "EndoViT (ViT-B)"
encoder = "endovit"
