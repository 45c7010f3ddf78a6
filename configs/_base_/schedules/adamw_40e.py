train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=40, val_interval=1)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")

optim_wrapper = dict(
    type="AmpOptimWrapper",
    constructor="MarkedDecayConstructor",
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=0.05, fused=True),
    clip_grad=dict(max_norm=1.0),
)
# 5 of the 40 epochs warm up.
param_scheduler = dict(
    type="WarmupCosineLR", by_epoch=False, warmup_share=0.125, start_factor=1e-3, min_lr=1e-6
)
# The total over all processes that the rate is meant for. --auto-scale-lr uses it.
auto_scale_lr = dict(enable=False, base_batch_size=16)
