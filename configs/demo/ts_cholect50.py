# A tiny SurgFUTR-TS for `mmsurg phantom cholect50`, trained from random weights on a CPU.
_base_ = "../surgfutr/ts_cholect50.py"

data = dict(split=dict(name="split.json"), num_frames=4, size=48)
model = dict(
    backbone=dict(
        embed_dims=96, depth=2, num_heads=3, patch_size=16, drop_path_rate=0.0, pretrained=None
    ),
    neck=dict(num_clusters=4, head_channels=16),
    predictor=dict(hidden_channels=128),
    cls_head=dict(embed_dims=32, readout=dict(head_channels=16)),
)

# The phantom's instruments differ mainly in colour, which RandAugment would hide.
train_dataloader = dict(
    global_batch_size=16,
    num_workers=0,
    dataset=dict(pipeline=[dict(type="LoadClipFrames"), dict(type="PackClips")]),
)
val_dataloader = dict(batch_size=64, num_workers=0)
test_dataloader = dict(batch_size=64, num_workers=0)
train_cfg = dict(max_epochs=12)
optim_wrapper = dict(optimizer=dict(lr=5e-4))
default_hooks = dict(logger=dict(interval=100))

stages = dict(
    teacher=dict(
        options=dict(
            train_cfg=dict(max_epochs=16),
            optim_wrapper=optim_wrapper,
            default_hooks=default_hooks,
            train_dataloader=dict(global_batch_size=16, num_workers=0),
            val_dataloader=val_dataloader,
        )
    )
)
