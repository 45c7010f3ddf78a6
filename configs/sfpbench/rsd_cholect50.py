# SFP-I: the remaining duration.
_base_ = "../_base_/sfpbench.py"

data = dict(
    track="phase",
    clip_sampler=dict(type="SlidingWindowSampler", target="rsd", published="state_change", unit=5),
)
val_evaluator = dict(type="RSDMetric")
test_evaluator = dict(type="RSDMetric")
default_hooks = dict(checkpoint=dict(save_best="rsd/MAE", rule="less"))
