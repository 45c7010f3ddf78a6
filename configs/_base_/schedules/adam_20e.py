train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=20, val_interval=1)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")

optim_wrapper = dict(
    type="AmpOptimWrapper",
    constructor="MarkedDecayConstructor",
    optimizer=dict(type="Adam", lr=2e-4, fused=True),
    clip_grad=dict(max_norm=1.0),
)
# The total over all processes that the rate is meant for. --auto-scale-lr uses it.
auto_scale_lr = dict(enable=False, base_batch_size=1)
