# Stage 1 for videos of your own: DINOv2-S learns from cropped and augmented frames.
_base_ = "encoder_custom.py"

data = dict(crop_borders=True)
model = dict(backbone=dict(model_name="vit_small_patch14_dinov2.lvd142m"), cls_head=dict(width=256))
train_dataloader = dict(augment=True)
train_cfg = dict(max_epochs=3)
# 1e-5, after a warm-up, so that the new head's first gradients do not undo the pretraining.
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.05))))
param_scheduler = dict(type="WarmupCosineLR", by_epoch=False, warmup_share=0.1)
