_base_ = "timm.py"

title = "EndoViT (ViT-B)"
model = dict(
    backbone=dict(
        model_name="vit_base_patch16_224",
        pretrained="https://huggingface.co/egeozsoy/EndoViT/resolve/main/pytorch_model.bin",
    )
)
saw_unlabelled = "unknown"
