_base_ = "timm.py"

title = "EndoViT (ViT-B)"
model = dict(
    backbone=dict(
        model_name="vit_base_patch16_224",
        pretrained="https://huggingface.co/egeozsoy/EndoViT/resolve/main/pytorch_model.bin",
    ),
    # As its makers normalise.
    data_preprocessor=dict(
        mean=[255 * x for x in (0.3464, 0.2280, 0.2228)],
        std=[255 * x for x in (0.2520, 0.2128, 0.2093)],
    ),
)
saw_unlabelled = "unknown"
