# Stage 1: Swin-T learns through two causal blocks, for one epoch. Only Swin-T is used afterwards.
_base_ = [
    "../_base_/datasets/phase_frames.py",
    "../_base_/models/swin_tiny.py",
    "../_base_/schedules/adam_20e.py",
    "../_base_/runtime.py",
]

model = dict(cls_head=dict(local_layers=0, global_layers=2, alpha=1.0, linear_classifier=True))
train_cfg = dict(max_epochs=1)
optim_wrapper = dict(
    optimizer=dict(type="AdamW", weight_decay=0.01),
    # 5e-5
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.25))),
)
default_hooks = dict(checkpoint=dict(save_best="phase/accuracy"))
