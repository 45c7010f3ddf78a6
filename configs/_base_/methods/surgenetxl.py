_base_ = "timm.py"

title = "SurgeNetXL (CAFormer-S18)"
encoder = "surgenetxl"
