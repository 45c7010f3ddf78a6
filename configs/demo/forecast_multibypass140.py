# A tiny forecaster for `mmsurg phantom multibypass140`, trained from random weights on a CPU.
_base_ = "../forecast/multibypass140.py"

data = dict(size=32)
model = dict(
    backbone=dict(pretrained=None, embed_dim=32, depths=[1, 1], num_heads=[2, 4], window_size=4),
    cls_head=dict(width=64, state_size=16, head_channels=32, proposal_layers=1, global_layers=2),
)
train_cfg = dict(max_epochs=16, val_interval=4)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
default_hooks = dict(logger=dict(interval=100))

stages = dict(
    encoder=dict(
        options=dict(
            model=dict(cls_head=dict(width=64, state_size=16, head_channels=32)),
            optim_wrapper=optim_wrapper,
            default_hooks=default_hooks,
            train_dataloader=dict(num_workers=0),
            val_dataloader=dict(num_workers=0),
        )
    )
)
